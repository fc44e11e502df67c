"""A batch of one format's records on its way to a flow table: reads each field, and notes what is wrong."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from flowwarden.formats import addresses
from flowwarden.formats.cells import Cells, Column, Heap
from flowwarden.formats.declaration import Format
from flowwarden.formats.flow_record import FLOW, MARKS, NUMBERS
from flowwarden.formats.numbers import UNKNOWN, Floats, Mask, Vocabulary, read_numbers
from flowwarden.formats.texts import read_texts
from flowwarden.formats.times import Clock, read_times
from flowwarden.settings.formats import FormatSettings

MAX_COUNT = 2**53  # floats hold whole numbers exactly up to here
_ADVICE = {
    r"a time: \s*(0?[1-9]|1[0-2])[-/ ](0?[1-9]|1[0-2])[-/ ]\d": "day and month could be swapped; set date_order",
    r"a time: \s*[\d.,]+([eE]\+?\d+)?\s*$": "a spreadsheet made it a day number or rounded it; export the data again",
    r"a plain whole number from 0 to 65535: \s*[a-z]": "export numbers, not names of services (Argus: ra -n)",
}


class Records(NamedTuple):
    """Records of one format, as a column for each of the format's keys that they have. The columns share a heap."""

    format: Format
    columns: Mapping[str, Column]
    size: int
    separator: str = ""  # if they were rows of text

    @property
    def heap(self) -> Heap:
        return next(iter(self.columns.values())).heap


def records_of(
    format: Format, keys: Sequence[str], heap: Heap, cells: Cells, size: int, separator: str = ""
) -> Records:
    """From the first `size` rows of a `cell_table`."""
    return Records(format, dict(zip(keys, map(partial(Column, heap), cells[:, :size]), strict=True)), size, separator)


class FlowBuilder:
    """`builder[field]` is a field's numbers so far, and `builder.texts` holds the fields that are text.

    The fields that all formats share are kept in `flows`, a record for each, where compiled loops work on them.
    """

    def __init__(self, records: Records, settings: FormatSettings) -> None:
        self.format, self.size, self.settings = records.format, records.size, settings
        self._separator = records.separator
        self.columns = {key: it for key, it in records.columns.items() if it.cells[0] or np.count_nonzero(it.cells)}
        self.matrix = np.empty((self.size, len(NUMBERS) + 1))
        self.matrix.fill(UNKNOWN)
        self.flows = np.ndarray(self.size, FLOW, self.matrix)
        self._marks = self.flows["marks"]
        self._marks.fill(0)
        self.seen_marks = 0  # those that some record may have
        self.numbers: dict[str, Floats] = {}  # the fields that were read or set
        self.texts: dict[str, Column] = {}
        self.halves: dict[str, Cells] = {}  # the addresses among them, as numbers
        self.errors: dict[int, str] = {}
        self.skips: list[tuple[str, Mask]] = []
        self.notes: dict[str, Mask] = {}  # what the user should know of flows that are read all the same
        self.no_rows = np.zeros(self.size, bool)

    def __getitem__(self, field: str) -> Floats:
        if field in NUMBERS:
            return self.matrix[:, NUMBERS[field]]
        return self.numbers[field] if field in self.numbers else np.full(self.size, UNKNOWN)

    def __setitem__(self, field: str, values: Floats) -> None:
        if field in NUMBERS:
            self.matrix[:, NUMBERS[field]] = values
        self.numbers[field] = self[field] if field in NUMBERS else values

    def lacks(self, field: str) -> bool:
        """Whether it is unknown for any record."""
        return bool(np.count_nonzero(np.isnan(self[field])))

    def fill(self, field: str, values: Floats) -> None:
        """Use `values` where the field is unknown."""
        self[field] = np.where(np.isnan(known := self[field]), values, known)

    def clear(self, rows: Mask, *fields: str) -> None:
        for field in fields if self.has(rows) else ():
            self[field] = np.where(rows, UNKNOWN, self[field])

    def has(self, rows: Mask) -> bool:
        return rows is not self.no_rows and bool(np.count_nonzero(rows))

    def skip(self, reason: str, rows: Mask) -> None:
        if self.has(rows):
            self.skips.append((reason, rows))

    def note(self, text: str, rows: Mask) -> None:
        if self.has(rows):
            self.notes[text] = rows

    def may_have(self, mark: str) -> bool:
        return bool(self.seen_marks & MARKS[mark])

    def marked(self, mark: str) -> Mask:
        return self._marks & MARKS[mark] != 0 if self.seen_marks & MARKS[mark] else self.no_rows

    def mark(self, mark: str, rows: Mask) -> None:
        if self.has(rows):
            self._marks |= rows * MARKS[mark]
            self.seen_marks |= MARKS[mark]

    def unmark(self, mark: str) -> None:
        self._marks &= ~MARKS[mark]

    def sources(self, field: str) -> Iterator[tuple[str, Column]]:
        return ((key, self.columns[key]) for key in self.format.fields.get(field, ()) if key in self.columns)

    def read_marks(self) -> None:
        for key, patterns in self.format.patterns.items():
            if key in self.columns:
                words, places = self.columns[key].words()
                meaning = _marks_of(patterns).meaning
                marks = [int(it) if word and (it := meaning(word.strip())) < np.inf else 0 for word in words]
                if any(marks):
                    self._marks |= np.array(marks).take(places)
                    self.seen_marks |= int(np.bitwise_or.reduce(marks))

    def read(self, field: str, parse: Callable[[Column], Floats], expected: str, vital: Mask | bool) -> Floats:
        """An unreadable value costs the rows where it is `vital`. Elsewhere it is unknown, and noted if `expected`."""
        for key, column in () if field in self.numbers else self.sources(field):
            if (is_alternative := field in self.numbers) and not self.lacks(field):
                break
            values = parse(column)
            if np.count_nonzero(unreadable := np.isinf(values)):
                values[unreadable] = UNKNOWN
                unreadable &= np.isnan(self[field])
                self._add_errors(key, column, unreadable & vital, expected)
                if expected and vital is False:
                    self.note(f"{key} is not always {expected}, and is unknown where it is not", unreadable)
            if is_alternative:
                self.fill(field, values)
            else:
                self[field] = values
        return self[field]

    def read_number(self, field: str, whole: bool = False, vital: bool = False) -> Floats:
        parse = partial(read_numbers, is_whole=whole, decimal_comma=self._separator == ";")
        return self.read(field, parse, "a plain number" if vital else "", vital)

    def read_count(self, field: str, highest: int = MAX_COUNT, vital: Mask | bool = True) -> Floats:
        parse = partial(read_numbers, is_whole=True, decimal_comma=self._separator == ";", highest=highest)
        return self.read(field, parse, f"a plain whole number from 0 to {highest}", vital)

    def read_time(self, field: str, vital: Mask | bool = False) -> Floats:
        settings = self.settings
        clock = Clock(self.format.time_unit, settings.timezone, settings.date_order or self.format.date_order)
        return self.read(field, partial(read_times, clock=clock), "a time", vital)

    def read_text(self, field: str) -> Column | None:
        for _, column in self.sources(field):
            text = read_texts(column, is_padded=bool(self._separator), is_name=True)
            self.texts[field] = self.texts[field].or_else(text) if field in self.texts else text
        return self.texts.get(field)

    def read_address(self, field: str) -> None:
        """Where there is a key for each address family, the unused one holds 0.0.0.0 or `::`."""
        known = None
        for key, column in self.sources(field):
            text, kinds, halves, seen = addresses.read_addresses(column)
            if known is not None:
                unused = (known == addresses.ZERO_IPV4) | (known == addresses.ZERO_IPV6)
                taken = ((known == addresses.NONE) | (unused & (kinds != addresses.ZERO_IPV6))) & (kinds > 0)
                text, kinds = Column(text.heap, np.where(taken, text.cells, self.texts[field].cells)), kinds * taken
                halves = np.where(taken, halves, self.halves[field])
            if seen & (1 << addresses.NO_ADDRESS):
                self._add_errors(key, column, kinds == addresses.NO_ADDRESS, "an IP address")
            if seen & (1 << addresses.IPV6 | 1 << addresses.ZERO_IPV6):
                self.mark("ipv6", (kinds == addresses.IPV6) | (kinds == addresses.ZERO_IPV6))
            self.texts[field], self.halves[field] = text, halves
            known = kinds if known is None else np.where(kinds, kinds, known)

    def exchange_addresses(self, rows: Mask) -> None:
        if {"src_ip", "dst_ip"} <= self.halves.keys():
            texts, halves = self.texts.copy(), self.halves.copy()
            for one, other in (("src_ip", "dst_ip"), ("dst_ip", "src_ip")):
                self.texts[one] = texts[one]._replace(cells=np.where(rows, texts[other].cells, texts[one].cells))
                self.halves[one] = np.where(rows, halves[other], halves[one])

    def _add_errors(self, key: str, column: Column, rows: Mask, expected: str) -> None:
        if len(at := np.flatnonzero(rows)):
            words, places = column.take(at).words()
            for row, value in zip(at.tolist(), map(words.__getitem__, places.tolist()), strict=True):
                advice = "".join(f"; {it}" for case, it in _ADVICE.items() if re.match(case, f"{expected}: {value}"))
                self.errors.setdefault(row, f"{key} is {str(value)[:60]!r}, which is not {expected}{advice}")


@cache
def _marks_of(patterns: tuple[tuple[str, str], ...]) -> Vocabulary:
    matchers = [(MARKS[mark], re.compile(pattern, re.IGNORECASE).fullmatch) for mark, pattern in patterns]

    def marks(word: str) -> int:
        plain = normalize("NFKC", word).removesuffix(".0").rstrip(".")
        return sum({bit for bit, matches in matchers if matches(plain)})

    return Vocabulary(marks)
