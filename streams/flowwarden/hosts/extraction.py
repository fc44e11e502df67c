"""From a flow table to rows. What a flow gives depends on that flow and the settings alone."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.flow.addresses import Halves, halves_of
from flowwarden.flow.networks import Home
from flowwarden.hosts import rows as layout
from flowwarden.hosts.classification import outcome_of, size_of
from flowwarden.hosts.keys import name_key
from flowwarden.hosts.rows import LATEST_START, ROW, Rows
from flowwarden.hosts.storage import joined
from flowwarden.settings.incidents import DetectionSettings
from flowwarden_model.compiled import loop
from flowwarden_model.flows import ports
from flowwarden_model.flows.failures import Mask, mean_packet_size
from flowwarden_model.flows.headers import (
    BYTES,
    BYTES_BACK,
    PACKETS,
    PACKETS_BACK,
    SECONDS,
    UDP,
    UNKNOWN,
    Headers,
    counts_of,
    numbers,
)
from flowwarden_model.flows.reflection import is_reflected

MAX_NAME_LENGTH = 128
# No exporter reports more for one flow, and sums of such counts stay far from overflowing.
MAX_PACKETS, MAX_BYTES, MAX_SECONDS = 2**32 - 1, 2**44, 40 * 86_400
_EXTRAS = ("sampling_rate", "attack", "denied")  # a table may lack the last two
_SAMPLING_RATE, _ATTACK, _DENIED = range(len(_EXTRAS))


class Extracted(NamedTuple):
    clients: Rows
    servers: Rows
    names: dict[int, str]  # of the exporters and sites that the rows give by key
    unusable: int  # flows that lack an address or a start time

    @property
    def rows(self) -> Rows:
        return joined([self.clients, self.servers])


class _End(NamedTuple):
    """The flows' sources, or their destinations."""

    high: Halves
    low: Halves
    inside: Mask


class _Flows(NamedTuple):
    """A flow table as compiled code reads it."""

    headers: NDArray[np.void]
    counts: NDArray[np.float64]
    starts: NDArray[np.int64]
    extras: NDArray[np.float32]  # a row for each of _EXTRAS
    sources: _End
    destinations: _End
    origins: NDArray[np.uint32]  # each flow's row in `keys`
    keys: NDArray[np.uint32]  # of an exporter and of its site


class RowExtractor:
    def __init__(self, settings: DetectionSettings) -> None:
        self._settings = settings
        self._home = Home(settings.home_networks)

    def extract(self, flows: pl.DataFrame, trusted: bool = False) -> Extracted:
        """Verdicts are read from an `attack` column, if there is one. `trusted` says whether to believe them."""
        known = usable(flows)
        flows = flows if known.all() else flows.filter(known)
        extras = np.zeros((len(_EXTRAS), flows.height), np.float32)
        present = [at for at, name in enumerate(_EXTRAS) if name in flows.columns]
        extras[present] = numbers(flows, [_EXTRAS[at] for at in present], np.float32)
        origins, keys, names = self._exporters(flows["exporter"])
        starts = flows["start"].to_numpy().view(np.int64).copy()
        ends = self._end(flows, "src_ip"), self._end(flows, "dst_ip")
        table = _Flows(Headers(flows).records, counts_of(flows), starts, extras, *ends, origins, keys)
        # A flow can count in both directions, and as a reflection besides.
        clients, servers = np.empty(2 * flows.height, ROW), np.empty(3 * flows.height, ROW)
        client_count, server_count = _fill_rows(table, bool(trusted), clients, servers)
        return Extracted(clients[:client_count], servers[:server_count], names, len(known) - flows.height)

    def _end(self, flows: pl.DataFrame, field: str) -> _End:
        high, low = halves_of(flows, field)
        return _End(high, low, self._home.holds_numbers(high, low))

    def _exporters(self, exporters: pl.Series) -> tuple[NDArray[np.uint32], NDArray[np.uint32], dict[int, str]]:
        origins, distinct = np.zeros(len(exporters), np.uint32), exporters.head(1)
        if not exporters.eq_missing(distinct).all():
            distinct = exporters.unique()
            origins[:] = exporters.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        texts = [name and name[:MAX_NAME_LENGTH] for name in distinct]
        names = [name for text in texts for name in (text, self._settings.site_of(text))]
        keys = list(map(name_key, names))
        named = {key: name for key, name in zip(keys, names, strict=True) if name}
        return origins, np.array(keys, np.uint32).reshape(-1, 2), named


def usable(flows: pl.DataFrame) -> Mask:
    """Whether a flow has both addresses and a start time."""
    # An unknown or negative time reads as a very late one.
    known: Mask = flows["start"].to_numpy().view(np.uint64) < LATEST_START
    for addresses in (flows["src_ip"], flows["dst_ip"]):
        if addresses.has_nulls():
            known &= addresses.is_not_null().to_numpy()
    return known


@loop
def _fill_rows(flows: _Flows, trusted: bool, clients: Rows, servers: Rows) -> tuple[int, int]:
    """Returns how many rows of each kind there are."""
    client_count = server_count = 0
    for at in range(len(flows.headers)):
        header, row = flows.headers[at], clients[client_count]
        _fill_row(row, flows, at, trusted)
        client_inside, server_inside = flows.sources.inside[at], flows.destinations.inside[at]
        if header["reply"]:
            client_inside, server_inside = server_inside, client_inside
        server_count = _add_for_server(row, client_inside, server_inside, servers, server_count)
        client_count += 1

        requested, udp = row["outcome"] == layout.REQUESTED, row["protocol"] == UDP
        if requested and _could_be_a_reply(header):
            clients[client_count] = row
            answer = _turned(clients[client_count])
            answer["outcome"], answer["flagged"] = layout.ANSWERED, 0
            server_count = _add_for_server(answer, server_inside, client_inside, servers, server_count)
            client_count += 1

        # As the client's network sees it, if the client is a target: the reflector is the one that sends.
        solicited = requested and udp and ports.REFLECTORS[row["port"]] and client_inside and not server_inside
        answered = row["outcome"] == layout.ANSWERED
        if solicited or (answered and is_reflected(header, mean_packet_size(flows.counts, at))):
            servers[server_count] = row
            turned = _turned(servers[server_count])
            turned["outcome"] = layout.SOLICITED if solicited else layout.REFLECTED
            turned["marks"] |= layout.SERVER_SIDE | layout.FOLDED
            server_count += 1
    return client_count, server_count


def _fill_row(row: Any, flows: _Flows, at: int, trusted: bool) -> None:
    header, counts = flows.headers[at], flows.counts
    row["client_high"], row["client_low"] = flows.sources.high[at], flows.sources.low[at]
    row["server_high"], row["server_low"] = flows.destinations.high[at], flows.destinations.low[at]
    row["sent_packets"] = _bounded(counts[PACKETS, at], MAX_PACKETS)
    row["received_packets"] = _bounded(counts[PACKETS_BACK, at], MAX_PACKETS)
    row["sent_bytes"] = _bounded(counts[BYTES, at], MAX_BYTES)
    row["received_bytes"] = _bounded(counts[BYTES_BACK, at], MAX_BYTES)
    if header["reply"]:
        _exchange_ends(row)
    row["start"] = flows.starts[at]
    row["duration"] = int(min(counts[SECONDS, at], MAX_SECONDS) * 1000 + 0.5) if counts[SECONDS, at] > 0 else 0
    row["port"] = 0 if header["icmp"] else header["service_port"] % ports.NO_PORT
    row["client_port"] = 0 if header["icmp"] else header["client_port"] % ports.NO_PORT
    row["protocol"], row["tcp_flags"] = header["protocol"] % UNKNOWN, header["flags"]
    row["icmp_type"] = min(header["icmp_type"], 255)
    row["sampling_rate"] = _bounded(flows.extras[_SAMPLING_RATE, at], 2**16 - 1)
    row["records"], row["flagged"] = 1, flows.extras[_ATTACK, at] > 0
    row["exporter"], row["site"] = flows.keys[flows.origins[at], 0], flows.keys[flows.origins[at], 1]
    one_way = header["one_way"] and np.isnan(counts[BYTES_BACK, at])  # some firewalls count both ways, but only bytes
    no_flags = header["tcp"] and header["flags"] == 0
    row["marks"] = one_way * layout.ONE_WAY | no_flags * layout.NO_FLAGS | trusted * layout.TRUSTED
    row["outcome"] = outcome_of(row, header, counts, at, flows.extras[_DENIED, at] > 0)
    row["size"] = size_of(row, counts, at)


def _bounded(value: float, limit: int) -> int:
    """Within 0 and the limit, with 0 for NaN."""
    return int(min(value, limit)) if value > 0 else 0


def _could_be_a_reply(header: Any) -> Any:
    """Where nothing tells a request from a reply, the record is both."""
    if header["icmp"]:
        return header["icmp_type"] == UNKNOWN
    client, service = header["client_port"], header["service_port"] % ports.NO_PORT
    return header["protocol"] == UDP and (client == service or min(client, service) >= ports.FIRST_EPHEMERAL)


def _add_for_server(row: Any, client_inside: bool, server_inside: bool, servers: Rows, count: int) -> int:
    if client_inside and not server_inside:
        return count
    servers[count] = row
    copy = servers[count]
    copy["marks"] |= layout.SERVER_SIDE | layout.FOLDED
    # Every inside host uses these all day, and its own rows say so. Naming it here would double them.
    if client_inside and ports.SITE_SERVICES[row["port"]] and layout.OPENED <= row["outcome"] <= layout.ANSWERED:
        copy["client_high"] = copy["client_low"] = copy["client_port"] = 0
    return count + 1


def _turned(row: Any) -> Any:
    _exchange_ends(row)
    row["client_port"], row["port"] = row["port"], row["client_port"]
    row["marks"] |= layout.MIRRORED
    return row


def _exchange_ends(row: Any) -> None:
    row["client_high"], row["server_high"] = row["server_high"], row["client_high"]
    row["client_low"], row["server_low"] = row["server_low"], row["client_low"]
    row["sent_packets"], row["received_packets"] = row["received_packets"], row["sent_packets"]
    row["sent_bytes"], row["received_bytes"] = row["received_bytes"], row["sent_bytes"]
