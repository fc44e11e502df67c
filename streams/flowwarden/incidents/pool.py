"""Evidence that waits for more of its kind, and the cells in which it has proved something."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.incidents.keys import Keys
from flowwarden.incidents.rules import FAMILIES, Family, Rule, unexcused
from flowwarden.incidents.summary import Tallies

SLOT_BITS = 17
MOST_FIRED = 100_000
_KEY_COLUMNS = ("client", "server", "protocol", "port", "first")


class SavedPool(msgspec.Struct):
    tallies: tuple[bytes, bytes] | None
    fired: dict[str, bytes]


class Pool:
    """Rows leave by order of arrival, never by their time, so no clock and no timestamp can push others out."""

    def __init__(self, rules: Sequence[Rule], capacity: int) -> None:
        self._rules = rules
        self._capacity = capacity
        self._fired: dict[str, Keys] = {rule.name: np.empty(0, np.uint64) for rule in rules}
        self._arrived: list[Tallies] = []
        self._arrived_rows = 0
        # `counted` has a bit for each family of incidents that already holds the row.
        self._rows = pl.DataFrame()
        self._examples = pl.DataFrame()

    @property
    def crowded(self) -> bool:
        return self._arrived_rows >= self._capacity

    def add(self, tallies: Tallies) -> None:
        self._arrived.append(tallies)
        self._arrived_rows += tallies.rows.height

    def claims(self) -> Iterator[tuple[Family, pl.DataFrame]]:
        """Apply the rules to what has arrived, and yield the rows that now join incidents."""
        if not self._arrived:
            return
        old = self._rows.height
        uncounted = pl.lit(0, pl.UInt8).alias("counted")
        arrived = pl.concat([tallies.rows for tallies in self._arrived]).with_columns(uncounted)
        rows = pl.concat([self._rows, arrived] if old else [arrived], rechunk=True)
        examples = [self._examples] * bool(old) + [tallies.examples for tallies in self._arrived]
        self._examples = pl.concat(examples, rechunk=self._examples.n_chunks() > 64)
        self._arrived, self._arrived_rows = [], 0

        columns = {name: rows[name].to_numpy() for name in _KEY_COLUMNS}
        weights = rows["weight"].to_numpy().clip(0).astype(np.float64)
        counted = rows["counted"].to_numpy().copy()
        for rule in self._rules:
            applicable = weights if rule.protocol is None else weights * (columns["protocol"] == rule.protocol)
            cells = rule.cells(columns)
            slots = _slots(cells)
            self._fire(rule, rows, cells, slots, applicable, old)
            bit = np.uint8(1 << list(FAMILIES).index(rule.family.name))
            at = np.flatnonzero(_among(cells, slots, self._claimed(rule), (applicable > 0) & (counted & bit == 0)))
            if len(at):
                counted[at] |= bit
                yield rule.family, rows[at]
        self._rows = rows.with_columns(counted=counted)

    def holds(self, columns: dict[str, np.ndarray]) -> NDArray[np.bool_]:
        """Whether each flow, evidence or not, lies in a cell that is part of an incident."""
        held = np.zeros(len(columns["first"]), np.bool_)
        for rule in self._rules:
            cells = rule.cells(columns)
            held |= _among(cells, _slots(cells), self._claimed(rule), ~held)
        return held

    def examples(self, ranks: Sequence[int]) -> pl.DataFrame:
        wanted = pl.Series(ranks, dtype=pl.UInt64).implode()
        return self._examples[self._examples["rank"].is_in(wanted).arg_true()]

    def trim(self) -> int:
        """Come back within capacity. Returns how many flows of evidence were shed while their window was open."""
        rows = self._rows
        if rows.height <= self._capacity:
            return 0
        # What incidents already hold goes first, so that a flood cannot wash out the traces of a slow scan.
        waiting = np.flatnonzero(rows["counted"].to_numpy() == 0)
        room = self._capacity * 3 // 4
        dropped, self._rows = rows["first", "weight", "flows"][waiting[:-room]], rows[waiting[-room:]]
        ranks = self._rows["rank"].filter(self._rows["example"])
        self._examples = self._examples.filter(self._examples["rank"].is_in(ranks.implode()))
        now = np.median(rows["first"].tail(101).to_numpy())
        still_open = dropped["first"] > now - max(rule.window for rule in self._rules)
        return int(dropped["flows"].filter(still_open & (dropped["weight"] > 0)).sum())

    def save(self) -> SavedPool:
        """Only after `claims`."""
        tallies = Tallies(self._rows, self._examples).to_bytes() if self._rows.height else None
        return SavedPool(tallies, {name: cells.tobytes() for name, cells in self._fired.items()})

    def restore(self, saved: SavedPool) -> None:
        self._fired |= {name: np.frombuffer(cells, np.uint64) for name, cells in saved.fired.items()}
        if saved.tallies:
            tallies = Tallies.from_bytes(saved.tallies)
            self._rows, self._examples = tallies.rows, tallies.examples

    def _fire(
        self, rule: Rule, rows: pl.DataFrame, cells: Keys, slots: NDArray[np.intp], weights: np.ndarray, old: int
    ) -> None:
        # Cells that share a slot only add to its weight, so this passes over none that could fire.
        heavy = np.bincount(slots, weights, 1 << SLOT_BITS) >= rule.least
        if not heavy.any():
            return
        touched = np.zeros_like(heavy)
        touched[slots[old:]] = True
        candidates = (heavy & touched).take(slots)
        fired = self._fired[rule.name]
        at = np.flatnonzero(candidates & ~_among(cells, slots, fired, candidates))
        chosen = rows[(*_KEY_COLUMNS, "bulk", "flows", "weight")][at].with_columns(cell=cells.take(at))
        if rule.protocol is not None:
            chosen = chosen.filter(chosen["protocol"] == rule.protocol)
        if chosen.height and len(proved := rule.proves(unexcused(chosen))):
            self._fired[rule.name] = np.concatenate([fired[-MOST_FIRED:], proved.to_numpy()])

    def _claimed(self, rule: Rule) -> Keys:
        """An attack's head and tail reach into the windows on either side of those that prove it."""
        fired = self._fired[rule.name]
        return np.concatenate([fired - 1, fired, fired + 1])


def _slots(cells: Keys) -> NDArray[np.intp]:
    return (((cells >> 64 - SLOT_BITS) + cells) & (1 << SLOT_BITS) - 1).view(np.intp)


def _among(cells: Keys, slots: NDArray[np.intp], wanted: Keys, where: NDArray[np.bool_]) -> NDArray[np.bool_]:
    found = np.zeros(len(cells), np.bool_)
    if len(wanted):
        occupied = np.zeros(1 << SLOT_BITS, np.bool_)
        occupied[_slots(wanted)] = True
        at = np.flatnonzero(where & occupied.take(slots))
        found[at] = pl.Series(cells.take(at)).is_in(pl.Series(wanted).implode()).to_numpy()
    return found
