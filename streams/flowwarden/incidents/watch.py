"""One rule's view of a pool: how much evidence each cell may hold, and the cells that have fired."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.incidents.keys import Keys
from flowwarden.incidents.rules import Rule
from flowwarden.incidents.table import Rows, Table, among, slots, take
from flowwarden.incidents.tallies import IDENTITY

SLOTS = 1 << 17
MOST_FIRED = 20_000
GROWTH = 1.25
_JUDGED_BY = (*IDENTITY, "first", "flows")


class Watch:
    def __init__(self, rule: Rule, earlier: Sequence["Watch"]) -> None:
        self.rule = rule
        self.superiors = [watch for watch in earlier if watch.rule.family is rule.yields_to]
        self._cells = Table({"cell": np.uint64})
        # A cell and its scope on each line, oldest first.
        self.fired: Keys = np.empty((0, 2), np.uint64)
        # Cells that share a slot only add to its evidence, so none that could fire is passed over.
        self._slots = np.zeros(SLOTS, np.float32)
        # What each slot held when a cell in it was last judged, and the cells that wait for a thorough look.
        self._judged_at = np.zeros(SLOTS, np.float32)
        self.postponed: list[Keys] = []

    @property
    def cells(self) -> Keys:
        """The cell of each row in the pool."""
        return self._cells.rows()["cell"]

    def add(self, rows: Rows) -> NDArray[np.intp]:
        """Returns which of these rows are evidence in a cell that may now hold enough."""
        cells = self.rule.cells(rows)
        self._cells.append({"cell": cells}, len(cells))
        places, evidence = slots(cells, SLOTS), self.rule.evidence(rows)
        np.add.at(self._slots, places, evidence)
        return np.flatnonzero((self._slots.take(places) >= self.rule.least) & (evidence > 0))

    def keep(self, at: NDArray[np.intp], rows: Rows) -> None:
        """The pool has kept only `rows`, which were `at` these places."""
        self._cells.keep(at)
        self._slots[:] = self._judged_at[:] = 0
        np.add.at(self._slots, slots(self.cells, SLOTS), self.rule.evidence(rows))

    def judge(self, rows: Rows, old: int, revisit: NDArray[np.bool_], thorough: bool) -> tuple[Keys, Keys]:
        """Look at the rows after `old`, and at those to `revisit`, whose superior cell has just fired or been undone.

        Returns the cells that now fire, and fired ones that are no longer proved. Unless `thorough`, only cells that
        are new or have grown much are judged: busy hosts' cells are always heavy, and always excused.
        """
        fired, cells = self.fired[:, 0], np.empty(0, np.uint64)
        if old < len(revisit):
            new = {name: column[old:] for name, column in rows.items()}
            heavy = self._unclaimed(old + self.add(new))
            cells = self.cells.take(heavy)
            cells = cells[~among(cells, fired)]
            self.postponed.append(fired[self._opposed(new)])
        if self.superiors and len(again := np.flatnonzero(revisit)):
            self.postponed += [self.cells.take(self._unclaimed(again)), fired[among(fired, self.cells.take(again))]]
        if thorough:
            cells, self.postponed = np.concatenate([cells, *self.postponed]), []
        else:
            places = slots(cells, SLOTS)
            grown = self._slots.take(places) >= GROWTH * self._judged_at.take(places)
            self.postponed, cells = [it for it in (*self.postponed, cells[~grown]) if len(it)], cells[grown]
        places = slots(cells, SLOTS)
        self._judged_at[places] = self._slots.take(places)
        suspected, doubted = cells[~among(cells, fired)], fired[among(fired, cells)]
        if not len(suspected) + len(doubted):
            return suspected, doubted
        table = self._gathered(rows, np.concatenate([suspected, doubted]))
        proved = self.rule.proves(table).to_numpy()
        fresh = suspected[among(suspected, proved)]
        if len(fresh):
            pairs = table["cell", "scope"].filter(among(table["cell"].to_numpy(), fresh)).unique("cell")
            self.fired = np.concatenate([self.fired[-MOST_FIRED:], pairs.to_numpy()])
            fresh = pairs["cell"].to_numpy()
        return fresh, doubted[~among(doubted, proved)]

    def unfire(self, cells: Keys) -> None:
        self.fired = self.fired[~among(self.fired[:, 0], cells)]

    def _unclaimed(self, at: NDArray[np.intp]) -> NDArray[np.intp]:
        for watch in self.superiors:
            at = at[~reach(watch.cells.take(at), watch.fired[:, 0])]
        return at

    def _opposed(self, new: Rows) -> NDArray[np.bool_]:
        """For each fired cell, whether the new rows hold something against it."""
        if not len(self.fired):
            return np.zeros(0, np.bool_)
        against = np.flatnonzero((new["weight"] < 0) | self.rule.fragile)
        scopes = self.rule.scopes(take(new, against, (*self.rule.key, "first")))
        return among(self.fired[:, 1], scopes)

    def _gathered(self, rows: Rows, cells: Keys) -> pl.DataFrame:
        rule, at = self.rule, np.flatnonzero(among(self.cells, cells))
        if rule.scope:
            at, excuses = self._unclaimed(at[rows["weight"].take(at) > 0]), np.flatnonzero(rows["weight"] < 0)
            theirs, ours = (rule.scopes(take(rows, part, (*rule.scope, "first"))) for part in (excuses, at))
            at = np.concatenate([at, excuses[among(theirs, ours)]])
        chosen = take(rows, at, _JUDGED_BY) | {"cell": self.cells.take(at)}
        return pl.DataFrame(chosen | {"scope": rule.scopes(chosen) if rule.scope else chosen["cell"]})


def reach(cells: Keys, fired: Keys) -> NDArray[np.bool_]:
    """An attack's head and tail reach into the windows on either side of those that prove it."""
    return among(cells, np.concatenate([fired - 1, fired, fired + 1]))
