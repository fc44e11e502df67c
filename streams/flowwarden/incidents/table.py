"""Columns that grow at their end without being copied, and sets of keys."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from flowwarden.incidents.keys import Keys

Rows = dict[str, NDArray[Any]]


class Table:
    def __init__(self, kinds: Mapping[str, DTypeLike]) -> None:
        self._room: Rows = {name: np.empty(0, kind) for name, kind in kinds.items()}
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def rows(self, start: int = 0) -> Rows:
        """Views, which hold until the table next changes."""
        return {name: column[start : self._length] for name, column in self._room.items()}

    def append(self, rows: Rows, count: int) -> None:
        """A column that `rows` lack is filled with zeros."""
        start, end = self._length, self._length + count
        for name, column in self._room.items():
            if end > len(column):
                self._room[name] = np.empty(2 * end, column.dtype)
                self._room[name][:start] = column[:start]
            self._room[name][start:end] = rows.get(name, 0)
        self._length = end

    def keep(self, at: NDArray[np.intp]) -> None:
        for column in self._room.values():
            column[: len(at)] = column.take(at)
        self._length = len(at)


def take(rows: Rows, at: NDArray[np.intp], names: Sequence[str] = ()) -> Rows:
    return {name: rows[name].take(at) for name in names or rows}


def among(keys: Keys, wanted: Keys) -> NDArray[np.bool_]:
    """Like `np.isin`, and ten times as fast, since keys are hashes already and their low bits can index a table."""
    if not len(keys) or not len(wanted):
        return np.zeros(len(keys), np.bool_)
    table = np.zeros(1 << min(len(wanted).bit_length() + 6, 17), np.uint64)
    places = slots(keys, len(table))
    table[slots(wanted, len(table))] = wanted
    occupants = table.take(places)
    found: NDArray[np.bool_] = occupants == keys
    if len(displaced := wanted[table.take(slots(wanted, len(table))) != wanted]):
        at = np.flatnonzero((occupants != 0) & ~found)
        # Other bits of the same keys, so that those which met here part.
        found[at] = among(_turned(keys.take(at)), _turned(displaced))
    return found


def slots(keys: Keys, count: int) -> NDArray[np.intp]:
    """`count` is a power of two."""
    return (keys & count - 1).view(np.intp)


def _turned(keys: Keys) -> Keys:
    return keys >> np.uint64(17) | keys << np.uint64(47)
