"""Takes records out of the objects that a shipper, such as Filebeat or Vector, has put around them as text."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from flowwarden.bytewise import (
    BLOCK,
    Bytes,
    byte_at,
    bytes_between,
    bytes_equal,
    copy_block,
    first_bits,
    loop,
    lowest_bit,
)
from flowwarden.formats.cells import JSON, TEXT, Cells, Column, Heap, cell_at, opened
from flowwarden.formats.json_scanner import ANYTHING, NO_OBJECT
from flowwarden.formats.json_shapes import MAX_PATHS, ObjectScanner, Path
from flowwarden.formats.numbers import MINUS, Positions, digits_at
from flowwarden.formats.packed import Packed

# Where Filebeat, Vector, CloudWatch, Fluent Bit and kcat put the original text.
TEXT_KEYS = ("message", "log", "payload", "value")
_MAX_KEY_LENGTH = 200
_QUOTE, _BACKSLASH, _U = b'"\\u'
_UNESCAPED = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
_FOR_PYTHON = -1


class EnvelopeReader:
    """Reads the objects that have just these leaves. If one of them is no flow, none is."""

    def __init__(self, columns: tuple[tuple[Path, int], ...]) -> None:
        self._scanner = ObjectScanner(dict(columns), required=dict(columns))

    def read(self, pieces: Packed) -> tuple[Packed, Positions]:
        heap, cells, positions = self._scanner.scan(pieces)
        values = Column(heap, cells[0, : len(positions)])
        out, texts = Heap(heap.used), np.empty(len(positions), np.int64)
        out.used = _unescape_strings(heap.bytes, values.cells, out.bytes, texts)
        if (rare := texts == _FOR_PYTHON).any():
            words, places = values.take(rare).words()
            texts[rare] = out.column_of(words).cells[places]
        return Packed.of_column(Column(out, texts[texts != 0])), positions[texts != 0]


_reader = lru_cache(64)(EnvelopeReader)


def envelope_reader(leaves: Mapping[Path, Any]) -> EnvelopeReader | None:
    """For objects like one that is no flow. None if it carries no text, or is too odd to be worth a reader."""
    text = next(((key,) for key in TEXT_KEYS if (key,) in leaves), ())
    is_odd = len(leaves) > MAX_PATHS or any(len(key) > _MAX_KEY_LENGTH for path in leaves for key in path)
    if is_odd or type(leaves.get(text)) is not str:
        return None
    unread = {path: ANYTHING if type(leaf) is dict and leaf else NO_OBJECT for path, leaf in leaves.items()}
    return _reader(tuple((unread | {text: 0}).items()))


@loop
def _unescape_strings(heap: Bytes, values: Cells, out: Bytes, texts: Cells) -> int:
    """A value that may be no string gives no text. The result is the bytes of `out` used."""
    used = 0
    for row in range(len(values)):
        kind, at, end = opened(values[row])
        if kind == JSON and byte_at(heap, at) == _QUOTE:
            after = _unescape(heap, at + 1, end - 1, out, used)
        elif kind == TEXT and not _is_whole_number(heap, at, end):
            after = _unescape(heap, at, end, out, used)
        else:
            texts[row] = 0
            continue
        texts[row] = _FOR_PYTHON if after == _FOR_PYTHON else cell_at(used, after - used, TEXT)
        used = max(used, after)
    return used


def _is_whole_number(text: Bytes, at: int, end: int) -> bool:
    at += byte_at(text, at) == MINUS
    return digits_at(text, at, end) == end - at


def _unescape(text: Bytes, at: int, end: int, out: Bytes, to: int) -> int:
    """Where the copy ends. A string that has a character code, or is not ASCII, is `_FOR_PYTHON`."""
    while at < end:
        block, block_end = at, min(at + BLOCK, end)
        if first_bits(~bytes_between(text, block, 0, 127), end - block):
            return _FOR_PYTHON
        backslashes = first_bits(bytes_equal(text, block, _BACKSLASH), end - block)
        while backslashes:
            place = lowest_bit(backslashes)
            escaped = byte_at(text, block + place + 1)
            if escaped == _U:
                return _FOR_PYTHON
            copy_block(text, at, out, to)
            to += block + place - at
            out[to] = _UNESCAPED[escaped]
            at, to, backslashes = block + place + 2, to + 1, backslashes & ~(3 << place)
        copy_block(text, at, out, to)
        rest = max(block_end - at, 0)
        at, to = at + rest, to + rest
    return to
