"""Sums over groups of rows in numpy. A step of polars costs twenty times as much before it has read a row."""

import itertools
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.hosts.keys import Keys, Places
from flowwarden.hosts.storage import spans
from flowwarden_model.compiled import loop


class Groups:
    """Rows in groups, none of them empty. `places` has their positions, group after group, and `edges` divides it."""

    def __init__(self, rows: pl.DataFrame, places: Places, edges: Places) -> None:
        self.rows, self.places, self.edges = rows, places, edges
        self.sizes = np.diff(edges)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.at(name, self.places)

    def at(self, name: str, places: Places) -> NDArray[Any]:
        return self.rows.get_column(name).to_numpy().take(places)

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

    def distinct(self, name: str, least: int) -> tuple[Places, list[tuple[int, int]]]:
        """A row for each value from `least` up, each group's in order; and where each group's begin and end."""
        groups = np.repeat(np.arange(len(self.sizes), dtype=np.min_scalar_type(len(self.sizes))), self.sizes)
        values = self[name]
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
