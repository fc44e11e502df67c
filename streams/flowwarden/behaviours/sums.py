"""The sums by which behaviours prove something, for each row over its group or its window of time.

They are in numpy because a review mostly finds nothing in few rows, where polars' cost for each step is all the cost.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.hosts.frames import Arrays
from flowwarden.hosts.keys import Keys, is_among, keys_of, numbered

Mask = Any  # an array of bools; numpy's stubs lose track of those
Sums = NDArray[np.float64]


class Over:
    """Rows that agree in some columns are a group. As with `over` in polars, each row gets its group's result."""

    def __init__(self, *columns: NDArray[Any]) -> None:
        self.keys = keys_of(*columns)
        self._groups = numbered(self.keys)

    @functools.cached_property
    def is_first(self) -> Mask:
        first = np.ones(len(self._groups), np.bool_)
        first[1:] = self._groups[1:] > np.maximum.accumulate(self._groups)[:-1]
        return first

    def len(self) -> NDArray[np.intp]:
        return np.bincount(self._groups).take(self._groups)

    def sum(self, values: NDArray[Any]) -> Sums:
        """Rounded, so that fractions which add up to a threshold reach it in any order."""
        return np.bincount(self._groups, values).astype(np.float64).round(6).take(self._groups)

    def max(self, values: Sums) -> Sums:
        """Of values that are not negative."""
        highest = np.zeros(len(values))
        np.maximum.at(highest, self._groups, values)
        return highest.take(self._groups)

    def distinct(self, values: NDArray[Any], where: Mask | bool = True) -> Sums:
        where = np.broadcast_to(where, len(values))
        return self.sum(Over(self.keys, values, where).is_first & where)


def windows(keys: NDArray[Any], times: NDArray[np.int64], length: int) -> Iterator[Over]:
    """Each key's windows of time, in two grids half a length apart, so that an edge cannot split a short burst."""
    return (Over(keys, steps) for steps in _grids(times, length))


def in_or_beside(keys: NDArray[Any], times: NDArray[np.int64], length: int, proves: Callable[[Over], Mask]) -> Mask:
    """The rows in the `windows` that are proved, and in those next to them: an attack's head and tail reach there."""
    found = np.zeros(len(keys), np.bool_)
    for steps in _grids(times, length):
        window = Over(keys, steps)
        if (proved := proves(window)).any():
            proved = proved & window.is_first
            found |= beside(keys, times // length, keys[proved], steps[proved])
    return found


def beside(keys: Keys, steps: NDArray[np.int64], proved_keys: Keys, proved_steps: NDArray[np.int64]) -> Mask:
    """The rows that have a proved key, within one step of where it is proved."""
    near = np.concatenate([keys_of(proved_keys, proved_steps + shift) for shift in (-1, 0, 1)])
    return is_among(keys_of(keys, steps), near)


def with_many(channels: pl.DataFrame, counted: pl.Expr, names: Sequence[str], fewest: int) -> pl.DataFrame:
    """All the channels of each group, by the columns in `names`, of which at least `fewest` are `counted`."""
    columns = Arrays(channels, counted=counted)
    if len(at := np.flatnonzero(columns["counted"])) >= fewest:
        group = Over(*(columns[name][at] for name in names))
        if len(many := group.keys[group.len() >= fewest]):
            return channels.filter(is_among(keys_of(*(columns[name] for name in names)), many))
    return channels.clear()


def _grids(times: NDArray[np.int64], length: int) -> Iterator[NDArray[np.int64]]:
    return ((times + shift * length // 2) // length for shift in (0, 1))
