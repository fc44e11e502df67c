"""All incidents, and how claimed evidence is added to them."""

import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.formats import flow_lines
from flowwarden.incidents.incident import EXAMPLES, NO_RANK, Example, Incident, peer_sketch, port_bits
from flowwarden.incidents.keys import DAY, SECOND, Keys, sites
from flowwarden.incidents.rules import Family
from flowwarden.incidents.summary import shortened
from flowwarden.incidents.table import Rows, take
from flowwarden.incidents.tallies import IDENTITY, tally_keys
from flowwarden.settings.incidents import DetectionSettings

_SUMS = ("flows", "attacks", "packets", "bytes")


class Ledger:
    def __init__(self, settings: DetectionSettings, limit: int | None) -> None:
        # Flows that found no room, and how often an incident has been added to.
        self.shed = self.work = 0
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
        example, rank = np.zeros(len(rows["first"]), np.intp), np.full(len(rows["first"]), NO_RANK, np.uint64)
        shown = np.flatnonzero(rows["shown"])
        example[shown], rank[shown] = numbers, flows["rank"].to_numpy().take(numbers)
        offers: list[tuple[Incident, NDArray[np.intp]]] = []
        for part, at in _parts(family, rows):
            if not any(map(part.continues, self._tracks.get((part.family, part.track), ()))):
                if (room := room - 1) < 0:
                    self.shed += part.flows
                    continue
                self.opened = now
            self.changed = part.changed = now
            self.work += 1
            if len(better := at[rank.take(at) < self.insert(part).worst_rank]):
                offers.append((part, _lowest(rows, rank, better)))
        if offers:
            at = np.concatenate([at for _, at in offers])
            examples = self._examples(take(rows, at), flows[example.take(at)])
            for part, at in offers:
                whole = next(filter(part.continues, self._tracks[part.family, part.track]))
                whole.add_examples(list(itertools.islice(examples, len(at))))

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
            self._tracks.pop((family.name, track), None)
        return whole

    def _examples(self, rows: Rows, flows: pl.DataFrame) -> Iterator[Example]:
        flows = shortened(flows)
        numbers = [flows["rank"].to_numpy(), tally_keys(rows), rows["first"] // SECOND, rows["port"], rows["protocol"]]
        texts = [flows[name] for name in ("src_ip", "dst_ip", "exporter", "reply")] + [sites(flows, self._settings)]
        columns = [column.tolist() for column in numbers] + [column.to_list() for column in texts]
        for *fields, source, destination, exporter, reply, site, line in zip(
            *columns, flow_lines(flows).splitlines(), strict=True
        ):
            client, server = (destination, source) if reply else (source, destination)
            yield Example(*fields, client, server, site, exporter, line)  # type: ignore[call-arg]


def _parts(family: Family, rows: Rows) -> Iterator[tuple[Incident, NDArray[np.intp]]]:
    """The rows summed by track and day, with no examples yet, and where those rows are."""
    tracks = family.tracks(rows)
    keys = tracks + (rows["first"] // DAY).view(np.uint64)
    order = np.arange(len(keys)) if (keys == keys[0]).all() else np.argsort(keys)
    keys, rows = keys.take(order), take(rows, order, (*_SUMS, "first", "length", "port", "client", "server"))
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    totals = [
        tracks.take(order.take(starts)),
        np.minimum.reduceat(rows["first"], starts),
        np.maximum.reduceat(rows["first"], starts),
        np.maximum.reduceat(rows["first"] + rows["length"], starts),
        *(np.add.reduceat(rows[name], starts, dtype=np.int64) for name in _SUMS),
    ]
    peers = (rows["server" if family.by_client else "client"] >> 32).astype(np.uint32)
    spans = itertools.starmap(slice, itertools.pairwise([*starts.tolist(), len(keys)]))
    for span, *sums in zip(spans, *(total.tolist() for total in totals), strict=True):
        sketches = peer_sketch(peers[span]), port_bits(rows["port"][span])
        yield Incident(family.name, *sums, *sketches), order[span]  # type: ignore[call-arg]


def _lowest(rows: Rows, ranks: Keys, at: NDArray[np.intp]) -> NDArray[np.intp]:
    """The rows of lowest rank among these, one for each tally."""
    if len(at) <= EXAMPLES:
        return at
    at = at.take(np.argsort(ranks.take(at)))
    _, firsts = np.unique(tally_keys(take(rows, at, (*IDENTITY, "first"))), return_index=True)
    return at.take(np.sort(firsts)[:EXAMPLES])
