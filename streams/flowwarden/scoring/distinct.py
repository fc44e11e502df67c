"""Finds the repeats in a batch, so that what follows from a value is worked out once."""

import functools

import numpy as np
from numpy.typing import NDArray

from flowwarden_model.arrays import Matrix
from flowwarden_model.compiled import loop

Positions = NDArray[np.intp]

_FEW = 16  # among which the search would cost more than it saves
_EACH = np.arange(_FEW)
# Unseeded, so that nobody can craft two rows with one key, or many keys with one slot.
_RANDOM = np.random.default_rng()
_SCATTER = _RANDOM.integers(0, 2**64, dtype=np.uint64) | np.uint64(1)


def distinct_keys(keys: NDArray[np.int64]) -> tuple[Positions, Positions]:
    """The position of the first copy of each distinct key, and which of those each key is.

    Of a few keys, each is taken to be distinct.
    """
    if len(keys) <= _FEW:
        return _EACH[: len(keys)], _EACH[: len(keys)]
    bits = (2 * len(keys) + 1).bit_length()
    slots, (firsts, copy_of) = np.full(1 << bits, -1, np.int32), np.empty((2, len(keys)), np.intp)
    count = _number(keys.view(np.uint64), _SCATTER, np.uint64(64 - bits), slots, firsts, copy_of)
    return firsts[:count], copy_of


def distinct_rows(x: Matrix) -> tuple[Positions, Positions]:
    keys = np.zeros(len(x), np.uint64)
    if len(x) > _FEW:
        _hash(np.ascontiguousarray(x.T).view(np.uint32), _multipliers(x.shape[1]), keys)
    return distinct_keys(keys.view(np.int64))


@functools.cache
def _multipliers(count: int) -> NDArray[np.uint64]:
    return _RANDOM.integers(0, 2**64, count, np.uint64)


@loop
def _hash(columns: NDArray[np.uint32], multipliers: NDArray[np.uint64], keys: NDArray[np.uint64]) -> None:
    for column in range(len(columns)):
        for row in range(len(keys)):
            keys[row] += multipliers[column] * np.uint64(columns[column, row])


@loop
def _number(
    keys: NDArray[np.uint64],
    scatter: np.uint64,
    shift: np.uint64,
    slots: NDArray[np.int32],
    firsts: Positions,
    copy_of: Positions,
) -> int:
    count = 0
    for row in range(len(keys)):
        slot = np.int64(keys[row] * scatter >> shift)
        while slots[slot] >= 0 and keys[firsts[slots[slot]]] != keys[row]:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], firsts[count], count = count, row, count + 1
        copy_of[row] = slots[slot]
    return count
