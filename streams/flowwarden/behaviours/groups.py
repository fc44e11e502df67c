"""Sums over groups of rows in numpy. A step of polars costs twenty times as much before it has read a row."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowwarden.hosts.frames import Columns
from flowwarden.hosts.keys import Keys, Places
from flowwarden.hosts.storage import spans
from flowwarden_model.compiled import loop


class Groups:
    """Rows in groups, none of them empty. `places` has their positions, group after group, and `edges` divides it."""

    def __init__(self, rows: Columns, places: Places, edges: Places) -> None:
        self.rows, self.places, self.edges = rows, places, edges
        self.sizes = np.diff(edges)

    @classmethod
    def of_runs(cls, rows: Columns, places: NDArray[np.intp], numbers: NDArray[Any]) -> "Groups":
        """Each run of equal `numbers` is a group."""
        edges = np.append(np.flatnonzero(_changes(numbers, numbers)), len(numbers))
        return cls(rows, places.astype(np.int32), edges.astype(np.int32))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.at(name, self.places)

    def at(self, name: str, places: Places) -> NDArray[Any]:
        return self.rows[name].take(places)

    def some(self, numbers: NDArray[np.intp]) -> "Groups":
        places = self.places.take(spans(self.edges[numbers], self.edges[numbers + 1]))
        return Groups(self.rows, places, np.append(0, self.sizes[numbers].cumsum()).astype(np.int32))

    def reduced(self, operation: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        return operation.reduceat(values, self.edges[:-1])

    def count(self, holds: NDArray[np.bool_]) -> NDArray[np.int64]:
        return self.reduced(np.add, holds)

    def first(self, name: str) -> NDArray[Any]:
        return self.at(name, self.places[self.edges[:-1]])

    def only(self, name: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Each group's lowest value, and whether it has no other."""
        lowest = self.reduced(np.minimum, values := self[name])
        return lowest, lowest == self.reduced(np.maximum, values)

    def numbers(self) -> NDArray[Any]:
        """Each row's group. In 16 bits or fewer, numpy sorts them by radix."""
        return np.arange(len(self.sizes), dtype=np.min_scalar_type(len(self.sizes))).repeat(self.sizes)

    def quantiles(self, values: NDArray[Any], shares: list[float], where: Any = None) -> NDArray[np.float64]:
        """For each share, each group's quantile of the values `where`, of which it must have some."""
        counts = self.sizes if where is None else self.count(where)
        values = values if where is None else np.where(where, values, np.inf)
        order = values.argsort()
        values = values[order[self.numbers()[order].argsort(kind="stable")]]
        exact = np.outer(shares, counts - 1)
        below, above = (values[self.edges[:-1] + it(exact).astype(np.intp)] for it in (np.floor, np.ceil))
        return np.asarray(below + (above - below) * (exact % 1))

    def distinct(self, name: str, least: int) -> tuple[Places, list[tuple[int, int]]]:
        """A row for each value from `least` up, each group's in order; and where each group's begin and end."""
        groups, values = self.numbers(), self[name]
        at = np.flatnonzero(_changes(groups, values) & (values >= least))  # most repeats follow each other
        at = at[values[at].argsort()]
        at = at[groups[at].argsort(kind="stable")]
        at = at[_changes(groups[at], values[at])]
        edges = np.append(groups[at].searchsorted(np.arange(len(self.sizes))), len(at))
        return self.places[at], list(itertools.pairwise(edges.tolist()))

    def lowest(self, values: Keys, count: int) -> Places:
        """The positions in `values` of each group's `count` lowest, in order."""
        lowest = np.full((len(self.sizes), count), -1, np.int32)
        _find_lowest(values, self.edges, lowest)
        return lowest[lowest >= 0]


@loop
def _find_lowest(values: Keys, edges: Places, lowest: Places) -> None:
    for group in range(len(lowest)):
        best = lowest[group]
        for at in range(edges[group], edges[group + 1]):
            to = min(at - edges[group], len(best))
            while to and values[best[to - 1]] > values[at]:
                if to < len(best):
                    best[to] = best[to - 1]
                to -= 1
            if to < len(best):
                best[to] = at


def _changes(groups: NDArray[Any], values: NDArray[Any]) -> NDArray[np.bool_]:
    changes = np.ones(len(values), np.bool_)
    changes[1:] = (groups[1:] != groups[:-1]) | (values[1:] != values[:-1])
    return changes
