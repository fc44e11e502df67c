"""All incidents, and how claimed evidence is added to them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from flowwarden.alerts.ends import turned
from flowwarden.formats import flow_lines
from flowwarden.incidents.incident import EXAMPLES, Example, Incident, peer_sketch, port_bits
from flowwarden.incidents.keys import DAY, SECOND, mix, sites
from flowwarden.incidents.rules import Family
from flowwarden.incidents.summary import tally_keys
from flowwarden.settings.incidents import DetectionSettings

# The first fields of an `Example`: rank, tally, second, port and protocol.
Candidate = tuple[int, int, int, int, int]


class Ledger:
    def __init__(self, settings: DetectionSettings, limit: int | None) -> None:
        self._settings = settings
        self._limit = limit
        # A track is one behaviour of the same hosts. It has more than one incident if it paused for long.
        self._tracks: dict[tuple[str, int], list[Incident]] = {}

    def __iter__(self) -> Iterator[Incident]:
        return (incident for track in self._tracks.values() for incident in track)

    def __len__(self) -> int:
        return sum(map(len, self._tracks.values()))

    def add(
        self, family: Family, rows: pl.DataFrame, flows_by_rank: Callable[[Sequence[int]], pl.DataFrame], now: float
    ) -> int:
        """Returns the number of flows that found no room."""
        room = len(rows) if self._limit is None else self._limit - len(self)
        shed = 0
        wanted: list[tuple[Incident, Candidate]] = []
        for part, candidates in _parts(family, rows):
            known = self._tracks.get((part.family, part.track), ())
            if not any(map(part.continues, known)) and (room := room - 1) < 0:
                shed += part.flows
                continue
            part.changed = now
            whole = self.insert(part)
            wanted += [(part, candidate) for candidate in candidates if whole.wants(candidate[0])]
        if wanted:
            flows = self._described(flows_by_rank([candidate[0] for _, candidate in wanted]))
            for part, candidate in wanted:
                whole = next(filter(part.continues, self._tracks[part.family, part.track]))
                whole.add_examples([Example(*candidate, *flows[candidate[0]])])
        return shed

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

    def _described(self, flows: pl.DataFrame) -> dict[int, tuple[str, str, str, str | None, bytes]]:
        ends = flows["src_ip", "dst_ip", "reply"].iter_rows(named=True)
        oriented = (turned(flow) if flow["reply"] else flow for flow in ends)
        lines = flow_lines(flows).splitlines()
        rows = zip(flows["rank"], oriented, sites(flows, self._settings), flows["exporter"], lines, strict=True)
        # Records that differ only in their counts share a rank, and the same one must win everywhere.
        return {
            rank: (str(flow["src_ip"]), str(flow["dst_ip"]), site, exporter, line)
            for rank, flow, site, exporter, line in sorted(rows, key=lambda row: row[-1])
        }


def _parts(family: Family, rows: pl.DataFrame) -> Iterator[tuple[Incident, list[Candidate]]]:
    """The rows summed by track and day, each with its best examples."""
    tracks = mix(*(rows[name].to_numpy() for name in family.key))
    peers = (rows["server" if family.by_client else "client"].to_numpy() >> 32).astype(np.uint32)
    days = (rows["first"].to_numpy() // DAY).view(np.uint64)
    rows = rows.with_columns(track=tracks, peer=peers, part=tracks + days)
    totals = rows.group_by("part").agg(
        pl.col("track").first(),
        pl.col("first").min(),
        pl.col("first").max().alias("latest"),
        pl.col("last").max(),
        pl.col("flows", "attacks").cast(pl.Int64).sum(),
        pl.col("packets", "bytes").sum().clip(0),
        "peer",
        "port",
    )
    candidates = _best_examples(rows.filter("example"))
    ends = totals["peer"].list.len().cum_sum().to_list()
    all_peers, all_ports = totals["peer"].explode().to_numpy(), totals["port"].explode().to_numpy()
    for (part, *sums), start, end in zip(totals.drop("peer", "port").iter_rows(), [0, *ends], ends, strict=False):
        sketches = peer_sketch(all_peers[start:end]), port_bits(all_ports[start:end])
        yield Incident(family.name, *sums, *sketches), candidates.get(part, [])


def _best_examples(rows: pl.DataFrame) -> dict[int, list[Candidate]]:
    ordered = rows.select("part", "rank", tally_keys(rows), pl.col("first") // SECOND, "port", "protocol").sort("rank")
    best = ordered.unique("tally", keep="first", maintain_order=True).group_by("part").head(EXAMPLES)
    return best.rows_by_key("part")
