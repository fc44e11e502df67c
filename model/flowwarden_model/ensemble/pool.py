"""Binary codes and selective neurons, on packed bits.

Each bit of a row's code says whether one feature is above one cut. A selective neuron has no weights. It keeps a
cluster of channels, each exciting (it wants a 1) or inhibiting (it wants a 0), counts those that the input satisfies,
and fires when the count reaches a fraction of the cluster's size. A selective perceptron is one layer of them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

WORD_BITS = 64
# Rows coded at once, and words compared at once: few enough for the temporaries to stay in the processor's cache.
BLOCK_ROWS, BLOCK_WORDS = 256, 32_768
# From this many rows on, finding the codes that repeat costs less than it saves.
MANY_ROWS = 384
_BIT_VALUES = (1 << np.arange(8, dtype=np.uint8))[:, None]


def pack(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """(..., rows, words) from (..., bits, rows). numpy's own packbits is quick only along the last axis."""
    *outer, count, rows = bits.shape
    octets = (bits.view(np.uint8).reshape(*outer, count // 8, 8, rows) * _BIT_VALUES).sum(axis=-2, dtype=np.uint8)
    return np.ascontiguousarray(octets.swapaxes(-1, -2)).view(np.uint64)


@dataclass(frozen=True, eq=False)
class Pool:
    """Selective perceptrons of one size, each with its own binary code."""

    columns: NDArray[np.int32]  # (members, bits): the feature that each bit reads
    cuts: NDArray[np.float32]  # (members, bits)
    prototypes: NDArray[np.uint64]  # (members, words, neurons): the value that each channel wants
    clusters: NDArray[np.uint64]  # (members, words, neurons): the channels that are not blocked
    tolerances: NDArray[np.uint16]  # (members, neurons): the most unsatisfied channels at which a neuron fires

    def __len__(self) -> int:
        return len(self.columns)

    def select(self, members: NDArray[np.bool_]) -> "Pool":
        return Pool(**{name: array[members] for name, array in vars(self).items()})

    def respond(self, features: NDArray[np.float32]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """For each row and member: the neuron with the fewest unsatisfied channels, and whether it fires."""
        codes = np.empty((len(self), len(features), self.prototypes.shape[1]), np.uint64)
        for start in range(0, len(features), BLOCK_ROWS):
            block = np.ascontiguousarray(features[start : start + BLOCK_ROWS].T)
            codes[:, start : start + BLOCK_ROWS] = pack(block[self.columns] > self.cuts[..., None])
        if len(features) < MANY_ROWS or codes.shape[2] > 1:
            return self._nearest(codes, slice(None))
        # Rows that differ often share a member's code, and a flood has very few.
        winners = np.empty((len(features), len(self)), np.intp)
        fired = np.empty(winners.shape, bool)
        for member, own in enumerate(codes):
            distinct, places = np.unique(own[:, 0], return_inverse=True)
            found = self._nearest(distinct[None, :, None], slice(member, member + 1))
            winners[:, member], fired[:, member] = found[0][places, 0], found[1][places, 0]
        return winners, fired

    def _nearest(self, codes: NDArray[np.uint64], members: slice) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        prototypes, clusters = self.prototypes[members], self.clusters[members]
        winners = np.empty((codes.shape[1], len(codes)), np.intp)
        misses = np.empty(winners.shape, np.uint16)
        step, each = max(1, BLOCK_WORDS // prototypes.size), np.arange(len(codes))
        for start in range(0, len(winners), step):
            rows = slice(start, start + step)
            unsatisfied = codes[:, rows].swapaxes(0, 1)[..., None] ^ prototypes
            unsatisfied &= clusters
            counts = np.bitwise_count(unsatisfied)
            counts = counts[:, :, 0] if codes.shape[2] == 1 else counts.sum(axis=2, dtype=np.uint16)
            winners[rows] = counts.argmin(axis=2)
            misses[rows] = counts[np.arange(len(counts))[:, None], each, winners[rows]]
        return winners, misses <= self.tolerances[members][each, winners]
