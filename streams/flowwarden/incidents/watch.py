"""One rule's view of a pool: how much evidence each cell may hold, and the cells that have fired."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.incidents.keys import Keys
from flowwarden.incidents.rules import Rule
from flowwarden.incidents.tallies import IDENTITY, Rows, among, take

SLOTS = 1 << 17
MOST_FIRED = 20_000
_JUDGED_BY = (*IDENTITY, "first", "flows")


class Watch:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        # The cell of each row in the pool.
        self.cells: Keys = np.empty(0, np.uint64)
        # A cell and its scope on each line, oldest first.
        self.fired: Keys = np.empty((0, 2), np.uint64)
        # Cells that share a slot only add to its evidence, so none that could fire is passed over.
        self._slots = np.zeros(SLOTS, np.float32)

    def reset(self, rows: Rows, cells: Keys) -> None:
        self.cells = cells
        self._slots[:] = 0
        np.add.at(self._slots, _slots(cells), self.rule.evidence(rows))

    def judge(self, rows: Rows, new: Rows) -> tuple[Keys, Keys]:
        """`rows` end with `new`. Returns the cells that now fire, and fired ones that are no longer proved."""
        rule, cells, evidence = self.rule, self.rule.cells(new), self.rule.evidence(new)
        self.cells = np.concatenate([self.cells, cells])
        slots = _slots(cells)
        np.add.at(self._slots, slots, evidence)
        heavy = pl.Series(cells[(self._slots.take(slots) >= rule.least) & (evidence > 0)]).unique().to_numpy()
        suspected = heavy[~among(heavy, self.fired[:, 0])]
        doubted = self._doubted(new)
        if not len(suspected) + len(doubted):
            return suspected, doubted
        table = self._gathered(rows, np.concatenate([suspected, doubted]))
        proved = rule.proves(table).to_numpy()
        fresh = suspected[among(suspected, proved)]
        if len(fresh):
            pairs = table["cell", "scope"].filter(among(table["cell"].to_numpy(), fresh)).unique("cell")
            self.fired = np.concatenate([self.fired[-MOST_FIRED:], pairs.to_numpy()])
        return fresh, doubted[~among(doubted, proved)]

    def unfire(self, cells: Keys) -> None:
        self.fired = self.fired[~among(self.fired[:, 0], cells)]

    def claims(self, cells: Keys, fired: Keys | None = None) -> NDArray[np.bool_]:
        """An attack's head and tail reach into the windows on either side of those that prove it."""
        fired = self.fired[:, 0] if fired is None else fired
        return among(cells, np.concatenate([fired - 1, fired, fired + 1]))

    def _doubted(self, new: Rows) -> Keys:
        if not len(self.fired):
            return self.fired[:, 0]
        against = np.flatnonzero((new["weight"] < 0) | self.rule.fragile)
        scopes = self.rule.scopes(take(new, against, (*self.rule.key, "first")))
        return self.fired[among(self.fired[:, 1], scopes[among(scopes, self.fired[:, 1])]), 0]

    def _gathered(self, rows: Rows, cells: Keys) -> pl.DataFrame:
        rule, wanted = self.rule, among(self.cells, cells)
        if rule.scope:
            scopes = rule.scopes(rows)
            wanted |= (rows["weight"] < 0) & among(scopes, scopes[wanted])
        at = np.flatnonzero(wanted)
        chosen = take(rows, at, _JUDGED_BY) | {"cell": self.cells.take(at)}
        return pl.DataFrame(chosen | {"scope": rule.scopes(chosen) if rule.scope else chosen["cell"]})


def _slots(cells: Keys) -> NDArray[np.intp]:
    return (cells & SLOTS - 1).view(np.intp)
