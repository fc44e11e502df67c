"""The leaves of a document that stands for a whole batch, and the cells that hold a batch's values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowwarden.bytewise import BLOCK, Bytes, bytes_equal, first_bytes, loop, lowest_bit, word_at

Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]
Values = Codes | list[Any]  # integers with MISSING for null, or any values that JSON can hold

# What a code stands for: itself; microseconds since 1970, to be written as a date or as milliseconds; a span of the
# batch's text, which holds a JSON value or a string that lacks only its quotes; or a position among fixed choices.
INTEGER, TIME, MILLISECONDS, JSON, PLAIN, CHOICE = range(6)
MISSING = -(2**63)  # the code of a null. As a span, its size is 0.
SIZE_BITS = 32  # a span is its start, shifted by so many bits, and its size

_NEWLINE, _NULL = ord("\n"), int.from_bytes(b"null", "little")
_PADDING = bytes(2 * BLOCK)
_encode_lines = msgspec.json.Encoder().encode_lines


@dataclass(frozen=True)
class Column:
    field: str  # of the cells
    kind: int = INTEGER
    choices: Sequence[object] = ()

    def converted(self, convert: Callable[[Any], object], unknown: object = None) -> "Column":
        """Of a column of choices."""
        return replace(self, choices=[unknown if it is None else convert(it) for it in self.choices])


class Joined(NamedTuple):
    """A string made of columns of strings and integers. Each part that is known follows the words that go with it."""

    parts: Sequence[tuple[str, Column]]
    ending: str = ""


class IfKnown(NamedTuple):
    """One of two fixed values, by whether a column has a value."""

    column: Column
    then: object
    otherwise: object = None


class Either(NamedTuple):
    """Two leaves, of which one at most has a value in any row."""

    first: object
    second: object


def layout(fields: Sequence[str]) -> np.dtype[np.void]:
    return np.dtype([(field, np.int64) for field in fields])


class Cells:
    """A record of codes for each row, all null at first, and the text that those point into."""

    def __init__(self, fields: np.dtype[np.void], rows: int) -> None:
        self.codes = np.empty((rows, fields.itemsize // 8), np.int64)
        self.codes.fill(MISSING)
        self.records: NDArray[np.void] = np.frombuffer(self.codes, fields)
        self._texts: list[bytes | memoryview] = []
        self._size = 0

    def text(self) -> Bytes:
        return np.frombuffer(b"".join([*self._texts, _PADDING]), np.uint8)

    def put(self, columns: Mapping[str, Values]) -> None:
        """Lists become JSON columns."""
        listed, values = [], []
        for field, column in columns.items():
            if isinstance(column, list):
                listed.append(field)
                values += column
            else:
                self.records[field] = column
        for field, spans in zip(listed, self.spans(values).reshape(-1, len(self.codes)), strict=True):
            self.records[field] = spans

    def put_plain(self, field: str, text: bytes, width: int) -> None:
        """`text` has a part of one size for each row, and the row's string is the first `width` bytes of that."""
        start, step = self._add(text), len(text) // len(self.codes)
        self.records[field] = np.arange(start, self._size, step) << SIZE_BITS | width

    def spans(self, values: Sequence[object]) -> Codes:
        """The codes of these values in a JSON column."""
        text, spans = encoded(values, self._size)
        self._add(text.data[: -len(_PADDING)])
        return spans

    def _add(self, text: bytes | memoryview) -> int:
        self._texts.append(text)
        self._size += len(text)
        return self._size - len(text)


def encoded(values: Sequence[object], base: int = 0) -> tuple[Bytes, Codes]:
    """The values as JSON, with padding, and the span of each if that text is put at `base`."""
    text, spans = np.frombuffer(_encode_lines(values) + _PADDING, np.uint8), np.empty(len(values), np.int64)
    _find_lines(text, base, spans)
    return text, spans


@loop
def _find_lines(text: Bytes, base: int, spans: Codes) -> None:
    at = 0
    for row in range(len(spans)):
        end = at
        while not bytes_equal(text, end, _NEWLINE):
            end += BLOCK
        end += lowest_bit(bytes_equal(text, end, _NEWLINE))
        spans[row] = MISSING if first_bytes(word_at(text, at), 4) == _NULL else base + at << SIZE_BITS | end - at
        at = end + 1
