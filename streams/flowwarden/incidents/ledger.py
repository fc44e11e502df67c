"""All incidents, and how claimed evidence is added to them."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.alerts.ends import turned
from flowwarden.formats import flow_lines
from flowwarden.incidents.incident import EXAMPLES, Example, Incident, peer_sketch, port_bits
from flowwarden.incidents.keys import DAY, SECOND, Keys, sites
from flowwarden.incidents.rules import Family
from flowwarden.incidents.summary import shortened
from flowwarden.incidents.table import Rows, take
from flowwarden.incidents.tallies import tally_keys
from flowwarden.settings.incidents import DetectionSettings


class Ledger:
    def __init__(self, settings: DetectionSettings, limit: int | None) -> None:
        # Flows that found no room, and how often an incident has been added to.
        self.shed = self.additions = 0
        # When a track last began, and when any last changed, on the wall clock.
        self.opened = self.changed = 0.0
        self._settings = settings
        self._limit = limit
        # A track is one behaviour of the same hosts. It has more than one incident if it paused for long.
        self._tracks: dict[tuple[str, int], list[Incident]] = {}

    def __iter__(self) -> Iterator[Incident]:
        return (incident for track in self._tracks.values() for incident in track)

    def __len__(self) -> int:
        return sum(map(len, self._tracks.values()))

    def add(self, family: Family, rows: Rows, flows: pl.DataFrame, numbers: NDArray[np.intp], now: float) -> None:
        """`numbers` says where in `flows` the example of each shown row is."""
        room = len(rows["first"]) if self._limit is None else self._limit - len(self)
        tracks = family.tracks(rows)
        parts = tracks + (rows["first"] // DAY).view(np.uint64)
        # For each part, the rank under which a flow is a better example than those that its incident has.
        wanted: dict[int, tuple[Incident, int]] = {}
        for key, part in _summed(family, rows, tracks, parts):
            if not any(map(part.continues, self._tracks.get((part.family, part.track), ()))):
                if (room := room - 1) < 0:
                    self.shed += part.flows
                    continue
                self.opened = now
            self.changed = part.changed = now
            wanted[key] = part, self.insert(part).worst_rank
        self.additions += len(wanted)
        if wanted:
            shown = np.flatnonzero(rows["shown"])
            ranks = flows["rank"].to_numpy().take(numbers)
            bounds = [bound for _, bound in wanted.values()]
            bound = pl.Series(parts.take(shown)).replace_strict(list(wanted), bounds, default=0, return_dtype=pl.UInt64)
            if len(better := np.flatnonzero(ranks < bound.to_numpy())):
                offered = take(rows | {"part": parts}, shown.take(better))
                best = _best(offered, ranks.take(better), numbers.take(better))
                self._show(best, flows[best["number"]], {key: part for key, (part, _) in wanted.items()})

    def insert(self, part: Incident) -> Incident:
        track = self._tracks.setdefault((part.family, part.track), [])
        for other in list(filter(part.continues, track)):
            track.remove(other)
            part.absorb(other)
        track.append(part)
        return part

    def remove(self, incident: Incident) -> None:
        key = incident.family, incident.track
        self._tracks[key].remove(incident)
        if not self._tracks[key]:
            del self._tracks[key]

    def erase(self, family: Family, track: int, flows: int) -> bool:
        """Remove a whole track, if it holds just so many flows."""
        whole = sum(incident.flows for incident in self._tracks.get((family.name, track), ())) == flows
        if whole:
            del self._tracks[family.name, track]
        return whole

    def _show(self, best: pl.DataFrame, flows: pl.DataFrame, parts: dict[int, Incident]) -> None:
        flows = shortened(flows)
        ends = (
            turned(flow) if flow["reply"] else flow for flow in flows["src_ip", "dst_ip", "reply"].iter_rows(named=True)
        )
        texts = zip(ends, sites(flows, self._settings), flows["exporter"], flow_lines(flows).splitlines(), strict=True)
        examples: dict[int, list[Example]] = {}
        for (key, _, *fields), (end, site, exporter, line) in zip(best.iter_rows(), texts, strict=True):
            example = Example(*fields, str(end["src_ip"]), str(end["dst_ip"]), site, exporter, line)
            examples.setdefault(key, []).append(example)
        for key, found in examples.items():
            part = parts[key]
            next(filter(part.continues, self._tracks[part.family, part.track])).add_examples(found)


def _summed(family: Family, rows: Rows, tracks: Keys, parts: Keys) -> Iterator[tuple[int, Incident]]:
    """The rows by track and day, with no examples yet."""
    columns = {name: rows[name] for name in ("first", "flows", "attacks", "packets", "bytes", "port")}
    columns["peer"] = (rows["server" if family.by_client else "client"] >> 32).astype(np.uint32)
    table = pl.DataFrame(columns | {"track": tracks, "part": parts, "last": rows["first"] + rows["length"]})
    totals = table.group_by("part").agg(
        pl.col("track").first(),
        pl.col("first").min(),
        pl.col("first").max().alias("latest"),
        pl.col("last").max(),
        pl.col("flows", "attacks").sum(),
        pl.col("packets", "bytes").sum().clip(0),
        "peer",
        "port",
    )
    ends = totals["peer"].list.len().cum_sum().to_list()
    peers, ports = totals["peer"].explode().to_numpy(), totals["port"].explode().to_numpy()
    for (part, *sums), start, end in zip(totals.drop("peer", "port").iter_rows(), [0, *ends], ends, strict=False):
        yield part, Incident(family.name, *sums, peer_sketch(peers[start:end]), port_bits(ports[start:end]))  # type: ignore


def _best(rows: Rows, ranks: Keys, numbers: NDArray[np.intp]) -> pl.DataFrame:
    """For each part its lowest ranks, one for each tally. After `part` and `number` come the fields of `Example`."""
    columns = {"part": rows["part"], "number": numbers, "rank": ranks, "tally": tally_keys(rows)}
    table = pl.DataFrame(
        columns | {"second": rows["first"] // SECOND, "port": rows["port"], "protocol": rows["protocol"]}
    )
    return table.sort("rank").unique("tally", keep="first", maintain_order=True).group_by("part").head(EXAMPLES)
