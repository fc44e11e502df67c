"""Messages in one buffer, as compiled loops read them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from mmap import mmap
from typing import Any, NamedTuple, Self

import numpy as np

from flowwarden.bytewise import BLOCK, Bytes, byte_at, bytes_between, bytes_equal, first_bits, loop, lowest_bit
from flowwarden.formats.cells import SLACK, Column, Heap, extents
from flowwarden.formats.numbers import Mask, Positions

PADDING = bytes(SLACK)
LINE_FEED, _RETURN, _TAB, _SPACE = b"\n\r\t "
_Matcher = Callable[[Any, int, int], object]


class Packed(NamedTuple):
    """Any bytes may lie between the messages. `PADDING` follows the last, since loops read a little past an end."""

    buffer: bytes | mmap
    starts: Positions
    ends: Positions

    @classmethod
    def of(cls, messages: Sequence[bytes]) -> Self:
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        ends = (sizes + 1).cumsum() - 1
        return cls(b"\n".join([*messages, PADDING]), ends - sizes, ends)

    @classmethod
    def of_column(cls, column: Column) -> Self:
        return cls(column.heap.bytes[: column.heap.used + SLACK].tobytes(), *extents(column.cells))

    @classmethod
    def joined(cls, parts: Sequence["Packed"]) -> "Packed":
        filled = [part for part in parts if part.size]
        return filled[0] if len(filled) == 1 else cls.of([it for part in filled for it in part.messages()])

    @classmethod
    def lines(cls, block: bytes) -> Self:
        """`block` is whole lines, each ending in a line feed, and then `PADDING`."""
        text, size = np.frombuffer(block, np.uint8), len(block) - len(PADDING)
        edges = np.empty(size // 64 + 1, np.int64)
        if (count := _find_lines(text, size, edges)) > len(edges):
            _find_lines(text, size, edges := np.empty(count, np.int64))
        return cls(block, edges[: count - 1], edges[1:count] - 1)

    @property
    def size(self) -> int:
        return len(self.starts)

    def message(self, at: int) -> bytes:
        return self.buffer[self.starts[at] : self.ends[at]]

    def messages(self) -> list[bytes]:
        buffer = self.buffer
        return [buffer[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def first_bytes(self) -> Bytes:
        return np.frombuffer(self.buffer, np.uint8).take(self.starts)

    def single_lines(self) -> tuple["Packed", Mask]:
        """The messages without their line ends, and which of them then have no control character but tabs."""
        text, starts, ends = self.arrays()
        _find_single_lines(text, starts, ends, is_single := np.empty(self.size, np.bool_))
        return Packed(self.buffer, starts, ends), is_single

    def matches(self, match: _Matcher) -> Iterator[Any]:
        """What a compiled pattern's `match` gives for each message. Its positions are those of the buffer."""
        return map(match, repeat(self.buffer), self.starts.tolist(), self.ends.tolist())

    def matching(self, match: _Matcher) -> Mask:
        return np.fromiter(map(bool, self.matches(match)), np.bool_, self.size)

    def take(self, positions: Positions | slice) -> "Packed":
        return Packed(self.buffer, self.starts[positions], self.ends[positions])

    def arrays(self) -> tuple[Bytes, Positions, Positions]:
        """Always of the same types, so that a loop is compiled once."""
        text = np.frombuffer(memoryview(self.buffer).toreadonly(), np.uint8)
        return text, np.array(self.starts, np.int64), np.array(self.ends, np.int64)

    def heap(self) -> Heap:
        """With room for all that the messages hold, and for a few addresses that grow when they are respelled."""
        return Heap(int((self.ends - self.starts).sum()) + 160 * self.size)


def message_at(text: Bytes, starts: Positions, ends: Positions, message: int) -> tuple[int, int]:
    """For compiled loops, which check no bounds after this."""
    start, end = int(starts[message]), int(ends[message])
    if not 0 <= start <= end <= len(text) - SLACK:
        raise IndexError("a message lies outside its buffer, or no padding follows it")
    return start, end


@loop
def _find_single_lines(text: Bytes, starts: Positions, ends: Positions, is_single: Mask) -> None:
    for message in range(len(starts)):
        start, end = message_at(text, starts, ends, message)
        while start < end and (byte_at(text, end - 1) == LINE_FEED or byte_at(text, end - 1) == _RETURN):
            end -= 1
        control = 0
        for at in range(start, end, BLOCK):
            control |= first_bits(bytes_between(text, at, 0, _SPACE - 1) & ~bytes_equal(text, at, _TAB), end - at)
        ends[message], is_single[message] = end, not control


@loop
def _find_lines(text: Bytes, size: int, edges: Positions) -> int:
    """Where each line starts, and where one more would. The result is how many those are, even if they do not fit."""
    edges[0], count = 0, 1
    for at in range(0, size, BLOCK):
        feeds = first_bits(bytes_equal(text, at, LINE_FEED), size - at)
        while feeds:
            if count < len(edges):
                edges[count] = at + lowest_bit(feeds) + 1
            count, feeds = count + 1, feeds & (feeds - 1)
    return count
