"""The one feature function: a flow table in, a float32 matrix out. No address, id or time is read."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden_model.replies import FIN, FIRST_REGISTERED, NO_PORT, PORT_RANK, RST, SYN, UDP, Headers

# Stored in every flow model. A change to any feature needs a new name, and this one must keep working.
RECIPE = "flow-1"


@dataclass(frozen=True)
class Group:
    """Features that describe one thing, with the words that an alert's reason uses for it."""

    key: str
    words: str
    unit: str
    features: tuple[str, ...]


_CODE_BITS = 8
GROUPS = (
    Group("src_packets", "packets sent", "packets", ("src_packets",)),
    Group("src_bytes", "bytes sent", "bytes", ("src_bytes",)),
    Group("dst_packets", "packets received", "packets", ("dst_packets",)),
    Group("dst_bytes", "bytes received", "bytes", ("dst_bytes",)),
    Group("src_packet_size", "mean size of sent packets", "bytes", ("src_packet_size",)),
    Group("dst_packet_size", "mean size of received packets", "bytes", ("dst_packet_size",)),
    Group("duration", "duration", "seconds", ("duration", "duration_unknown")),
    Group("unanswered", "no answer", "", ("unanswered",)),
    Group("view", "kind of record", "", ("one_way", "reply", "counts_unknown")),
    Group("protocol", "protocol", "", ("tcp", "udp", "icmp")),
    Group("tcp_flags", "TCP flags", "", ("syn", "fin", "rst", "flags_unknown")),
    Group("client_port", "client port", "", ("client_port_low",)),
    Group(
        "service_port",
        "service port",
        "",
        ("port_low", "port_ephemeral", "port_size", *(f"port_code_{bit}" for bit in range(_CODE_BITS))),
    ),
)
FEATURE_NAMES = tuple(name for group in GROUPS for name in group.features)
_AT = {name: position for position, name in enumerate(FEATURE_NAMES)}
_MEASURES = ("src_packets", "src_bytes", "dst_packets", "dst_bytes")
_LARGEST = 1e15


def _service_table() -> NDArray[np.float32]:
    """The service-port features of every port, then of no port, then of each ICMP type.

    Port 23 is no more like 22 than it is like 443, so each port gets a scattered code. Ephemeral ports share one.
    """
    key = np.arange(NO_PORT + 1 + 257, dtype=np.uint32)
    is_port = (key > 0) & (key < NO_PORT)
    ephemeral = is_port & (PORT_RANK.take(key, mode="clip") == 3)
    code = key * np.uint32(0x9E3779B1)
    code = (code ^ (code >> 15)) * np.uint32(0x85EBCA6B)
    coded = (is_port & ~ephemeral) | (key > NO_PORT)
    table = np.empty((3 + _CODE_BITS, len(key)), np.float32)
    table[0] = is_port & (key < FIRST_REGISTERED)
    table[1] = ephemeral
    table[2] = np.log1p(np.minimum(key, 32768) * is_port, dtype=np.float32)
    for bit in range(_CODE_BITS):
        table[3 + bit] = (((code >> (31 - bit)) & 1).astype(np.float32) - 0.5) * coded
    return table


_SERVICES = _service_table()


def flow_features(flows: pl.DataFrame) -> NDArray[np.float32]:
    """One row for each flow and one column for each of FEATURE_NAMES; always finite. Stored column by column."""
    headers = Headers(flows)
    out = np.empty((len(FEATURE_NAMES), flows.height), np.float32)

    measures = out[:7]
    for position, name in enumerate(_MEASURES):
        measures[position] = flows.get_column(name).to_numpy()
    measures[6] = np.minimum(flows.get_column("duration").to_numpy(), _LARGEST)
    out[_AT["duration_unknown"]] = np.isnan(measures[6])
    out[_AT["counts_unknown"]] = np.isnan(measures[0] + measures[1])
    out[_AT["unanswered"]] = measures[2] == 0
    measures[4:6] = 0
    np.fmax(measures, 0, out=measures)
    np.divide(measures[1:4:2], np.maximum(measures[0:3:2], 1), out=measures[4:6])
    # Tenths of a second: exporters disagree below that, and some count whole seconds.
    measures[6] *= 10
    measures += 1
    np.log(measures, out=measures)

    out[_AT["one_way"]] = headers.one_way
    out[_AT["reply"]] = headers.reply
    out[_AT["tcp"]] = headers.tcp
    out[_AT["udp"]] = headers.protocol == UDP
    out[_AT["icmp"]] = headers.icmp
    # Zeek records no PSH and AWS no plain ACK, which leaves these three.
    for name, flag in (("syn", SYN), ("fin", FIN), ("rst", RST)):
        out[_AT[name]] = headers.flags & flag != 0
    out[_AT["flags_unknown"]] = headers.tcp & flows.get_column("tcp_flags").is_null().to_numpy()
    out[_AT["client_port_low"]] = (PORT_RANK.take(headers.client_port) == 0) & ~headers.icmp
    _SERVICES.take(service_keys(headers), axis=1, out=out[_AT["port_low"] :], mode="clip")
    return out.T


def service_keys(headers: Headers) -> NDArray[np.int32]:
    """The service that each flow uses: its port, or for ICMP a number past the ports that stands for its type."""
    return np.where(headers.icmp, NO_PORT + 1 + headers.icmp_type, headers.service_port)


def group_values(flows: pl.DataFrame) -> dict[str, NDArray[np.float64]]:
    """For each group's key, the value that a person would quote, in the group's unit; NaN where it is unknown."""
    headers = Headers(flows)
    values = {
        name: flows.get_column(name).to_numpy().astype(np.float64)
        for name in (*_MEASURES, "duration", "protocol", "tcp_flags")
    }
    for side in ("src", "dst"):
        values[f"{side}_packet_size"] = values[f"{side}_bytes"] / np.maximum(values[f"{side}_packets"], 1)
    for name, port in (("client_port", headers.client_port), ("service_port", headers.service_port)):
        values[name] = np.where((port == NO_PORT) | headers.icmp, np.nan, port)
    values["unanswered"] = np.where(headers.one_way, np.nan, values["dst_packets"] == 0)
    values["view"] = headers.one_way.astype(np.float64) + headers.reply  # 0 two-way, 1 request, 2 reply
    return values
