"""Lines of key=value pairs as JSON objects, whose values are all strings."""

import numpy as np

from flowwarden.bytewise import BLOCK, Bytes, byte_at, bytes_equal, copy, copy_block, first_bits, loop, put_word
from flowwarden.formats.cells import SLACK
from flowwarden.formats.numbers import Positions, digits_at
from flowwarden.formats.packed import Packed, message_at

_QUOTE, _BACKSLASH, _EQUALS, _TAB, _T, _U, _I = b'"\\=\ttui'
_OPEN, _CLOSE, _BETWEEN, _AFTER = (int.from_bytes(it, "little") for it in (b"{", b"}", b'":"', b'",'))
_IS_IN_KEY = np.array([byte > 127 or chr(byte).isalnum() or chr(byte) in "_." for byte in range(256)])
_ENDS_VALUE = np.isin(np.arange(256), list(b' \t,"'))
_MAX_GROWTH = 4  # the two bytes `a=` become seven


def as_json(lines: Packed) -> Packed:
    """The lines may have no control character but tabs. What stands between pairs is passed over."""
    room = int((lines.ends - lines.starts).sum()) * _MAX_GROWTH + 2 * lines.size + SLACK
    out, edges = np.empty(room, np.uint8), np.zeros(lines.size + 1, np.int64)
    _write_objects(*lines.arrays(), out, edges)
    return Packed(out[: edges[-1] + SLACK].tobytes(), edges[:-1], edges[1:])


@loop
def _write_objects(text: Bytes, starts: Positions, ends: Positions, out: Bytes, edges: Positions) -> None:
    for line in range(len(starts)):
        at, end = message_at(text, starts, ends, line)
        put_word(out, edges[line], _OPEN)
        to = edges[line] + 1
        while at < end:
            key = at
            while at < end and _IS_IN_KEY[byte_at(text, at)]:
                at += 1
            if key < at < end and byte_at(text, at) == _EQUALS:
                put_word(out, to, _QUOTE)
                copy(text, key, at - key, out, to + 1)
                to += 1 + at - key
                put_word(out, to, _BETWEEN)
                first, last, at = _value(text, at + 1, end)
                to = _write_escaped(text, first, last, out, to + 3)
                put_word(out, to, _AFTER)
                to += 2
            else:
                at += 1
        to -= to > edges[line] + 1  # the last comma
        put_word(out, to, _CLOSE)
        edges[line + 1] = to + 1


def _value(text: Bytes, start: int, end: int) -> tuple[int, int, int]:
    """Where its text begins and ends, and where the line goes on. A quote that is not closed gives no text."""
    at = start
    if at < end and byte_at(text, at) == _QUOTE:
        at += 1
        while at < end and byte_at(text, at) != _QUOTE:
            at += 1 + (byte_at(text, at) == _BACKSLASH)
        return (start + 1, at, at + 1) if at < end else (start, start, start)
    while at < end and not _ENDS_VALUE[byte_at(text, at)]:
        at += 1
    # InfluxDB's line protocol puts a letter after a whole number.
    suffix = byte_at(text, at - 1)
    is_whole = (suffix == _U or suffix == _I) and 0 < digits_at(text, start, min(at, start + 31)) == at - start - 1
    return start, at - is_whole, at


def _write_escaped(text: Bytes, start: int, end: int, out: Bytes, to: int) -> int:
    to_escape = bytes_equal(text, start, _QUOTE) | bytes_equal(text, start, _BACKSLASH) | bytes_equal(text, start, _TAB)
    if end - start <= BLOCK and not first_bits(to_escape, end - start):
        copy_block(text, start, out, to)
        return to + end - start
    for at in range(start, end):
        byte = byte_at(text, at)
        if byte == _QUOTE or byte == _BACKSLASH or byte == _TAB:
            put_word(out, to, _BACKSLASH | (_T if byte == _TAB else byte) << 8)
            to += 2
        else:
            put_word(out, to, byte)
            to += 1
    return to
