"""Evidence that waits for more of its kind, until a rule proves something and hands it to the ledger."""

from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.incidents.keys import Keys
from flowwarden.incidents.ledger import Ledger
from flowwarden.incidents.rules import Family, Rule
from flowwarden.incidents.tallies import COLUMNS, Packed, Rows, Tallies, among, take
from flowwarden.incidents.watch import Watch

# `counted` has a bit for each family of incidents that already holds the row.
_KEPT = COLUMNS | {"counted": np.uint8}


class SavedPool(msgspec.Struct):
    tallies: Packed | None
    fired: dict[str, bytes]


class Pool:
    """Rows leave by order of arrival, never by their time, so no clock and no timestamp can push others out."""

    def __init__(self, rules: Sequence[Rule], capacity: int, ledger: Ledger) -> None:
        self._watches = [Watch(rule) for rule in rules]
        self._capacity = capacity
        self._ledger = ledger
        self._arrived: list[Tallies] = []
        self._arrived_rows = 0
        self._rows: Rows = {name: np.empty(0, kind) for name, kind in _KEPT.items()}
        self._examples: list[pl.DataFrame] = []

    def __len__(self) -> int:
        return len(self._rows["first"])

    @property
    def crowded(self) -> bool:
        return self._arrived_rows >= self._capacity // 2

    def add(self, tallies: Tallies) -> None:
        self._arrived.append(tallies)
        self._arrived_rows += len(tallies)

    def settle(self, now: float) -> None:
        """Apply the rules to what has arrived, and bring the ledger up to date."""
        if not self._arrived:
            return
        old = len(self)
        rows = {name: np.concatenate([self._rows[name], *(it.rows[name] for it in self._arrived)]) for name in COLUMNS}
        rows["counted"] = np.concatenate([self._rows["counted"], np.zeros(self._arrived_rows, np.uint8)])
        self._examples += [tallies.examples for tallies in self._arrived]
        self._rows, self._arrived, self._arrived_rows = rows, [], 0
        if len(self._examples) > 64:
            self._examples = [pl.concat(self._examples, rechunk=True)]

        new = {name: column[old:] for name, column in rows.items()}
        judged = [watch.judge(rows, new) for watch in self._watches]
        undone = [self._undo(watch, doubted) for watch, (_, doubted) in zip(self._watches, judged, strict=True)]
        for watch, (fresh, _) in zip(self._watches, judged, strict=True):
            start = 0 if len(fresh) or any(undone) else old
            self._claim(watch.rule.family, start + np.flatnonzero(watch.claims(watch.cells[start:])), now)

    def holds(self, flows: Rows) -> NDArray[np.bool_]:
        """Whether each flow, evidence or not, lies in a cell that is part of an incident."""
        return np.any([watch.claims(watch.rule.cells(flows)) for watch in self._watches], axis=0)

    def trim(self) -> int:
        """Come back within capacity. Returns how many flows of evidence were shed while their window was open."""
        if len(self) <= self._capacity:
            return 0
        # What incidents already hold goes first, so that a flood cannot wash out the traces of a slow scan.
        rows, room = self._rows, self._capacity * 3 // 4
        waiting = np.flatnonzero(rows["counted"] == 0)
        dropped, kept = take(rows, waiting[:-room], ("first", "weight", "flows")), waiting[-room:]
        self._examples = [pl.concat(self._examples, rechunk=False)[self._example_numbers(kept)]]
        self._rows = take(rows, kept)
        for watch in self._watches:
            watch.reset(self._rows, watch.cells.take(kept))
        opened = np.median(rows["first"][-101:]) - max(watch.rule.window for watch in self._watches)
        return int(dropped["flows"].sum(where=(dropped["first"] > opened) & (dropped["weight"] > 0)))

    def save(self) -> SavedPool:
        """Only after `settle`."""
        tallies = Tallies(self._rows, pl.concat(self._examples, rechunk=False)).pack() if len(self) else None
        return SavedPool(tallies, {watch.rule.name: watch.fired.tobytes() for watch in self._watches})

    def restore(self, saved: SavedPool) -> None:
        if saved.tallies:
            tallies = Tallies.unpack(saved.tallies)
            self._rows = {name: tallies.rows[name].astype(kind) for name, kind in _KEPT.items()}
            self._examples = [tallies.examples]
        for watch in self._watches:
            watch.fired = np.frombuffer(saved.fired[watch.rule.name], np.uint64).reshape(-1, 2)
            watch.reset(self._rows, watch.rule.cells(self._rows))

    def _claim(self, family: Family, at: NDArray[np.intp], now: float) -> None:
        rows = self._rows
        at = at[(rows["weight"].take(at) > 0) & (rows["counted"].take(at) & family.bit == 0)]
        if len(at):
            rows["counted"][at] |= family.bit
            examples = pl.concat(self._examples, rechunk=False)
            self._ledger.add(family, take(rows, at), examples, self._example_numbers(at), now)

    def _undo(self, watch: Watch, cells: Keys) -> bool:
        """Take back cells that late flows have disproved. Their tracks are counted again from the start."""
        if not len(cells):
            return False
        family, rows = watch.rule.family, self._rows
        counted = np.flatnonzero(rows["counted"] & family.bit)
        held = take(rows, counted, (*family.key, "flows"))
        tracks, in_cells = family.tracks(held), watch.cells.take(counted)
        affected = among(tracks, tracks[among(in_cells, cells)])
        totals = pl.DataFrame({"track": tracks[affected], "flows": held["flows"][affected]}).group_by("track").sum()
        # A track that has outlived some of its rows cannot be counted again, and stands.
        erased = [track for track, flows in totals.iter_rows() if self._ledger.erase(family, track, flows)]
        freed = among(tracks, np.array(erased, np.uint64))
        rows["counted"][counted[freed]] &= ~family.bit
        watch.unfire(cells[among(cells, in_cells[freed])])
        return bool(erased)

    def _example_numbers(self, at: NDArray[np.intp]) -> NDArray[np.intp]:
        shown = self._rows["shown"]
        numbers = np.empty(len(shown), np.intp)
        numbers[np.flatnonzero(shown)] = np.arange(np.count_nonzero(shown))
        return numbers.take(at[shown.take(at)])
