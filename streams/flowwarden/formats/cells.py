"""What every reader gives: the values that a format reads, copied out of their records and not yet understood.

A cell is one number that says where a value's bytes are in a `Heap`, how many they are, and their kind. 0 is no value.
"""

import struct
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.bytewise import BLOCK, Bytes, first_bytes, is_same, loop, word_at

Cells = NDArray[np.int64]

TEXT = 1  # ASCII, with JSON's whole numbers
DECIMAL = 2  # ASCII that is surely a number, so its point is a decimal point
UNICODE = 3  # valid UTF-8
RAW = 4  # any bytes
JSON = 5  # a string with escapes or beyond ASCII, an array, true or false
FLOAT = 6  # eight bytes
INSTANT = 7  # eight bytes, a float of microseconds since 1970

SLACK = 2 * BLOCK  # bytes after the last value, which loops may read and overwrite
_MAX_SIZE = 2**28 - 1
_MAX_SLOTS, _MAX_PROBES = 4096, 8
_SCRAMBLER = 0x2545F4914F6CDD1D


def cell_at(start: int, size: int, kind: int) -> int:
    return start << 31 | min(size, _MAX_SIZE) << 3 | kind


def opened(cell: int) -> tuple[int, int, int]:
    """Its kind, start and end."""
    cell = int(cell)
    return cell & 7, cell >> 31, (cell >> 31) + (cell >> 3 & _MAX_SIZE)


def extents(cells: Cells) -> tuple[Cells, Cells]:
    """The starts and the ends of many cells."""
    return cells >> 31, (cells >> 31) + (cells >> 3 & _MAX_SIZE)


def cell_table(columns: int, rows: int) -> Cells:
    """With spare rows: columns that are a power of two apart would compete for one line of the processor's cache."""
    return np.zeros((columns, rows | 8), np.int64)


class Heap:
    def __init__(self, room: int = 0) -> None:
        self.bytes, self.used = np.empty(room + SLACK, np.uint8), 0

    def reserve(self, room: int) -> Bytes:
        if self.used + room + SLACK > len(self.bytes):
            self.bytes = np.concatenate((self.bytes[: self.used], np.empty(self.used + room + SLACK, np.uint8)))
        return self.bytes

    def column_of(self, values: Iterable[object]) -> "Column":
        """Of values as JSON has them."""
        kinds, encoded = zip(*map(_encoded, values), strict=True)
        return self._column(b"".join(encoded), list(map(len, encoded)), kinds)

    def column_of_text(self, series: pl.Series) -> "Column":
        text = series.cast(pl.String, strict=False)
        text = text.str.strip_suffix(".0") if series.dtype.is_float() else text
        joined, sizes = text.str.join("").cast(pl.Binary).item(), text.str.len_bytes()
        kinds = TEXT if joined.isascii() else np.where(sizes.ne_missing(text.str.len_chars()), UNICODE, TEXT)
        return self._column(joined, sizes.fill_null(0).to_numpy(), kinds * text.is_not_null().to_numpy())

    def column_of_floats(self, numbers: NDArray[np.float64], kind: int = FLOAT) -> "Column":
        return self._column(numbers.tobytes(), np.full(len(numbers), 8), kind * ~np.isnan(numbers))

    def _column(self, values: bytes, sizes: Any, kinds: Any) -> "Column":
        """`values` stand end to end. A kind of 0 gives no value."""
        cells, start = np.array(sizes, np.int64), self.used
        self.reserve(len(values))[start : start + len(values)] = np.frombuffer(values, np.uint8)
        self.used += len(values)
        _sizes_to_cells(cells, np.asarray(kinds, np.int64), start)
        return Column(self, cells)


class Column(NamedTuple):
    heap: Heap
    cells: Cells

    def take(self, rows: Any) -> "Column":
        return Column(self.heap, self.cells[rows])

    def or_else(self, other: "Column") -> "Column":
        return Column(self.heap, np.where(self.cells, self.cells, other.cells))

    def words(self) -> tuple[list[str | None], NDArray[np.int64]]:
        """The values as text, with few repeats, and each row's place among them. Python then sees only those few."""
        size, heap = len(self.cells), self.heap.bytes
        places, distinct = np.empty(size, np.int64), np.empty(size, np.int64)
        slots = np.zeros(min(2 << size.bit_length(), _MAX_SLOTS), np.int64)
        count, view = _find_distinct(heap, self.cells, slots, distinct, places), heap.data
        return [_word(kind, view[at:end]) for kind, at, end in map(opened, distinct[:count].tolist())], places

    def reworded(self, reword: Callable[[str], str | None]) -> "Column":
        words, places = self.words()
        return self.heap.column_of(None if word is None else reword(word) for word in words).take(places)


def text_of(value: object) -> str | None:
    """A JSON value as text, which every field can be read from."""
    if value is None or isinstance(value, dict):
        return None
    if isinstance(value, list) and all(isinstance(word, str) and word.isalpha() for word in value):
        return ",".join(value)  # pmacct's flag names
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _encoded(value: object) -> tuple[int, bytes]:
    if (text := text_of(value)) is None:
        return 0, b""
    return DECIMAL if isinstance(value, float) else TEXT if text.isascii() else UNICODE, text.encode(errors="replace")


def _word(kind: int, value: memoryview) -> str | None:
    if kind >= FLOAT:
        return text_of(struct.unpack("d", value)[0])
    text = str(value, errors="replace")
    if kind == JSON:
        return text_of(msgspec.json.decode(text))
    return text_of(float(text)) if kind == DECIMAL else text if kind else None


@loop
def _sizes_to_cells(cells: Cells, kinds: Cells, at: int) -> None:
    for row in range(len(cells)):
        size = int(cells[row])
        cells[row], at = cell_at(at, size, int(kinds[row])) if kinds[row] else 0, at + size


@loop
def _find_distinct(heap: Bytes, cells: Cells, slots: Cells, distinct: Cells, places: Cells) -> int:
    """`slots` is a hash table of places, counted from 1. A value that finds no slot soon is listed again."""
    count = 0
    for row in range(len(cells)):
        kind, at, end = opened(cells[row])
        size = end - at
        mixed = first_bytes(word_at(heap, at), size) ^ (word_at(heap, end - 8) >> 1 if size > 8 else size)
        slot, place = (mixed ^ mixed >> 29) * _SCRAMBLER >> 40, count
        for _ in range(_MAX_PROBES):
            slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                slots[slot] = count + 1
                break
            other_kind, other_at, other_end = opened(distinct[slots[slot] - 1])
            if other_kind == kind and other_end - other_at == size and is_same(heap, at, heap, other_at, size):
                place = slots[slot] - 1
                break
        if place == count:
            distinct[count], count = cells[row], count + 1
        places[row] = place
    return count
