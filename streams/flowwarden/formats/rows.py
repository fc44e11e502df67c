"""Delimited text: finding a table's header, and splitting blocks of its rows into columns."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flowwarden.errors import UserError
from flowwarden.formats.builder import Records
from flowwarden.formats.catalogue import Catalogue, FormatMatch
from flowwarden.formats.cells import Column, cell_table
from flowwarden.formats.log_lines import CLOUDWATCH_TIME
from flowwarden.formats.numbers import Mask, Positions
from flowwarden.formats.packed import Packed
from flowwarden.formats.row_scanner import RowRules, scan_rows

SEPARATORS = "\t,;| "
_COMMENT = ord("#")
_JSON_KEY = re.compile(rb'" ?:')
# A comment, or a row of totals. A spreadsheet's #N/A or #DIV/0! is a value.
is_remark = re.compile(rb'#(?!N/A|[A-Z/0]+[!?])|"?(?i:(grand |sub)?totals?):?"?[\s,;|]').match
_MAY_BE_TOTAL = np.isin(np.arange(256), list(b'"TOGRSUtogrsu'))
_MAX_HEADER_BYTES = 65536
_MAX_CELL_LINES = 20


class Header(NamedTuple):
    names: tuple[str, ...]
    separator: str
    spaced_labels: bool = False  # IoT-23 puts three spaces, not a tab, before each label column
    cells: range | None = None  # how many a row may have, if there can be more than names


def _with_rows_joined(block: bytes, separator: str) -> bytes:
    """A row with line breaks in a quoted cell goes on one line. Empty lines follow it, so that none is renumbered."""

    def joined(row: re.Match[bytes]) -> bytes:
        return row[0].replace(b"\n", b" ") + b"\n" * row[0].count(b"\n")

    mark, quoted = re.escape(separator.encode()), rb'(?:[^"\n]++|"")*+'
    cell = rb'(?:"%b(?:\n%b){0,%d}"|[^"\n%b]*+)' % (quoted, quoted, _MAX_CELL_LINES, mark)
    return re.sub(rb"(?m)^%b(?:%b%b)*+$" % (cell, mark, cell), joined, block)


def cells_of(text: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([text.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def headers_in(line: bytes) -> Iterator[Header]:
    """Each way to read a line as a header, the one with the most columns first; spaces are the last resort."""
    text = line[:_MAX_HEADER_BYTES].decode(errors="replace").rstrip("\r\n")
    if is_zeek := text.startswith("#fields"):
        text = re.sub(" {3}", "\t", text[8:])
    present = [separator for separator in SEPARATORS if separator in text] or [","]
    for separator in sorted(present, key=lambda separator: (separator == " ", -text.count(separator))):
        names = [name.strip() for name in cells_of(text, separator)]
        if names and not names[-1]:
            names.pop()
        seen: dict[str, int] = {}
        for at, name in enumerate(names):
            seen[name] = seen.get(name, -1) + 1
            names[at] = f"{name}.{seen[name]}" if seen[name] else name
        yield Header(tuple(names), separator, spaced_labels=is_zeek and b"   " in line)


class Layout:
    """Rows of a known format under one header. With a `pattern`, it reads the messages that are one such row.

    `takes_digits` says that the pattern fits any row that starts with a digit, so that most need not be tried on it.
    """

    def __init__(self, header: Header, match: FormatMatch, pattern: bytes = b"", takes_digits: bool = False) -> None:
        self.header, self.match, self._takes_digits = header, match, takes_digits
        self.pattern, self._starts_row = pattern, re.compile(pattern).match
        places = sorted(set(match.positions.values()))
        self._wanted = np.array([*places, -1], np.int64)
        self._columns = {key: places.index(place) for key, place in match.positions.items()}

    def is_row(self, line: bytes) -> bool:
        cells = self.header.cells
        if not self._starts_row(line) or (cells and line.count(self.header.separator.encode()) + 1 not in cells):
            return False
        return bool(Packed.of([line]).single_lines()[1][0])

    def read(self, pieces: Packed) -> tuple[Records, Positions]:
        lines, is_single = pieces.single_lines()
        fits = is_single & (lines.first_bytes() - ord("0") <= 9) & self._takes_digits
        unsure = lines.take(rest := np.flatnonzero(is_single & ~fits))
        fits[rest] = unsure.matching(self._starts_row)
        records, rows = self.read_rows(lines.take(positions := np.flatnonzero(fits)))
        return records, positions[rows]

    def read_rows(self, rows: Packed) -> tuple[Records, Positions]:
        """Each row stands alone: an open quote ends with its row."""
        records, positions, _ = self._scan(self._tabbed(rows), must_close_quotes=True)
        return records, positions

    def split(self, lines: Packed) -> tuple[Records, Positions, Packed]:
        """The rows, the line on which each starts, and the lines as they were read.

        Remarks, and lines with the wrong number of cells, are no rows.
        """
        records, positions, unclosed = self._scan(lines := self._tabbed(lines))
        if unclosed:
            lines = Packed.of(_with_rows_joined(b"\n".join(lines.messages()), self.header.separator).split(b"\n"))
            records, positions, _ = self._scan(lines)
        return records, positions, lines

    def _tabbed(self, lines: Packed) -> Packed:
        return Packed.of([it.replace(b"   ", b"\t") for it in lines.messages()]) if self.header.spaced_labels else lines

    def _scan(self, lines: Packed, must_close_quotes: bool = False) -> tuple[Records, Positions, int]:
        header, (text, starts, ends) = self.header, lines.arrays()
        first, second = text.take(starts), text.take(starts + 1)
        for at in np.flatnonzero((first == _COMMENT) | _MAY_BE_TOTAL.take(first) & _MAY_BE_TOTAL.take(second)).tolist():
            if is_remark(lines.message(at) + b"\n"):
                ends[at] = starts[at]
        most_cells = header.cells[-1] if header.cells else 0
        rules = RowRules(ord(header.separator), len(header.names), most_cells, must_close_quotes)
        heap, cells, taken = lines.heap(), cell_table(len(self._wanted) - 1, lines.size), np.empty(lines.size, np.int64)
        rows, heap.used, unclosed = scan_rows(text, starts, ends, rules, self._wanted, heap.bytes, cells, taken)
        columns = {key: Column(heap, cells[at, :rows]) for key, at in self._columns.items()}
        return Records(self.match.format, columns, rows, header.separator), taken[:rows], unclosed


class Layouts:
    def __init__(self, catalogue: Catalogue, stated_header: str | None) -> None:
        self._catalogue = catalogue
        self._layout = lru_cache(64)(self._find)
        self._under = lru_cache(256)(self._read_header)
        self._others = [re.compile(format.other_lines) for format in catalogue.formats if format.other_lines]
        self.bare = [
            Layout(header._replace(cells=range(row.fewest_cells, row.most_cells + 1)), match, row.pattern)
            for format in catalogue.formats
            for row in format.bare_rows
            for header in [next(headers_in(row.header.encode()))]
            for match in [
                FormatMatch(format, {key: header.names.index(key) for key in format.keys if key in header.names})
            ]
        ]
        self.stated = self._stated(stated_header.encode()) if stated_header else None
        if self.stated:
            self.bare = [self.stated]
        self._may_be_row = re.compile(b"|".join(b"(?:%b)" % layout.pattern for layout in self.bare)).match

    def under(self, line: bytes) -> Layout | None:
        """The layout that this line is the header of."""
        could_be = len(line) < _MAX_HEADER_BYTES and re.search(rb"[A-Za-z]{2}", line) and not _JSON_KEY.search(line)
        return self._under(line) if could_be else None

    def of_row(self, line: bytes) -> Layout | None:
        return next((it for it in self.bare if it.is_row(line)), None) if self._may_be_row(line) else None

    def are_rows(self, lines: Packed) -> Mask:
        found = lines.matching(self._may_be_row)
        found[found] = [self.of_row(line) is not None for line in lines.take(np.flatnonzero(found)).messages()]
        return found

    def is_other(self, line: bytes) -> bool:
        return any(pattern.match(line) for pattern in self._others)

    def _read_header(self, line: bytes) -> Layout | None:
        return next(filter(None, map(self._layout, headers_in(line))), None)

    def _find(self, header: Header) -> Layout | None:
        match = self._catalogue.match(header.names)
        if match and all(header.names[at].isdigit() for at in match.positions.values()):
            return None  # nProbe's element numbers are keys in JSON; in a table, they are some row's values
        return Layout(header, match) if match else None

    def _stated(self, line: bytes) -> Layout:
        if not (layout := self.under(line)):
            raise UserError(
                f"the header setting fits no format: {self._catalogue.explain(next(headers_in(line)).names)}"
            )
        first, separator = (re.escape(text).encode() for text in (layout.header.names[0], layout.header.separator))
        # Neither JSON, a comment, a byte order mark nor the header itself.
        pattern = rb'(?![{\[#\xef]|\s*"?%b"?%b)[^%b]*+%b' % (first, *[separator] * 3)
        if layout.match.format.name == "aws-vpc":
            return Layout(layout.header, layout.match, rb"(?!%b)%b" % (CLOUDWATCH_TIME, pattern))
        takes_digits = len(layout.header.names) > 1 and not first[:1].isdigit()
        return Layout(layout.header, layout.match, pattern, takes_digits)
