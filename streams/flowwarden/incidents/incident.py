"""One incident's totals. Two parts of an incident merge to the same whole in any order."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowwarden.incidents.keys import DAY, HOUR

EXAMPLES = 10
NO_RANK = (1 << 64) - 1
# Peers are counted exactly up to this many, and beyond it to about 3% from the smallest of their hashes.
PEER_SKETCH = 1024
# The same behaviour of the same hosts is one incident within a day (UTC), and beyond it if it resumes this soon.
LONGEST_PAUSE = 12 * HOUR


class Example(msgspec.Struct, array_like=True, frozen=True, order=True):
    rank: int
    tally: int
    second: int
    port: int
    protocol: int
    client: str
    server: str
    site: str
    exporter: str | None
    flow: bytes


class Incident(msgspec.Struct, array_like=True, eq=False):
    family: str
    track: int
    first: int
    # The latest start, and the latest end.
    latest: int
    last: int
    flows: int
    attacks: int
    packets: int
    bytes_: int
    peer_hashes: bytes
    port_bits: bytes
    examples: list[Example] = []
    # When it last grew, on the wall clock.
    changed: float = 0

    def continues(self, other: "Incident") -> bool:
        early, late = (self, other) if self.first <= other.first else (other, self)
        return late.first // DAY <= early.latest // DAY or late.first - early.latest < LONGEST_PAUSE

    def absorb(self, other: "Incident") -> None:
        self.first = min(self.first, other.first)
        self.latest, self.last = max(self.latest, other.latest), max(self.last, other.last)
        self.flows += other.flows
        self.attacks += other.attacks
        self.packets = min(self.packets + other.packets, 1 << 62)
        self.bytes_ = min(self.bytes_ + other.bytes_, 1 << 62)
        if other.peer_hashes != self.peer_hashes:
            self.peer_hashes = peer_sketch(np.frombuffer(self.peer_hashes + other.peer_hashes, np.uint32))
        if other.port_bits != self.port_bits:
            bits = int.from_bytes(self.port_bits, "little") | int.from_bytes(other.port_bits, "little")
            self.port_bits = bits.to_bytes(max(len(self.port_bits), len(other.port_bits)), "little")
        if self.examples:
            self.add_examples(other.examples)
        else:
            self.examples = other.examples

    @property
    def worst_rank(self) -> int:
        """A flow of lower rank is a better example than one that we have."""
        return self.examples[-1].rank if len(self.examples) == EXAMPLES else NO_RANK

    def add_examples(self, examples: list[Example]) -> None:
        """Keep the lowest ranks, one for each tally: how far rows were summed before they came must not show."""
        if examples:
            lowest = {example.tally: example for example in sorted(self.examples + examples, reverse=True)}
            self.examples = sorted(lowest.values())[:EXAMPLES]

    @property
    def peer_count(self) -> int:
        hashes = np.frombuffer(self.peer_hashes, np.uint32)
        if len(hashes) < PEER_SKETCH:
            return len(hashes)
        return min(self.flows, max(PEER_SKETCH, (PEER_SKETCH - 1 << 32) // int(hashes[-1])))

    @property
    def ports(self) -> NDArray[np.intp]:
        """Without 0, which stands for no port."""
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.port_bits, np.uint8), bitorder="little")[1:]) + 1


def peer_sketch(hashes: NDArray[np.uint32]) -> bytes:
    ordered = np.sort(hashes)
    others: NDArray[np.uint32] = ordered[1:][ordered[1:] != ordered[:-1]]
    return ordered[:1].tobytes() + others[: PEER_SKETCH - 1].tobytes()


def port_bits(ports: NDArray[np.uint16]) -> bytes:
    present = np.zeros(int(ports.max()) + 1, np.bool_)
    present[ports] = True
    return np.packbits(present, bitorder="little").tobytes()
