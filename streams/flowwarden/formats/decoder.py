"""A batch of messages in any mix of formats becomes one flow table."""

import codecs
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from flowwarden.formats import envelopes, foreign, json_objects, log_lines
from flowwarden.formats.builder import Records
from flowwarden.formats.catalogue import Catalogue
from flowwarden.formats.cells import Heap
from flowwarden.formats.converter import Converter, decoded_schema
from flowwarden.formats.declaration import Format
from flowwarden.formats.exporters.zeek import is_other_log
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed
from flowwarden.formats.protobuf import ProtobufReader, looks_like_protobuf, split_delimited
from flowwarden.formats.results import BulkReader, Decoded, ResultBuilder, UnreadableError
from flowwarden.formats.rows import SEPARATORS, Layout, Layouts
from flowwarden.formats.shippers import EnvelopeReader, envelope_reader
from flowwarden.settings.formats import FormatSettings

MAX_ENVELOPES = 6
MAX_RECORDS = 100_000  # in one message
_MAX_FAILURES = 1000  # in one message, which is rejected whole, so that its other records need no look
_MAX_READERS = 32  # each takes a pass over what is left of the batch
_UNWRAPPERS = (log_lines.LogLineReader, EnvelopeReader)
is_hex_dump = re.compile(rb"(?:[0-9a-f]{2}){0,3}080[1-4](?:[0-9a-f]{2}){8,}+\s*").fullmatch
_is_json = re.compile(rb"\s*(\{|\[\s*(?![\w:.]+[ :\]]))").match
_has_binary = re.compile(rb"[\x00-\x08\x0e-\x1f]").search


class Pieces(NamedTuple):
    """Messages, or parts of messages, that are still to be read."""

    data: Packed
    message: Positions
    index: Positions  # type: ignore[assignment]

    def take(self, positions: Positions | slice) -> "Pieces":
        return Pieces(self.data.take(positions), self.message[positions], self.index[positions])

    @classmethod
    def joined(cls, parts: Sequence["Pieces"]) -> "Pieces":
        data, messages, indexes = zip(*parts, strict=True)
        return cls(Packed.joined(data), np.concatenate(messages), np.concatenate(indexes))


_NO_PIECES = Pieces(Packed.of([]), np.zeros(0, np.int64), np.zeros(0, np.int64))


class Decoder:
    """Keep one for a stream: it remembers which readers its messages needed, and tries those first."""

    def __init__(
        self, settings: FormatSettings, columns: Sequence[str] = (), converter: Converter | None = None
    ) -> None:
        self.settings = settings
        self.catalogue = Catalogue(settings, columns)
        self.converter = converter or Converter(settings)
        self.layouts = Layouts(self.catalogue, settings.header)
        self.log_lines = log_lines.LogLineReader(self.layouts.are_rows)
        self.kinds = json_objects.ObjectKinds(self.catalogue)
        self.formats = {format.name: format for format in self.catalogue.formats}
        self.protobuf = ProtobufReader(self.formats["goflow2"]) if "goflow2" in self.formats else None
        self._nothing = pl.DataFrame(schema=decoded_schema(tuple(columns), ("message", "index")))
        self._recent: list[BulkReader] = []

    def decode(self, messages: Sequence[bytes | None] | Packed, max_unpacked: int | None = None) -> Decoded:
        """Once `max_unpacked` bytes have been unpacked from messages, those that still need a look are postponed."""
        batch = _Batch(self, self._recent)
        pieces, postponed = batch.read(batch.admit(messages), max_unpacked)
        batch.is_inside, rounds = True, 1
        while pieces.data.size and rounds <= MAX_ENVELOPES:
            pieces, rounds = batch.read(pieces)[0], rounds + 1
        for message in pieces.message.tolist():
            batch.result.reject(message, 0, "too_deep", f"it is wrapped more than {MAX_ENVELOPES} times")
        batch.read_singles()
        if batch.taken:
            # Readers of records come first, since they decline a message fastest.
            self._recent = sorted(batch.taken, key=lambda it: (isinstance(it, _UNWRAPPERS), -batch.taken[it]))
        return batch.result.finish(self._nothing, postponed, in_order=rounds == 1)


class _Batch:
    """Readers take what they can in bulk. What is left is looked at a message at a time."""

    def __init__(self, decoder: Decoder, readers: Sequence[BulkReader]) -> None:
        self._decoder, self._readers = decoder, list(readers)
        self.result = ResultBuilder(decoder.converter)
        self.taken: dict[BulkReader, int] = {}
        self._objects: dict[str, tuple[Format, list[tuple[dict[str, Any], int, int]]]] = {}
        self._rows: dict[Layout, list[tuple[bytes, int, int]]] = defaultdict(list)
        self._next_index: dict[int, int] = defaultdict(lambda: 1)
        self._failures: dict[int, int] = defaultdict(int)
        self._unwrapped: list[Pieces] = []  # what readers took out of the pieces of this layer
        self.is_inside = False  # past the messages themselves, at what they held

    def admit(self, messages: Sequence[bytes | None] | Packed) -> Pieces:
        try:
            data = messages if isinstance(messages, Packed) else Packed.of(cast(Sequence[bytes], messages))
        except TypeError:
            data = Packed.of([cast(bytes, message or b"") for message in messages])
        limit, sizes = self._decoder.settings.max_message_bytes, data.ends - data.starts
        pieces = Pieces(data, np.arange(data.size), np.zeros(data.size, np.int64))
        if np.count_nonzero(fine := (sizes > 0) & (sizes <= limit)) == data.size:
            return pieces
        for at in np.flatnonzero(sizes == 0).tolist():
            self.result.reject(at, 0, "empty", "the message is null or empty")
        for at in np.flatnonzero(sizes > limit).tolist():
            self.result.reject(at, 0, "too_large", f"it is longer than max_message_bytes ({limit:,})")
        return pieces.take(np.flatnonzero(fine))

    def read(self, pieces: Pieces, max_unpacked: int | None = None) -> tuple[Pieces, Positions]:
        """Read one layer. The results are what the pieces held inside, and the messages that were not reached."""
        self._unwrapped = []
        for reader in self._readers:
            pieces = self._run(reader, pieces)
        if not pieces.data.size and not self._unwrapped:
            return pieces, pieces.message
        inner: list[bytes] = []
        messages: list[int] = []
        indexes: list[int] = []
        at = size = 0
        while at < pieces.data.size and (max_unpacked is None or size <= max_unpacked):
            message, index = int(pieces.message[at]), int(pieces.index[at])
            try:
                given_up = self._failures[message] >= _MAX_FAILURES
                found = [] if given_up else self._examine(pieces.data.message(at), message, index)
                if isinstance(found, list):
                    indexes += self._indexes(message, index, len(found))
                    inner += found
                    size += sum(map(len, found))
                    messages += [message] * len(found)
                else:
                    self._readers.append(found)
                    pieces, at = self._run(found, pieces.take(slice(at, None))), -1
            except UnreadableError as error:
                self.result.reject(message, index, error.reason, error.detail)
                self._failures[message] += 1
            at += 1
        examined = Pieces(Packed.of(inner), np.array(messages, np.int64), np.array(indexes, np.int64))
        return Pieces.joined([*self._unwrapped, examined]), pieces.message[at:]

    def read_singles(self) -> None:
        """Convert the records that no reader took, a format at a time."""
        for format, objects in self._objects.values():
            values, messages, indexes = zip(*objects, strict=True)
            heap = Heap()
            columns = {key: heap.column_of(value.get(key) for value in values) for key in set().union(*values)}
            self.result.add(Records(format, columns, len(values)), np.array(messages), np.array(indexes))
        for layout, rows in self._rows.items():
            lines, messages, indexes = zip(*rows, strict=True)
            pieces = Pieces(Packed.of(lines), np.array(messages), np.array(indexes))
            left = self._add(layout.read_rows(pieces.data), pieces)
            for message, index in zip(left.message.tolist(), left.index.tolist(), strict=True):
                self.result.reject(message, index, "malformed", f"the row lacks {len(layout.header.names)} cells")

    def _run(self, reader: BulkReader, pieces: Pieces) -> Pieces:
        left = self._add(reader.read(pieces.data), pieces) if pieces.data.size else pieces
        if taken := pieces.data.size - left.data.size:
            self.taken[reader] = self.taken.get(reader, 0) + taken
        return left

    def _add(self, found: tuple[Records | Packed, Positions], pieces: Pieces) -> Pieces:
        """The result is the pieces that are left."""
        records, positions = found
        if not len(positions):
            return pieces
        if isinstance(records, Packed):
            self._unwrapped.append(Pieces(records, pieces.message[positions], pieces.index[positions]))
        elif records.size == pieces.data.size:
            self.result.add(records, pieces.message, pieces.index)
            return _NO_PIECES
        else:
            self.result.add(records, pieces.message[positions], pieces.index[positions])
        return pieces.take(np.delete(np.arange(pieces.data.size), positions))

    def _indexes(self, message: int, index: int, count: int) -> list[int]:
        """The first part takes the place of the piece that held it."""
        if count <= 1:
            return [index] * count
        first = self._next_index[message]
        self._next_index[message] += count - 1
        if first + count > MAX_RECORDS + 1:
            raise UnreadableError("too_large", f"it holds more than {MAX_RECORDS:,} records")
        return [index, *range(first, first + count - 1)]

    def _is_untried(self, reader: BulkReader | None) -> bool:
        return reader is not None and reader not in self._readers

    def _skip(self, reason: str) -> list[bytes]:
        self.result.skipped[reason] += 1
        return []

    def _examine(self, piece: bytes, message: int, index: int) -> BulkReader | list[bytes]:
        """A reader to try on this piece and those after it, or the pieces that it holds (none, if it is done with)."""
        decoder = self._decoder
        if piece.startswith(envelopes.GZIP):
            if self.is_inside:
                raise UnreadableError("too_deep", "only a whole message may be gzipped, and only once")
            return [envelopes.gunzip(piece, decoder.settings.max_decompressed_bytes)]
        if decoder.protobuf and looks_like_protobuf(piece):
            if self._is_untried(decoder.protobuf):
                return decoder.protobuf
            delimited, end = split_delimited(piece)
            flows = delimited.messages()
            if not flows or flows[0] == piece:
                raise UnreadableError("malformed", "it starts like goflow2's protobuf, but is broken")
            return flows + [rest for rest in [piece[end:]] if rest.strip()]
        if piece.startswith(codecs.BOM_UTF8):
            return [piece.removeprefix(codecs.BOM_UTF8)]
        if _is_json(piece):
            return self._examine_json(piece.strip(), message, index)
        if _has_binary(piece):
            raise _unknown(piece, f"binary data that starts with {piece[:8].hex(' ')}")
        if is_hex_dump(piece):
            return [bytes.fromhex(piece.decode())]
        return self._examine_text(piece, message, index)

    def _examine_json(self, piece: bytes, message: int, index: int) -> BulkReader | list[bytes]:
        if (parts := envelopes.split_json(piece)) is not None:
            return parts or self._skip("not_a_flow")
        value = json_objects.parse(piece)
        if b'"flowTuples"' in piece and (parts := list(envelopes.azure_rows(value))):
            return parts
        if isinstance(value, list):
            return envelopes.unwrap({"": value}) or self._skip("not_a_flow")
        leaves = dict(json_objects.leaves(value))
        kind = self._decoder.kinds.of(tuple(leaves), len(piece))
        if kind.format:
            if kind.shape and len(self._readers) < _MAX_READERS:
                is_news = kind.shape.learn(kind.format, kind.outline)
                if is_news or (kind.shape.outline and self._is_untried(kind.shape)):
                    return kind.shape
            record = kind.record(leaves)
            self._objects.setdefault(kind.format.name, (kind.format, []))[1].append((record, message, index))
            return []
        # With more objects in it than are tried, the order of its keys could decide what it is.
        is_plain = not kind.is_other and len(value) <= json_objects.MAX_WRAPPERS
        reader = envelope_reader(leaves) if is_plain and len(self._readers) < _MAX_READERS else None
        if reader and self._is_untried(reader):
            return reader
        parts = [] if kind.is_other else envelopes.unwrap(value)
        if parts is None and not ("zeek" in self._decoder.formats and is_other_log(list(value))):
            raise UnreadableError("unknown_format", kind.explanation)
        return parts or self._skip("not_a_flow")

    def _examine_text(self, piece: bytes, message: int, index: int) -> BulkReader | list[bytes]:
        layouts = self._decoder.layouts
        lines = [line for line in piece.splitlines() if line.strip()]
        if not lines:
            raise UnreadableError("empty", "the message is blank")
        rows = [line for line in lines if not line.startswith(b"#") or line.startswith(b"#fields")]
        if len(lines) == 1 and (layout := layouts.of_row(piece)):
            if self._is_untried(layout):
                return layout
            raise UnreadableError("malformed", f"the row lacks {len(layout.header.names)} cells")
        if self._is_untried(self._decoder.log_lines):
            return self._decoder.log_lines
        if not rows or layouts.is_other(rows[0]):
            return self._skip("not_a_flow") if len(rows) <= 1 else rows
        if not layouts.of_row(rows[0]) and (layout := layouts.under(rows[0])):
            if len(rows) == 1:
                return self._skip("not_a_flow")
            indexes = self._indexes(message, index, len(rows) - 1)
            self._rows[layout] += zip(rows[1:], [message] * len(indexes), indexes, strict=True)
            return []
        if lines != [piece]:
            return rows
        if log_lines.is_chatter(piece):
            return self._skip("not_a_flow")
        hint = "; rows without a header need the header setting" * (max(map(piece.count, SEPARATORS.encode())) > 2)
        raise _unknown(piece, f"text that starts with {piece[:60].decode(errors='replace')!r}{hint}")


def _unknown(piece: bytes, what: str) -> UnreadableError:
    return UnreadableError("unknown_format", foreign.advice_for(piece) or f"unknown format: {what}")
