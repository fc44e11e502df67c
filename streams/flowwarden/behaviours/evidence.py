"""From the rows that a behaviour picked to its findings."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.behaviours.behaviour import Behaviour
from flowwarden.behaviours.example import Example
from flowwarden.behaviours.finding import (
    EXAMPLES,
    LISTED_PEER,
    MAX_TOTAL,
    NAMED_PEERS,
    PEER_SKETCH,
    Finding,
    pack_examples,
    peer_list,
)
from flowwarden.behaviours.groups import Groups
from flowwarden.flow.addresses import address_text
from flowwarden.flow.networks import DIRECTIONS
from flowwarden.hosts import prevalence
from flowwarden.hosts import rows as layout
from flowwarden.hosts.frames import Arrays, Columns
from flowwarden.hosts.keys import grouped, keys_of, mix, name_key
from flowwarden.hosts.storage import Records

_COUNTS = ("flows", "attacks", "packets", "bytes_")
_AS_THEY_ARE = ("key", "track", "first", "latest", "last", "trusted")


class Evidence:
    """A behaviour's rows, summed by finding. Writing a finding out costs more, so that is left until it is wanted."""

    def __init__(self, behaviour: Behaviour, day: int, table: pl.DataFrame) -> None:
        self._behaviour, self._day, rows = behaviour, day, Arrays(table)
        owner = np.where(rows["marks"] & layout.SERVER_SIDE > 0, rows["network"], rows["client"])
        track = mix(rows["site"].astype(np.uint64), name_key(behaviour.name))
        track = keys_of(track, *(rows[name] for name in behaviour.track))
        key = keys_of(mix(keys_of(track, owner), day), *(rows[name] for name in behaviour.split))
        self._groups = groups = Groups(rows, *grouped(key))
        heads, sent, start = groups.places[groups.edges[:-1]], ~_is_reply(groups["outcome"]), groups["start"]
        named = groups["client"] > 0
        # A value for each finding in each column.
        self.totals: Columns = {
            "key": key[heads],
            "track": track[heads],
            "owner": owner[heads],
            "first": groups.reduced(np.minimum, start),
            "latest": groups.reduced(np.maximum, start),
            "last": groups.reduced(np.maximum, groups["end"]),
            "flows": groups.reduced(np.add, groups["records"] * sent),
            "attacks": groups.reduced(np.add, groups["flagged"] * sent),
            "trusted": groups.reduced(np.bitwise_or, groups["marks"]) & layout.TRUSTED > 0,
            "packets": groups.reduced(np.add, groups["sent_packets"] + groups["received_packets"]),
            "bytes_": groups.reduced(np.add, groups["sent_bytes"] + groups["received_bytes"]),
            "client_inside": 2 * groups.count(groups["client_inside"] & named) > groups.count(named),
            "server_inside": 2 * groups.count(groups["server_inside"]) > groups.sizes,
        }
        # A finding whose digest is as before has not changed.
        self.digests, self._stated = keys_of(*self.totals.values()), pl.DataFrame()
        if stated := [name for name in table.columns if name.startswith(("fact_", "ask_"))]:
            table = pl.DataFrame([pl.Series("key", key), *map(table.get_column, stated)])
            self._stated = table.group_by("key", maintain_order=True).max()
            self.digests ^= self._stated.hash_rows().to_numpy()

    def findings(self, numbers: NDArray[np.intp], names: Mapping[int, str]) -> list[Finding]:
        """For some positions in `totals`."""
        if not len(numbers):
            return []
        groups, totals = self._groups.some(numbers), {name: it[numbers] for name, it in self.totals.items()}
        (client, one_client), (server, one_server) = groups.only("client"), groups.only("server")
        hosts = {"site": groups.first("site"), "host": np.where(one_client, client, totals["owner"])}
        stated, servers = self._stated[numbers].get_columns() if self._stated.height else [], _ranges_of_servers(groups)
        stated.append(pl.Series("ask_site", prevalence.site_keys(hosts)))
        stated.append(pl.Series("ask_host", prevalence.host_keys(hosts, "host")))
        protocol, one_protocol = groups.only("protocol")
        clients = zip(groups.first("client_high").tolist(), groups.first("client_low").tolist(), strict=True)
        fields: dict[str, Any] = {
            **{name: totals[name].tolist() for name in _AS_THEY_ARE},
            **{name: totals[name].clip(0, MAX_TOTAL).tolist() for name in _COUNTS},
            "site": map(names.get, hosts["site"].tolist()),
            "client": _texts(clients, one_client & (client > 0)),
            "server": _texts((lowest for lowest, _ in servers), one_server & (server > 0)),
            "port": [it or None for it in np.multiply(*groups.only("port")).tolist()],
            "protocol": [it if one else None for it, one in zip(protocol.tolist(), one_protocol, strict=True)],
            "direction": [DIRECTIONS[it] for it in (2 * totals["client_inside"] + totals["server_inside"]).tolist()],
            "servers": servers,
            "port_numbers": _port_numbers(groups),
            "packed_examples": map(pack_examples, _examples(groups, names)),
            "facts": _with_prefix(stated, "fact_", pl.Float64),
            "questions": _with_prefix(stated, "ask_", pl.UInt64),
            **_peers(groups, self._behaviour),
        }
        return [
            Finding(behaviour=self._behaviour.name, day=self._day, **dict(zip(fields, values, strict=True)))
            for values in zip(*fields.values(), strict=True)
        ]


def _texts(addresses: Iterator[tuple[int, int]], wanted: NDArray[np.bool_]) -> list[str | None]:
    return [address_text(*it) if one else None for it, one in zip(addresses, wanted.tolist(), strict=True)]


def _ranges_of_servers(groups: Groups) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    high, low, ends = groups["server_high"], groups["server_low"], []
    for extreme, worst in ((np.minimum, ~np.uint64(0)), (np.maximum, np.uint64(0))):
        highs = groups.reduced(extreme, high)
        lows = groups.reduced(extreme, np.where(high == highs.repeat(groups.sizes), low, worst))
        ends.append(zip(highs.tolist(), lows.tolist(), strict=True))
    return list(zip(*ends, strict=True))


def _port_numbers(groups: Groups) -> list[bytes]:
    places, ranges = groups.distinct("port", least=0)
    numbers = groups.at("port", places).astype("<u2")
    return [numbers[begin:end].tobytes() for begin, end in ranges]


def _peers(groups: Groups, behaviour: Behaviour) -> dict[str, list[Any]]:
    hashes, listed, ranges = _hosts(groups, behaviour.peers)
    high, low = listed["high"], listed["low"]
    named = (slice(begin, min(end, begin + NAMED_PEERS)) for begin, end in ranges)
    more = [peer_list(listed[begin:end]) if end - begin > NAMED_PEERS else None for begin, end in ranges]
    if behaviour.moves_between_servers:
        _, servers, spans = _hosts(groups, "server")
        more = [peer_list(servers[begin:end]) if end - begin > 1 else None for begin, end in spans]
    return {
        "peer_hashes": [hashes[begin:end][:PEER_SKETCH].tobytes() for begin, end in ranges],
        "peers": [list(zip(hashes[it].tolist(), high[it].tolist(), low[it].tolist(), strict=True)) for it in named],
        "more_peers": more,
    }


def _hosts(groups: Groups, end: str) -> tuple[NDArray[np.uint32], Records, list[tuple[int, int]]]:
    """The distinct clients or servers, as hashes and as LISTED_PEER, and each finding's range of them."""
    places, ranges = groups.distinct(end, least=1)
    listed = np.empty(len(places), LISTED_PEER)
    listed["high"], listed["low"] = groups.at(f"{end}_high", places), groups.at(f"{end}_low", places)
    listed["outside"] = ~groups.at(f"{end}_inside", places)
    return (groups.at(end, places) >> np.uint64(32)).astype("<u4"), listed, ranges


def _examples(groups: Groups, names: Mapping[int, str]) -> list[list[Example]]:
    ranks = keys_of(*(groups[name] for name in ("client", "server", "start", "client_port", "port", "outcome")))
    # A single flow that the client sent makes the best example.
    ranks = ranks >> np.uint64(2) | np.uint64(1 << 62) * (_is_reply(groups["outcome"]) | (groups["records"] > 1))
    shown = groups.lowest(ranks, EXAMPLES)
    places = groups.places[shown]
    exporters = map(names.get, groups.at("exporter", places).tolist())
    fields = (groups.at(name, places).tolist() for name in Example.__struct_fields__[2:])
    examples = map(Example, ranks[shown].tolist(), exporters, *fields)
    return [list(itertools.islice(examples, count)) for count in np.minimum(groups.sizes, EXAMPLES).tolist()]


def _with_prefix(table: list[pl.Series], prefix: str, kind: type[pl.DataType]) -> Iterator[dict[str, Any]]:
    """For each row, its values in the columns that have this prefix, by the rest of their names."""
    columns = [column for column in table if column.name.startswith(prefix)]
    names = [column.name.removeprefix(prefix) for column in columns]
    lists = (column.cast(kind).to_list() for column in columns)
    for values in zip(*lists, strict=True) if columns else [()] * len(table[0]):
        named = dict(zip(names, values, strict=True))
        yield {name: it for name, it in named.items() if it is not None} if None in values else named


def _is_reply(outcomes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.asarray((outcomes == layout.ANSWERED) | (outcomes == layout.REFUSED))
