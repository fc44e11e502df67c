"""Binary codes and selective neurons, on packed bits.

Each bit of a row's code says whether one feature is above one cut. A selective neuron has no weights. It keeps a
cluster of channels, each exciting (it wants a 1) or inhibiting (it wants a 0), counts those that the input satisfies,
and fires when the count reaches a fraction of the cluster's size. A selective perceptron is one layer of them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

WORD_BITS = 64
# Comparisons made at once: few enough for the temporaries to stay in the processor's cache.
BLOCK_WORDS = 32_768


def pack(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Words from the last axis, whose length is a multiple of 64."""
    return np.packbits(np.ascontiguousarray(bits), axis=-1, bitorder="little").view(np.uint64)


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
        winners = np.empty((len(features), len(self)), np.intp)
        misses = np.empty(winners.shape, np.uint16)
        step = max(1, BLOCK_WORDS // self.tolerances.size)
        for start in range(0, len(features), 32 * step):
            rows = slice(start, start + 32 * step)
            codes = pack(features[rows].take(self.columns, axis=1) > self.cuts)
            counts = np.concatenate([self._misses(codes[at : at + step]) for at in range(0, len(codes), step)])
            winners[rows] = counts.argmin(axis=2)
            misses[rows] = np.take_along_axis(counts, winners[rows, :, None], axis=2)[:, :, 0]
        return winners, misses <= self.tolerances[np.arange(len(self)), winners]

    def _misses(self, codes: NDArray[np.uint64]) -> NDArray[np.unsignedinteger]:
        unsatisfied = codes[..., None] ^ self.prototypes
        unsatisfied &= self.clusters
        counts: NDArray[np.uint8] = np.bitwise_count(unsatisfied)
        return counts[:, :, 0] if counts.shape[2] == 1 else counts.sum(axis=2, dtype=np.uint16)
