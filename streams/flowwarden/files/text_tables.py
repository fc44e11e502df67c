"""Text files: finds a table's header under any titles, follows it when it changes, and passes on lines of logs."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flowwarden.errors import UserError
from flowwarden.files.message_files import FileMessages, lines_of
from flowwarden.files.report import ReadingReport
from flowwarden.files.sources import InputFile
from flowwarden.formats import foreign
from flowwarden.formats.builder import Records
from flowwarden.formats.declaration import Format
from flowwarden.formats.decoder import Decoder
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import PADDING, Packed
from flowwarden.formats.rows import Header, Layout, Layouts, cells_of, headers_in, is_remark

MAX_TITLE_LINES = 50
_NOTHING = re.compile(rb'[\s,;|"\x1a]*$|[-=_+|\s,;]+$')
_ENDS_IN_EMPTY_CELL = re.compile(rb'[\t,;|]("")?\r?$')
# Data has a cell that starts with a digit; a header has none.
_NUMBER = re.compile(rb'(?:^|[\s,;|"])[0-9]')
_ZEEK_MARKS = (b"#path\t", b"#fields", b"#close\t")
# Free text that Zeek and Suricata keep among their logs, also as it is named when rotated.
_is_other_log = re.compile(r"(stderr|stdout|suricata(-start)?|stats|fast|http|tls|\w+_perf)[-.\d_:]*\.(log|pid)").match


class UnknownFormatError(UserError):
    pass


class FileRecords(NamedTuple):
    records: Records
    lines: Positions


class TextTable:
    """Iterates over a file's rows. Lines that are under no header are messages."""

    def __init__(self, file: InputFile, decoder: Decoder, report: ReadingReport) -> None:
        self._file, self._decoder, self._report, self._layouts = file, decoder, report, decoder.layouts

    def __iter__(self) -> Iterator[FileRecords | FileMessages]:
        start = self._file.head[:4096]
        if not self._layouts.of_row(start.partition(b"\n")[0]) and (advice := foreign.advice_for(start)):
            raise UnknownFormatError(f"{self._file.name}: {advice}")
        blocks, head, line, lines = self._file.lines(PADDING), b"", 1, [b""]
        for block in blocks:
            content = (head + block[: -len(PADDING)]).lstrip(b"\n")
            head, line = content, line + len(head) + len(block) - len(PADDING) - len(content)
            lines = head.split(b"\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
            if len(lines) == MAX_TITLE_LINES or _find(lines, self._layouts)[0] or self._is_log(lines):
                break
        layout, skipped = (None, 0) if head.startswith(b"#separator") else _find(lines, self._layouts)
        if not layout and not self._is_log(lines):
            return self._refuse(lines)
        line, log, is_other = line + skipped, "", False
        for block in chain([head.split(b"\n", skipped)[-1] + PADDING], blocks):
            for part, header in self._sections(Packed.lines(block)):
                if part.size and layout:
                    yield from self._rows(part, layout, line, log)
                elif part.size and is_other:
                    self._report.skipped["not_a_flow"] += part.size
                    if Path(self._file.name).name.startswith(f"{log}.") and self._file.name != "-":
                        return None  # one of Zeek's other logs, under its own name
                elif part.size:
                    yield from lines_of([part], line)
                line += part.size + bool(header)
                if header.startswith(b"#path"):
                    log = header[6:].decode(errors="replace")
                elif header:
                    layout = self._layouts.under(header)
                    is_other = not layout and header.startswith(b"#fields")
                    if is_other and not self._layouts.is_other(header):
                        self._report.bad_row(self._file.name, line - 1, self._explain([header]))
        return None

    def _is_log(self, lines: list[bytes]) -> bool:
        """Whether the file starts with one of Zeek's logs, or with lines that can be told one by one."""
        layouts = self._layouts
        if any(line.startswith(b"#fields") and (layouts.under(line) or layouts.is_other(line)) for line in lines):
            return True
        # Rows of a known kind are not to be trusted here: `_find` has turned down the header above them.
        decoded = self._decoder.decode([it for it in lines if it.strip() and it[:1] != b"#" and not layouts.of_row(it)])
        return bool(decoded.flows.height or (decoded.skipped and all(it.message for it in decoded.rejected)))

    def _sections(self, lines: Packed) -> Iterator[tuple[Packed, bytes]]:
        """Runs of rows, each with the header that ends it, as in files that were joined."""
        # Few rows start with three bytes that are no digits; those are looked at.
        text, first = np.frombuffer(lines.buffer, np.uint8), 0
        worded = np.all([text.take(lines.starts + at) - ord("0") > 9 for at in range(3)], axis=0)
        for at, line in zip(
            np.flatnonzero(worded).tolist(), lines.take(np.flatnonzero(worded)).messages(), strict=True
        ):
            if line.startswith(_ZEEK_MARKS) or (not _NUMBER.search(line) and self._layouts.under(line)):
                yield lines.take(slice(first, at)), line
                first = at + 1
        yield lines.take(slice(first, None)), b""

    def _rows(self, lines: Packed, layout: Layout, first: int, log: str) -> Iterator[FileRecords]:
        records, numbers = split_rows(lines, layout, self._file, first, self._report)
        if log and records.size:
            path = records.heap.column_of([log]).take(np.zeros(records.size, np.int64))
            records = records._replace(columns={"_path": path, **records.columns})
        if records.size:
            yield FileRecords(records, numbers)

    def _refuse(self, lines: list[bytes]) -> None:
        if _is_other_log(Path(self._file.name).name):
            self._report.skipped["not_a_flow"] += 1
        elif any(map(bytes.strip, lines)):
            raise UnknownFormatError(f"{self._file.name}: {self._explain(lines)}")

    def _explain(self, lines: list[bytes]) -> str:
        if b"\0" in b"".join(lines[:3]):
            return f"unknown format: binary data that starts with {lines[0][:8].hex(' ')}"
        names = likely_header(lines)[0].names
        hint = "; if this is a row, give the names of its cells in --header" * is_data(names)
        return self._decoder.catalogue.explain(names) + hint


def _find(lines: list[bytes], layouts: Layouts) -> tuple[Layout | None, int]:
    """The layout of the first rows, and how many lines stand before them."""
    for at, line in enumerate(lines):
        if layout := layouts.under(line):
            return layout, at + 1
        if layout := layouts.of_row(line):
            # Rows under a header of unknown names need not be what they look like.
            titled = any(len(next(headers_in(title)).names) >= len(layout.header.names) - 2 for title in lines[:at])
            if not titled or layout is layouts.stated:
                return layout, next((row for row in range(at) if _NUMBER.match(lines[row])), at)
            break
    return None, 0


def likely_header(lines: list[bytes]) -> tuple[Header, int]:
    """Of a table in no known format: Zeek's #fields, or the first line that is as wide as the rows."""
    headers = [next(headers_in(line)) for line in lines]
    for at, line in enumerate(lines):
        if line.startswith(b"#fields"):
            return headers[at], at
    filled = [
        sum(map(bool, cells_of(line.decode(errors="replace"), h.separator)))
        for line, h in zip(lines, headers, strict=True)
    ]
    widths = [(len(header.names), header.separator) for header, count in zip(headers, filled, strict=True) if count]
    width, separator = max(widths or [(0, ",")], key=lambda shape: (widths.count(shape), shape))
    alike = (at for at, h in enumerate(headers) if h.separator == separator and width <= len(h.names) < 2 * filled[at])
    at = next(alike, 0)
    return headers[at], at


def is_data(cells: tuple[str, ...]) -> bool:
    """A first line with numbers is a row, unless they count the columns, as a data frame without names is saved."""
    numbers = [cell for cell in cells if re.fullmatch(r"[-+]?[0-9][0-9.]*([eE][-+]?[0-9]+)?", cell)]
    counting = len(numbers) > 2 and numbers in ([str(n + first) for n in range(len(numbers))] for first in (0, 1))
    return len(numbers) > len(cells) / 3 and not counting


def split_rows(lines: Packed, layout: Layout, file: InputFile, first: int, report: ReadingReport) -> FileRecords:
    """Lines that are no rows are reported, unless they are empty, a comment, a rule, a total or the format's own."""
    limit, format = file.settings.max_message_bytes, layout.match.format
    if (is_long := lines.ends - lines.starts > limit).any():
        for at in np.flatnonzero(is_long).tolist():
            report.bad_row(file.name, first + at, f"it is longer than max_message_bytes ({limit:,})")
        lines = lines._replace(ends=np.where(is_long, lines.starts, lines.ends))
    records, rows, lines = layout.split(_without_padded_footer(lines, format, report))
    for at in np.delete(np.arange(lines.size), rows).tolist() if records.size < lines.size else ():
        line = lines.message(at)
        if _is_formats_own(line, format):
            report.skipped["not_a_flow"] += 1
        elif not _NOTHING.match(line) and not is_remark(line.lstrip(b" \t,;") + b" "):
            count = len(cells_of(line.decode(errors="replace"), layout.header.separator))
            quote = ", and a quote that is not closed" if line.count(b'"') % 2 else ""
            cause = f"the row has {count} cells where the header has {len(layout.header.names)}{quote}"
            report.bad_row(file.name, first + at, cause)
    return FileRecords(records, rows + first)


def _without_padded_footer(lines: Packed, format: Format, report: ReadingReport) -> Packed:
    """A spreadsheet pads a footer's lines with empty cells, so that they are as wide as rows."""
    end = lines.size
    while end:
        line = lines.message(end - 1)
        if _ENDS_IN_EMPTY_CELL.search(line[-4:]) and _is_formats_own(line, format):
            report.skipped["not_a_flow"] += 1
        elif not _NOTHING.match(line):
            break
        end -= 1
    return lines.take(slice(end))


def _is_formats_own(line: bytes, format: Format) -> bool:
    return bool(format.other_lines and format.name != "zeek" and re.match(format.other_lines, line))
