"""Copies the wanted cells out of delimited rows."""

from typing import NamedTuple

from flowwarden.bytewise import (
    BLOCK,
    Bytes,
    bit_count,
    byte_at,
    bytes_between,
    bytes_equal,
    copy,
    first_bits,
    loop,
    lowest_bit,
    put_word,
)
from flowwarden.formats.cells import RAW, TEXT, Cells, cell_at
from flowwarden.formats.numbers import MINUS, Positions
from flowwarden.formats.packed import message_at

_QUOTE, _SPACE = b'" '


class RowRules(NamedTuple):
    separator: int  # several spaces count as one
    width: int
    most_cells: int  # or 0, if rows have no further cells
    must_close_quotes: bool


@loop
def scan_rows(
    text: Bytes,
    starts: Positions,
    ends: Positions,
    rules: RowRules,
    wanted: Positions,
    heap: Bytes,
    cells: Cells,
    taken: Positions,
) -> tuple[int, int, int]:
    """Each line that is `taken` gives a row of `cells`. `wanted` is their places in a line, in order, and then -1.

    It returns the rows, the bytes of `heap` used, and the lines with an odd number of quotes, which are text there.
    """
    rows = used = unclosed = 0
    for line in range(len(starts)):
        at, end = message_at(text, starts, ends, line)
        quotes, is_ascii = _survey(text, at, end)
        unclosed += quotes & 1
        if rules.must_close_quotes and quotes & 1:
            continue
        after = _split(text, at, end, rules, wanted, quotes > 0 and not quotes & 1, is_ascii, heap, used, cells, rows)
        if after >= 0:
            taken[rows], rows, used = line, rows + 1, after
    return rows, used, unclosed


def _survey(text: Bytes, start: int, end: int) -> tuple[int, bool]:
    quotes = beyond_ascii = 0
    for at in range(start, end, BLOCK):
        inside = first_bits(-1, end - at)
        quotes += bit_count(bytes_equal(text, at, _QUOTE) & inside)
        beyond_ascii |= bytes_between(text, at, 128, 255) & inside
    return quotes, beyond_ascii == 0


def _split(
    text: Bytes,
    start: int,
    end: int,
    rules: RowRules,
    wanted: Positions,
    is_quoted: bool,
    is_ascii: bool,
    heap: Bytes,
    used: int,
    cells: Cells,
    row: int,
) -> int:
    """How much of the heap is used after this line, or -1 if it is no row. Its end counts as a separator."""
    count = column = in_quotes = filled = 0
    cell_start, next_wanted = start, int(wanted[0])
    for at in range(start, end + 1, BLOCK):
        inside = first_bits(-1, end - at)
        marks, quotes = bytes_equal(text, at, rules.separator) & inside, 0
        if is_quoted:
            quotes = bytes_equal(text, at, _QUOTE) & inside
            in_quotes = _running_parity(quotes) ^ -(in_quotes >> BLOCK - 1 & 1)
            marks &= ~in_quotes
        filled |= inside & ~marks & ~quotes
        if end - at < BLOCK:
            marks |= 1 << end - at
        elif not count <= next_wanted <= count + bit_count(marks) and rules.separator != _SPACE:
            count += bit_count(marks)  # neither a wanted cell nor the one before it ends here
            continue
        while marks:
            cell_end, marks = at + lowest_bit(marks), marks & (marks - 1)
            if cell_end > cell_start or rules.separator != _SPACE:
                if count == next_wanted:
                    cells[column, row], used = _copied(text, cell_start, cell_end, is_quoted, is_ascii, heap, used)
                    column, next_wanted = column + 1, int(wanted[column + 1])
                count += 1
            cell_start = cell_end + 1
    if count > rules.width and not rules.most_cells:
        count -= count == rules.width + 1 and _ends_with_separator(text, end, rules.separator, is_quoted)
    return used if filled and rules.width <= count <= max(rules.width, rules.most_cells) else -1


def _running_parity(bits: int) -> int:
    """A bit is set if an odd number of those up to it were."""
    for shift in (1, 2, 4, 8, 16):
        bits ^= bits << shift
    return bits


def _ends_with_separator(text: Bytes, end: int, separator: int, is_quoted: bool) -> bool:
    """An empty cell in quotes may follow it."""
    if is_quoted and byte_at(text, end - 1) == _QUOTE and byte_at(text, end - 2) == _QUOTE:
        end -= 2
    return separator != _SPACE and byte_at(text, end - 1) == separator


def _copied(text: Bytes, at: int, end: int, is_quoted: bool, is_ascii: bool, heap: Bytes, used: int) -> tuple[int, int]:
    """The cell, and how much of the heap is used after it. An empty one and a dash are no value."""
    size, kind = end - at, TEXT
    if is_ascii and not is_quoted:
        copy(text, at, size, heap, used)
    else:
        size, kind = _unquoted(text, at, end, is_quoted, heap, used)
    is_value = size > (byte_at(heap, used) == MINUS)
    return cell_at(used, size, kind) * is_value, used + size


def _unquoted(text: Bytes, start: int, end: int, is_quoted: bool, heap: Bytes, used: int) -> tuple[int, int]:
    """Copies a cell a byte at a time. The results are its size and kind."""
    size, quotes, kind = 0, 0, TEXT
    for at in range(start, end):
        byte = byte_at(text, at)
        put_word(heap, used + size, byte)
        kind = RAW if byte > 127 else kind
        if is_quoted and byte == _QUOTE:
            quotes += 1
            size += quotes > 1 and quotes & 1 == 1 and byte_at(text, at - 1) == _QUOTE  # doubled, it is text
        else:
            size += 1
    return size, kind
