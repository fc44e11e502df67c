"""Evidence that waits for more of its kind, until a rule proves something and hands it to the ledger."""

import functools
from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.incidents.keys import Keys
from flowwarden.incidents.ledger import Ledger
from flowwarden.incidents.rules import Family, Rule
from flowwarden.incidents.table import Rows, Table, among, take
from flowwarden.incidents.tallies import COLUMNS, Packed, Tallies
from flowwarden.incidents.watch import Watch, reach

# `counted` has a bit for each family of incidents that already holds the row.
_KEPT = COLUMNS | {"counted": np.uint8}


class SavedPool(msgspec.Struct):
    tallies: Packed | None
    fired: dict[str, bytes]


class Pool:
    """Rows leave by order of arrival, never by their time, so no clock and no timestamp can push others out."""

    def __init__(self, rules: Sequence[Rule], capacity: int, ledger: Ledger) -> None:
        self._watches: list[Watch] = []
        for rule in rules:
            self._watches.append(Watch(rule, self._watches))
        self._capacity = capacity
        self._ledger = ledger
        self._table = Table(_KEPT)
        # So many of the table's rows have been put to the rules, and offered to the incidents that they may belong to.
        self._judged = self._offered = 0
        self._examples: list[pl.DataFrame] = []

    def __len__(self) -> int:
        return len(self._table)

    @property
    def crowded(self) -> bool:
        return len(self) - self._judged >= self._capacity // 5

    def add(self, tallies: Tallies) -> None:
        self._table.append(tallies.rows, len(tallies))
        self._examples.append(tallies.examples)
        if len(self._examples) > 64:
            self._examples = [pl.concat(self._examples, rechunk=True)]

    def judge(self, now: float, *, thorough: bool = False) -> None:
        """Apply the rules to what has arrived, and hand the ledger what they newly prove."""
        old, self._judged = self._judged, len(self)
        if old == len(self) and not (thorough and any(watch.postponed for watch in self._watches)):
            return
        rows, revisit = self._table.rows(), np.zeros(len(self), np.bool_)
        for watch in self._watches:
            known = watch.fired[:, 0]
            fresh, disproved = watch.judge(rows, old, revisit, thorough)
            if len(disproved):
                self._undo(watch, disproved)
            if len(fresh) + len(disproved):
                self._offered = 0
                revisit |= reach(watch.cells, np.concatenate([fresh, disproved]))
            # The next window of an attack is no news, and can wait for `settle`.
            if len(news := fresh[~reach(fresh, known)]):
                self._claim(watch.rule.family, np.flatnonzero(reach(watch.cells, news)), now)

    def settle(self, now: float) -> None:
        """Judge all that has waited, and hand the ledger what has arrived in cells that had fired before."""
        self.judge(now, thorough=True)
        start, self._offered = self._offered, self._judged
        for watch in self._watches if start < self._judged else ():
            at = np.flatnonzero(reach(watch.cells[start:], watch.fired[:, 0]))
            self._claim(watch.rule.family, start + at, now)

    def holds(self, flows: Rows) -> NDArray[np.bool_]:
        """Whether each flow, evidence or not, lies in a cell that is part of an incident."""
        return functools.reduce(np.logical_or, (reach(it.rule.cells(flows), it.fired[:, 0]) for it in self._watches))

    def trim(self, now: float) -> int:
        """Come back within capacity. Returns how many flows of evidence were shed while their window was open."""
        if len(self) <= self._capacity:
            return 0
        self.settle(now)
        # What incidents already hold goes first, so that a flood cannot wash out the traces of a slow scan.
        rows, room = self._table.rows(), self._capacity * 3 // 4
        waiting = np.flatnonzero(rows["counted"] == 0)
        dropped, kept = take(rows, waiting[:-room], ("first", "weight", "flows")), waiting[-room:]
        self._examples = [pl.concat(self._examples, rechunk=False)[self._example_numbers(kept)]]
        opened = np.median(rows["first"][-101:]) - max(watch.rule.window for watch in self._watches)
        self._table.keep(kept)
        self._judged = self._offered = len(kept)
        for watch in self._watches:
            watch.keep(kept, self._table.rows())
        return int(dropped["flows"].sum(where=(dropped["first"] > opened) & (dropped["weight"] > 0)))

    def save(self) -> SavedPool:
        """Only after `settle`."""
        tallies = Tallies(self._table.rows(), pl.concat(self._examples, rechunk=False)).pack() if len(self) else None
        return SavedPool(tallies, {watch.rule.name: watch.fired.tobytes() for watch in self._watches})

    def restore(self, saved: SavedPool) -> None:
        if saved.tallies:
            self.add(Tallies.unpack(saved.tallies))
            self._judged = self._offered = len(self)
        for watch in self._watches:
            watch.fired = np.frombuffer(saved.fired[watch.rule.name], np.uint64).reshape(-1, 2)
            watch.add(self._table.rows())

    def _claim(self, family: Family, at: NDArray[np.intp], now: float) -> None:
        rows = self._table.rows()
        at = at[(rows["weight"].take(at) > 0) & (rows["counted"].take(at) & family.bit == 0)]
        if len(at):
            rows["counted"][at] |= family.bit
            examples = pl.concat(self._examples, rechunk=False)
            self._ledger.add(family, take(rows, at), examples, self._example_numbers(at), now)

    def _undo(self, watch: Watch, cells: Keys) -> None:
        """Take back cells that late flows have disproved. Their tracks are counted again from the start."""
        family, rows = watch.rule.family, self._table.rows()
        tracks, disproved = family.tracks(rows), among(watch.cells, cells)
        at = np.flatnonzero(among(tracks, tracks[disproved]))
        counted = rows["flows"].take(at) * (rows["counted"].take(at) & family.bit > 0)
        totals = pl.DataFrame({"track": tracks.take(at), "flows": counted}).group_by("track").sum()
        # A track that has outlived some of its rows cannot be counted again, and stands.
        erased = [track for track, flows in totals.iter_rows() if self._ledger.erase(family, track, flows)]
        freed = among(tracks, np.array(erased, np.uint64))
        rows["counted"][freed] &= ~family.bit
        watch.unfire(watch.cells[disproved & freed])

    def _example_numbers(self, at: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where the example of each shown row among these is."""
        shown = self._table.rows()["shown"]
        chosen = np.zeros_like(shown)
        chosen[at] = True
        return np.flatnonzero(chosen.take(np.flatnonzero(shown)))
