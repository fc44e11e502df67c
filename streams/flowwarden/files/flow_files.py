"""Reads files through the same decoding as topics, and says where in a file each flow was."""

import io
import os
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from flowwarden.errors import UserError
from flowwarden.files import parquet
from flowwarden.files.containers import open_files
from flowwarden.files.context import Context
from flowwarden.files.message_files import FileMessages, messages_in
from flowwarden.files.report import ReadingReport
from flowwarden.files.sources import InputFile, Paths, files_in
from flowwarden.files.text_tables import FileRecords, TextTable, UnknownFormatError
from flowwarden.files.whole_tables import table_parts
from flowwarden.formats import Decoder, flow_lines
from flowwarden.formats.converter import ROLE, Converter, decoded_schema
from flowwarden.formats.declaration import Role
from flowwarden.formats.exporters.zeek import is_open_log
from flowwarden.settings.formats import FormatSettings

T = TypeVar("T", bound=Sized)


class FlowFiles:
    """Iterates over flow tables with `file`, `line` and `index`. Bad rows go to the report; the rest is read."""

    def __init__(
        self,
        paths: Paths,
        settings: FormatSettings,
        columns: Sequence[str] = (),
        report: ReadingReport | None = None,
        with_halves: bool = False,
    ) -> None:
        self._files, self._settings, self._columns = files_in(paths), settings, columns
        self._sizes = [Path(name).stat().st_size if name != "-" else 0 for name in self._files]
        self._done, self._total = 0, sum(self._sizes) if all(self._sizes) else None  # bytes
        self.report = report or ReadingReport()
        self._decoder = Decoder(
            settings, columns, Converter(settings, with_roles=True, note=self.report.note, with_halves=with_halves)
        )

    @property
    def exit_status(self) -> int:
        return self.report.exit_status

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self._each_file(lambda flows: flows)

    def table(self) -> pl.DataFrame:
        nothing = pl.DataFrame(schema=decoded_schema(tuple(self._columns), ("line", "index")))
        return pl.concat(list(self) or [_with_file(nothing, "")], rechunk=True)

    def messages(self, as_is: bool = False) -> Iterator[list[bytes]]:
        """See `messages`."""

        def unchanged(file: InputFile) -> Iterator[list[bytes]] | None:
            if (batches := messages_in(file)) is not None:
                return (self._sendable(batch, file) for batch in batches)
            return map(_json_rows, table_parts(file, self.report)) if as_is else None

        return self._each_file(lambda flows: flow_lines(flows).splitlines(), unchanged)

    def any_flows(self) -> bool:
        for file in (file for name in self._files for file in open_files(name, self._settings, peek=True)):
            with suppress(UnknownFormatError):
                if any(flows.height for flows in self._flows(file)):
                    return True
        return False

    def _each_file(
        self, of_flows: Callable[[pl.DataFrame], T], instead: Callable[[InputFile], Iterator[T] | None] = lambda _: None
    ) -> Iterator[T]:
        """A file that cannot be read stops the run only if it is the only one and gave nothing."""
        context, found = Context(self._settings.timezone, self.report), 0
        try:
            for name, size in zip(self._files, self._sizes, strict=True):
                if name != "-" and len(self._files) > 1 and not os.access(name, os.R_OK):
                    self.report.bad_file(f"{name}: permission denied")
                    continue
                for file in open_files(name, self._settings):
                    try:
                        for part in instead(file) or map(of_flows, context.settle(self._flows(file), bool(file.pipe))):
                            found += len(part)
                            yield from [part] if len(part) else ()
                    except UserError as error:
                        if self._files == [file.name] and not found:
                            raise file.failure or error from None
                        self.report.bad_file(str(file.failure or error))
                self._done += size
        finally:
            self.report.close()
        for part in filter(len, map(of_flows, context.still_open())):
            found += len(part)
            yield part
        self.report.summarise(found)

    def _flows(self, file: InputFile) -> Iterator[pl.DataFrame]:
        table = self._parquet(file) if parquet.is_parquet(file) else TextTable(file, self._decoder, self.report)
        last_line = flows_on_it = 0
        for part in messages_in(file) or table:
            flows = self._decoded(part, file) if isinstance(part, FileMessages) else self._converted(part, file)
            self.report.progress(self._done + file.bytes_read[0], self._total)
            if flows.height:
                # A flow's index is its place among those of its line, which may span blocks.
                line = flows["line"].to_numpy()
                at, is_first = np.arange(len(line)), np.diff(line, prepend=-1) > 0
                index = at - np.maximum.accumulate(at * is_first) + (line == last_line) * flows_on_it
                last_line, flows_on_it = line[-1], index[-1] + 1
                if is_open_log(Path(file.name).name):
                    flows = flows.with_columns(pl.lit(Role.OPEN, pl.Int64).alias(ROLE))
                yield _with_file(flows.hstack([pl.Series("index", index)]), file.name)

    def _decoded(self, part: FileMessages, file: InputFile) -> pl.DataFrame:
        data, lines = part
        # Text cannot unpack to this much; only lines that are each gzipped can.
        decoded = self._decoder.decode(data, 4 * len(data.buffer) + self._settings.max_decompressed_bytes)
        for line in lines[decoded.postponed].tolist():
            self.report.bad_row(file.name, line, "the lines before it expand past max_decompressed_bytes")
        self.report.skipped.update(decoded.skipped)
        for message, _, detail in decoded.rejected:
            self.report.bad_row(file.name, int(lines[message]), detail)
        return decoded.flows.drop("message", "index").hstack(
            [pl.Series("line", lines[decoded.flows["message"].to_numpy()])]
        )

    def _converted(self, part: FileRecords, file: InputFile) -> pl.DataFrame:
        flows, skipped, errors = self._decoder.converter.convert(part.records, {"line": part.lines})
        self.report.skipped.update(skipped)
        for row, error in sorted(errors.items()):
            self.report.bad_row(file.name, int(part.lines[row]), error)
        return flows

    def _parquet(self, file: InputFile) -> Iterator[FileRecords]:
        with parquet.scan(file) as table:
            names, first = table.collect_schema().names(), 1
            if not (match := self._decoder.catalogue.match(names)):
                raise UnknownFormatError(f"{file.name}: {self._decoder.catalogue.explain(names)}")
            for rows in parquet.slices(table.select(pl.nth(at).alias(key) for key, at in match.positions.items())):
                records = parquet.records_of(rows, match.format, self._settings.timezone)
                yield FileRecords(records, np.arange(rows.height) + first)
                first += rows.height

    def _sendable(self, batch: FileMessages, file: InputFile) -> list[bytes]:
        self.report.progress(self._done + file.bytes_read[0], self._total)
        limit, messages = self._settings.max_message_bytes, batch.data.messages()
        for at in (at for at, message in enumerate(messages) if len(message) > limit):
            self.report.bad_row(file.name, int(batch.lines[at]), f"it is longer than max_message_bytes ({limit:,})")
        return [message for message in messages if len(message) <= limit]


def holds_flows(paths: Paths, settings: FormatSettings) -> bool:
    """Whether any of the files starts with flows of a known format. Standard input can still be read afterwards."""
    return FlowFiles(paths, settings, report=ReadingReport(silent=True)).any_flows()


def messages(
    paths: Paths, settings: FormatSettings, as_is: bool = False, report: ReadingReport | None = None
) -> Iterator[list[bytes]]:
    """Kafka messages that each stand alone. JSON and protobuf records are sent unchanged, as their exporter would.

    A table's rows need their header and their neighbours, so they are sent as flow JSON or, with `as_is`, as objects
    of all their columns, for a model that was trained on a table.
    """
    return FlowFiles(paths, settings, report=report).messages(as_is)


def _with_file(flows: pl.DataFrame, name: str) -> pl.DataFrame:
    file = pl.Series("file", [name.encode(errors="replace").decode()]).new_from_index(0, flows.height)
    return flows.clone().insert_column(flows.width - 2, file)


def _json_rows(table: pl.DataFrame) -> list[bytes]:
    lines = io.BytesIO()
    table.write_ndjson(lines)
    return lines.getvalue().splitlines()
