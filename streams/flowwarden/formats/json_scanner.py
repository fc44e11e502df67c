"""Copies the wanted values out of JSON objects whose keys are all known, and checks every other byte.

What it takes, msgspec takes too. It declines a few valid things that are rare or costly to check, such as a repeated
object, a surrogate or a number of 32 digits, and leaves those messages to msgspec.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowwarden.bytewise import (
    BLOCK,
    Bytes,
    byte_at,
    bytes_between,
    bytes_equal,
    copy,
    first_bytes,
    is_same,
    loop,
    lowest_bit,
    same_length,
    word_at,
)
from flowwarden.formats.cells import DECIMAL, JSON, TEXT, Cells, cell_at
from flowwarden.formats.numbers import EXPONENT, LOWER_CASE, MINUS, NINE, PLUS, POINT, ZERO, Positions
from flowwarden.formats.packed import message_at

# A member of an object. The first of a table of them stands for the message itself.
#
# An exporter repeats nearly all the text between two wanted values: the keys, and values that never change. So each
# member has a gap, which is the text that last followed its value, up to the next value that has to be looked at.
# Where the gap is found again, one comparison takes the place of all its grammar.
# fmt: off
MEMBER: np.dtype[Any] = np.dtype((np.record, [(name, np.int64) for name in (
    "key_at", "key_size",  # where its key is, as JSON with the quotes
    "parent",
    "column",  # where its value goes, or one of the three below
    "is_required",
    "bit",  # of an OBJECT, in a set of them
    "seen_in",  # the last message that had it, counted from 1
    "ends_gap",  # its value is wanted or required, or has been seen to change
    "gap_at", "gap_size",  # in an earlier message of the same batch
    "follower",  # the member whose value comes after the gap, or 0 at the end of a message
    "gap_opens",  # the objects that begin in the gap
)]))
# fmt: on
ANYTHING, NO_OBJECT, OBJECT = -1, -2, -3
Members = NDArray[np.record]

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE = b'"\\,: '
_SPACES = sum(1 << byte for byte in b" \t\n\r")
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_IS_ESCAPE = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_A, _D, _F, _U, _EIGHT = b"adfu8"
_MAX_DEPTH = 60  # of containers in a value: each takes a bit of one word
_DECLINED = 2**62  # as a position, it is past the end of any message


@loop
def scan_objects(
    text: Bytes,
    starts: Positions,
    ends: Positions,
    members: Members,
    keys: Bytes,
    heap: Bytes,
    cells: Cells,
    taken: Positions,
) -> tuple[int, int]:
    """Each message that is `taken` gives a row of `cells`. The results are the rows, and the bytes of `heap` used."""
    rows = used = required = 0
    for member in members:
        member.seen_in, member.ends_gap, member.gap_size = 0, member.column >= 0 or member.is_required, 0
        required += member.is_required
    for message in range(len(starts)):
        at, end = message_at(text, starts, ends, message)
        number, found, opened, lacking, after = message + 1, 0, 0, required, used
        while True:
            before = members[found]
            start = at + before.gap_size
            is_repeated = at < start <= end and is_same(text, at, text, before.gap_at, before.gap_size)
            if not (is_repeated and (start < end) == (before.follower > 0)):
                start = _read_gap(text, at, end, members, keys, found)
            found = before.follower
            if start >= end or opened & before.gap_opens:
                at = _DECLINED if found or opened & before.gap_opens else start
                break
            member, opened = members[found], opened | before.gap_opens
            member.seen_in, lacking = number, lacking - member.is_required * (member.seen_in != number)
            at, kind = _value(text, start, end, member.column == ANYTHING)
            if at >= end:
                at = _DECLINED
                break
            if member.column >= 0:  # of a repeated key, the last value counts
                quote = kind == TEXT and byte_at(text, start) == _QUOTE
                size = at - start - 2 * quote
                copy(text, start + quote, size, heap, after)
                cells[member.column, rows], after = cell_at(after, size, kind) if kind else 0, after + size
        if at == end and not lacking:
            taken[rows], rows, used = message, rows + 1, after
        else:
            for column in range(len(cells)):
                cells[column, rows] = 0
    return rows, used


def _read_gap(text: Bytes, start: int, end: int, members: Members, keys: Bytes, previous: int) -> int:
    """Checks the text after a member's value, and keeps it as that member's gap. The result is where it ends."""
    before, differs_at = members[previous], _DECLINED
    if before.gap_size:
        differs_at = start + same_length(text, start, text, before.gap_at, min(before.gap_size, end - start))
    at, found, opens = start, previous, 0
    while at < end:
        found, at, opens = _next_value(text, at, end, members, keys, found, opens)
        if at >= end or members[found].ends_gap:
            break
        value_end = _value(text, at, end, members[found].column == ANYTHING)[0]
        if value_end >= differs_at:
            members[found].ends_gap = True
            break
        at = value_end if value_end < end else _DECLINED
    if not (start < at < end if found else start < at == end):
        return _DECLINED
    before.gap_at, before.gap_size, before.follower, before.gap_opens = start, at - start, found, opens
    return at


def _next_value(
    text: Bytes, start: int, end: int, members: Members, keys: Bytes, previous: int, opens: int
) -> tuple[int, int, int]:
    """From the start, or the end of a value, to the next member that is no `OBJECT`, and where its value starts.

    Member 0 says that there is none. The position is then `end` if the message is sound. The last result is `opens`
    with the objects that began on the way.
    """
    at, parent, found = _after_spaces(text, start, end), members[previous].parent, previous
    is_opening = not previous
    while at < end:
        if is_opening:
            if byte_at(text, at) != _OPEN_OBJECT:
                break
            at, parent = _after_spaces(text, at + 1, end), found
        while at < end and byte_at(text, at) == _CLOSE_OBJECT:
            at = _after_spaces(text, at + 1, end)
            if not parent:
                return 0, at if at == end else _DECLINED, opens
            parent, is_opening = members[parent].parent, False
        if not is_opening:
            if at >= end or byte_at(text, at) != _COMMA:
                break
            at = _after_spaces(text, at + 1, end)
        found = _member_at(text, at, end, members, keys, parent, found)
        member = members[found]
        if not found or opens & member.bit:
            break
        at = _after_colon(text, at + member.key_size, end)
        if member.column != OBJECT:
            return found, at, opens
        opens, is_opening = opens | member.bit, True
    return 0, _DECLINED, opens


def _member_at(text: Bytes, at: int, end: int, members: Members, keys: Bytes, parent: int, previous: int) -> int:
    """The member of `parent` whose key stands there, or 0. They tend to come in order."""
    found = previous
    for _ in range(1, len(members)):
        found = found + 1 if found + 1 < len(members) else 1
        member, size = members[found], members[found].key_size
        if member.parent == parent and at + size < end and is_same(text, at, keys, member.key_at, size):
            return found
    return 0


def _value(text: Bytes, at: int, end: int, may_be_object: bool) -> tuple[int, int]:
    """Where it ends, which may be past `end`, and its kind of cell."""
    first = byte_at(text, at)
    if first == _OPEN_ARRAY:
        return at + 2 if byte_at(text, at + 1) == _CLOSE_ARRAY else _after_container(text, at, end), JSON
    if first == _OPEN_OBJECT:
        if byte_at(text, at + 1) == _CLOSE_OBJECT:
            return at + 2, 0  # it holds no paths, and is read as null is
        return _after_container(text, at, end) if may_be_object else _DECLINED, JSON
    return _scalar(text, at, end)


def _after_spaces(text: Bytes, at: int, end: int) -> int:
    while byte_at(text, at) <= _SPACE and _SPACES >> byte_at(text, at) & 1 and at < end:
        at += 1
    return at


def _after_colon(text: Bytes, at: int, end: int) -> int:
    at = _after_spaces(text, at, end)
    return _after_spaces(text, at + 1, end) if byte_at(text, at) == _COLON else _DECLINED


def _scalar(text: Bytes, at: int, end: int) -> tuple[int, int]:
    first = byte_at(text, at)
    if first == _QUOTE:
        return _string(text, at + 1, end)
    if first == MINUS and byte_at(text, at + 1) == ZERO:
        at, kind = _number(text, at + 1, end)
        return at, JSON if kind == TEXT else kind  # -0 is 0
    if first <= NINE:
        return _number(text, at + (first == MINUS), end)
    word = word_at(text, at)
    if first_bytes(word, 4) == _NULL:
        return at + 4, 0
    return at + 4 if first_bytes(word, 4) == _TRUE else at + 5 if first_bytes(word, 5) == _FALSE else _DECLINED, JSON


def _string(text: Bytes, at: int, end: int) -> tuple[int, int]:
    kind = TEXT
    while at < end:
        stops = (
            ~bytes_between(text, at, _SPACE, 127) | bytes_equal(text, at, _QUOTE) | bytes_equal(text, at, _BACKSLASH)
        )
        place = lowest_bit(stops)
        while place < BLOCK:
            byte = byte_at(text, at + place)
            if byte == _QUOTE:
                return at + place + 1, kind
            if byte == _BACKSLASH and _is_escape(text, at + place + 1):
                stops &= ~(3 << place)
            elif byte > 127:
                stops &= stops - 1
            else:
                return _DECLINED, kind
            place, kind = lowest_bit(stops), JSON
        at += place  # one past the block if an escape reaches into the next
    return _DECLINED, kind


def _is_escape(text: Bytes, at: int) -> bool:
    return bool(_IS_ESCAPE[byte_at(text, at)]) or (byte_at(text, at) == _U and _is_character_code(text, at + 1))


def _is_character_code(text: Bytes, at: int) -> bool:
    """Four hex digits that are no surrogate."""
    for place in range(at, at + 4):
        if not (ZERO <= byte_at(text, place) <= NINE or _A <= byte_at(text, place) | LOWER_CASE <= _F):
            return False
    return byte_at(text, at) | LOWER_CASE != _D or byte_at(text, at + 1) < _EIGHT


def _number(text: Bytes, at: int, end: int) -> tuple[int, int]:
    # Many values are always zero. The processor foresees this branch, and goes on without waiting for a count.
    at, kind = at + 1 if byte_at(text, at) == ZERO else _after_digits(text, at, BLOCK - 1), TEXT
    if at < end and byte_at(text, at) == POINT:
        at, kind = _after_digits(text, at + 1, BLOCK - 1), DECIMAL
    if at < end and byte_at(text, at) | LOWER_CASE == EXPONENT:
        sign = byte_at(text, at + 1)
        at, kind = _after_digits(text, at + 1 + (sign == MINUS or sign == PLUS), 2), DECIMAL
    return at, kind


def _after_digits(text: Bytes, at: int, most: int) -> int:
    digits = lowest_bit(~bytes_between(text, at, ZERO, NINE))
    return at + digits if 0 < digits <= most else _DECLINED


def _after_container(text: Bytes, at: int, end: int) -> int:
    """`stack` has a bit for each container that is open, set for an object, under a leading 1."""
    stack = 1
    while at < end:
        first = byte_at(text, at)
        is_first = first == _OPEN_OBJECT or first == _OPEN_ARRAY
        if is_first:
            stack, at = stack << 1 | (first == _OPEN_OBJECT), at + 1
        else:
            at = _scalar(text, at, end)[0]
        if at >= end or stack >> _MAX_DEPTH:
            break
        at = _after_spaces(text, at, end)
        while at < end and byte_at(text, at) == (_CLOSE_OBJECT if stack & 1 else _CLOSE_ARRAY):
            stack >>= 1
            if stack == 1:
                return at + 1
            at, is_first = _after_spaces(text, at + 1, end), False
        if not is_first:
            if byte_at(text, at) != _COMMA:
                break
            at = _after_spaces(text, at + 1, end)
        if stack & 1:
            at = _string(text, at + 1, end)[0] if byte_at(text, at) == _QUOTE else _DECLINED
            at = _after_colon(text, at, end) if at < end else _DECLINED
    return _DECLINED
