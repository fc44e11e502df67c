"""The one feature function: a flow table in, a float32 matrix out. No address, id or time is read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden_model.arrays import Matrix, Vector
from flowwarden_model.compiled import loop
from flowwarden_model.flows.headers import (
    BYTES,
    BYTES_BACK,
    COUNTS,
    FIN,
    PACKETS,
    PACKETS_BACK,
    RST,
    SECONDS,
    SYN,
    UDP,
    Headers,
    counts_of,
    numbers,
)
from flowwarden_model.flows.ports import EPHEMERAL, FIRST_DYNAMIC, FIRST_EPHEMERAL, FIRST_REGISTERED, NO_PORT, PORT_RANK

# Stored in every flow model. A change to any feature needs a new name, and this one must keep working.
RECIPE = "flow-1"


@dataclass(frozen=True)
class FeatureGroup:
    """Features that describe one thing, with the title that an alert's reason uses for it."""

    key: str
    title: str
    unit: str
    features: tuple[str, ...]


_CODE_BITS = 8
GROUPS = (
    FeatureGroup("src_packets", "packets sent", "packets", ("src_packets", "src_packets_few")),
    FeatureGroup("src_bytes", "bytes sent", "bytes", ("src_bytes",)),
    FeatureGroup("dst_packets", "packets received", "packets", ("dst_packets", "dst_packets_few", "packet_balance")),
    FeatureGroup("dst_bytes", "bytes received", "bytes", ("dst_bytes",)),
    FeatureGroup("src_packet_size", "mean size of sent packets", "bytes", ("src_packet_size", "src_payload_size")),
    FeatureGroup("dst_packet_size", "mean size of received packets", "bytes", ("dst_packet_size", "dst_payload_size")),
    FeatureGroup("duration", "duration", "seconds", ("duration", "duration_unknown")),
    FeatureGroup("unanswered", "no answer", "", ("unanswered",)),
    FeatureGroup("view", "kind of record", "", ("one_way", "reply", "counts_unknown")),
    FeatureGroup("protocol", "protocol", "", ("tcp", "udp", "icmp")),
    FeatureGroup("tcp_flags", "TCP flags", "", ("syn", "fin", "rst", "flags_unknown")),
    FeatureGroup("client_port", "client port", "", ("client_port_low", "client_port_fixed", "client_port_high")),
    FeatureGroup(
        "service_port",
        "service port",
        "",
        ("port_low", "port_ephemeral", "port_size", *(f"port_code_{bit}" for bit in range(_CODE_BITS))),
    ),
)
FEATURE_NAMES = tuple(name for group in GROUPS for name in group.features)
_PACKETS, _BYTES, _PACKETS_BACK, _BALANCE, _BYTES_BACK, _SIZE, _SIZE_BACK, _DURATION, _FACTS, _SERVICE = map(
    FEATURE_NAMES.index,
    (
        *("src_packets", "src_bytes", "dst_packets", "packet_balance", "dst_bytes", "src_packet_size"),
        *("dst_packet_size", "duration", "duration_unknown", "port_low"),
    ),
)
_LOGGED = slice(_PACKETS, _PACKETS + 1), slice(_BYTES, _PACKETS_BACK + 1), slice(_BYTES_BACK, _DURATION + 1)
_MAX_SECONDS, _ONE = 1e9, np.float32(1)


def _service_table() -> NDArray[np.float32]:
    """The service-port features of every port, then of no port, then of each ICMP type.

    Port 23 is no more like 22 than it is like 443, so each port gets a scattered code. Ephemeral ports share one.
    """
    key = np.arange(NO_PORT + 1 + 257, dtype=np.uint32)
    is_port = (key > 0) & (key < NO_PORT)
    ephemeral = is_port & (PORT_RANK.take(key, mode="clip") == EPHEMERAL)
    code = key * np.uint32(0x9E3779B1)
    code = (code ^ (code >> 15)) * np.uint32(0x85EBCA6B)
    coded = (is_port & ~ephemeral) | (key > NO_PORT)
    table = np.empty((3 + _CODE_BITS, len(key)), np.float32)
    table[0] = is_port & (key < FIRST_REGISTERED)
    table[1] = ephemeral
    table[2] = np.log1p(np.minimum(key, FIRST_EPHEMERAL) * is_port, dtype=np.float32)
    for bit in range(_CODE_BITS):
        table[3 + bit] = (((code >> (31 - bit)) & 1).astype(np.float32) - 0.5) * coded
    return table


_SERVICES = _service_table().T.copy()


def flow_features(flows: pl.DataFrame) -> NDArray[np.float32]:
    """One row for each flow and one column for each of FEATURE_NAMES; always finite. Stored column by column."""
    out = np.empty((len(FEATURE_NAMES), flows.height), np.float32)
    _fill(Headers(flows).records, counts_of(flows), _SERVICES, out)
    # numpy takes many of these at once, where compiled code would take one.
    for run in _LOGGED:
        np.log(out[run], out=out[run])
    np.tanh(out[_PACKETS] - out[_PACKETS_BACK], out=out[_BALANCE])
    return out.T


@loop
def _fill(headers: NDArray[np.void], counts: NDArray[np.float64], services: Matrix, out: Matrix) -> None:
    """All but the balance. A count or a time is left as 1 + its value, for the logarithm to be taken."""
    # Few features at a time: the cache holds only a few rows whose distance is a power of two.
    _fill_side(headers, counts[PACKETS], counts[BYTES], out[_PACKETS:], out[_BYTES], out[_SIZE:])
    _fill_side(
        headers, counts[PACKETS_BACK], counts[BYTES_BACK], out[_PACKETS_BACK:], out[_BYTES_BACK], out[_SIZE_BACK:]
    )
    for row in range(len(headers)):
        header, seconds = headers[row], counts[SECONDS, row]
        # In tenths of a second: exporters disagree below that.
        out[_DURATION, row] = _positive(min(seconds, _MAX_SECONDS) if seconds > 0 else 0.0) * np.float32(10) + _ONE
        facts = (
            np.isnan(seconds),
            counts[PACKETS_BACK, row] == 0,
            header["one_way"],
            header["reply"],
            np.isnan(counts[PACKETS, row] + counts[BYTES, row]),
        )
        for place in range(len(facts)):
            out[_FACTS + place, row] = facts[place]
    for row in range(len(headers)):
        header, flags = headers[row], headers[row]["flags"]
        # Zeek records no PSH and AWS no plain ACK, which leaves three flags.
        kinds = (header["tcp"], header["protocol"] == UDP, header["icmp"])
        marks = (flags & SYN != 0, flags & FIN != 0, flags & RST != 0, header["flags_unknown"])
        # Only the range of a client's port says anything: systems draw it from 32768 up, or from 49152 up.
        port = 0 if header["icmp"] else header["client_port"] % NO_PORT
        ranges = ((port > 0) & (port < FIRST_REGISTERED), (port > 0) & (port < FIRST_EPHEMERAL), port >= FIRST_DYNAMIC)
        fields = kinds + marks + ranges
        for place in range(len(fields)):
            out[_SERVICE - len(fields) + place, row] = fields[place]
    for row in range(len(headers)):
        service = _service_key(headers[row])
        for place in range(services.shape[1]):
            out[_SERVICE + place, row] = services[service, place]


def _fill_side(
    headers: NDArray[np.void],
    packet_counts: Vector,
    byte_counts: Vector,
    packets: Matrix,
    octets: Matrix,
    sizes: Matrix,
) -> None:
    """`packets` begins with the count and its inverse, and `sizes` with those of a packet and of its payload."""
    for row in range(len(headers)):
        count, total = _positive(packet_counts[row]), _positive(byte_counts[row])
        few = _ONE / (count if count > _ONE else _ONE)
        # What is left after the smallest headers sets a bare 40-byte probe far from a 44-byte or 60-byte one.
        payload = _positive(total * few - np.float32(40 if headers[row]["tcp"] else 28))
        packets[0, row], packets[1, row], octets[row] = count + _ONE, few, total + _ONE
        sizes[0, row], sizes[1, row] = total * few + _ONE, payload + _ONE


def _positive(value: Any) -> np.float32:
    """0 for NaN too."""
    return np.float32(value) if value > 0 else np.float32(0)


def _service_key(header: Any) -> Any:
    """Takes one record inside compiled code, and arrays outside it."""
    return header["service_port"] + header["icmp"] * (NO_PORT + 1 + header["icmp_type"] - header["service_port"])


def service_keys(headers: Headers) -> NDArray[np.int32]:
    """The service that each flow uses: its port, or for ICMP a number past the ports that stands for its type."""
    keys: NDArray[np.int32] = _service_key(headers.records)
    return keys


# What `group_value` reads, and the order in which a model file lists the groups.
QUOTED_COLUMNS = (*COUNTS, "protocol", "tcp_flags")
_LISTED = (*QUOTED_COLUMNS, "src_packet_size", "dst_packet_size", "client_port", "service_port", "unanswered", "view")
_PLACES = np.array([_LISTED.index(group.key) for group in GROUPS])
_SENT_SIZE, _RECEIVED_SIZE, _CLIENT_PORT, _SERVICE_PORT, _UNANSWERED, _VIEW = range(len(QUOTED_COLUMNS), len(_LISTED))


def group_values(flows: pl.DataFrame) -> dict[str, NDArray[np.float64]]:
    """`group_value` for each group's key."""
    values = np.empty((len(_LISTED), flows.height))
    _fill_values(Headers(flows).records, numbers(flows, QUOTED_COLUMNS, np.float64), values)
    return dict(zip(_LISTED, values, strict=True))


@loop
def _fill_values(headers: NDArray[np.void], columns: NDArray[np.float64], values: NDArray[np.float64]) -> None:
    for group in range(len(_PLACES)):
        for row in range(len(headers)):
            values[_PLACES[group], row] = group_value(group, headers[row], columns, row)


def group_value(group: int, header: Any, columns: NDArray[np.float64], row: int) -> Any:
    """The value that a person would quote for one of GROUPS, in its unit; NaN if it is unknown. For compiled code."""
    place = _PLACES[group]
    if place < _SENT_SIZE:
        return columns[place, row]
    if place <= _RECEIVED_SIZE:
        octets, packets = (BYTES, PACKETS) if place == _SENT_SIZE else (BYTES_BACK, PACKETS_BACK)
        return columns[octets, row] / (1.0 if columns[packets, row] < 1 else columns[packets, row])
    if place <= _SERVICE_PORT:
        port = header["client_port"] if place == _CLIENT_PORT else header["service_port"]
        return np.nan if port == NO_PORT or header["icmp"] else float(port)
    if place == _UNANSWERED:
        return np.nan if header["one_way"] else 1.0 * (columns[PACKETS_BACK, row] == 0)
    return 1.0 * header["one_way"] + header["reply"]  # 0 two-way, 1 request, 2 reply
