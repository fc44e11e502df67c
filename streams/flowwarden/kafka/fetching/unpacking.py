"""Finds the records in record batches."""

import contextlib
import time
from mmap import mmap
from typing import Any

import cramjam
import numpy as np
from kafka.codec import snappy_decode
from kafka.record.util import decode_varint

from flowwarden.bytewise import Bytes, loop
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed
from flowwarden.kafka.fetching.arena import FETCHED_BYTES, Arena
from flowwarden.kafka.fetching.integers import varint
from flowwarden.kafka.fetching.messages import Batch, Cursor, Headers, Message, MessageTable
from flowwarden.kafka.fetching.record_batches import CODEC, HEADER_BYTES, BatchQueue, RecordBatches

MAX_RECORD_BATCH_BYTES = 64 << 20  # bytes, once it is decompressed
_SNAPPY = 2
_DECOMPRESS = {1: cramjam.gzip.decompress_into, 3: cramjam.lz4.decompress_into, 4: cramjam.zstd.decompress_into}
_MIN_RECORD_BYTES = 7
# The columns that are found for each record: its value's place, its offset, its source and where its key begins.
_START, _END, _OFFSET, _SOURCE, _HANDLE = range(5)


def unpack(arena: Arena, queue: BatchQueue, max_records: int, max_bytes: int) -> Batch:
    """Take batches from `queue` until they reach either limit. The messages last until the arena is used again."""
    batches = queue.waiting
    spans = np.empty((len(batches), 2), np.int64)  # where each batch's records lie
    count, compressed = _choose(batches, max_records, spans)
    if compressed:
        count = _expand_all(arena, batches[:count], spans, max_bytes)
    batches = batches[:count]
    columns = np.empty((5, _check_counts(batches, spans)), np.int64)
    sources = np.empty((count, 3), np.int64)
    found, source_count, any_damaged, oldest, any_header = _find_records(arena.bytes, batches, spans, columns, sources)

    starts, ends, offsets, source, handles = columns[:, :found]
    places = [(queue.partitions[place], epoch, end) for place, epoch, end in sources[:source_count].tolist()]
    store = _ArenaRecords(arena.buffer, any_header)
    messages = MessageTable(
        Packed(arena.buffer, starts, ends), offsets, source, handles, [it[:2] for it in places], store
    )
    unreadable = []  # each value is a whole record batch that is damaged, too large or too old
    for batch in batches[batches["damaged"] != 0] if any_damaged else ():
        topic, number = queue.partitions[int(batch["partition"])]
        unreadable.append(Message(topic, number, int(batch["base"]), arena.buffer[batch["start"] : batch["stop"]]))
    queue.drop(count)
    cursors = {partition: Cursor(end, epoch) for partition, epoch, end in places}
    return Batch(messages, unreadable, cursors, oldest / 1000 or time.time())


class _ArenaRecords:
    """A record's handle is where its key begins. Its value and its headers follow, each after its length."""

    def __init__(self, buffer: mmap, any_header: bool) -> None:
        self._buffer, self._any_header = buffer, any_header

    def read(self, handle: int) -> tuple[bytes | None, bytes | None, Headers]:
        buffer, at = self._buffer, handle

        def field() -> bytes | None:
            nonlocal at
            size, at = decode_varint(buffer, at)
            return None if size < 0 else buffer[at : (at := at + size)]

        key, value = field(), field()
        count, at = decode_varint(buffer, at)
        return value, key, [((field() or b"").decode(errors="replace"), field()) for _ in range(count)]

    def with_first_header(self, table: MessageTable, name: str) -> Positions:
        if not self._any_header:
            return table.offsets[:0]
        named = np.zeros(len(table), np.bool_)
        data, wanted = np.frombuffer(self._buffer, np.uint8), np.frombuffer(name.encode(), np.uint8)
        _mark_first_header(data, table.values.ends, wanted, named)
        return np.flatnonzero(named)


def _expand_all(arena: Arena, batches: RecordBatches, spans: Positions, max_bytes: int) -> int:
    """Puts the place of what they expand to in `spans`. Returns how many batches it took to reach `max_bytes`."""
    free = FETCHED_BYTES
    for at, codec in enumerate((batches["attributes"] & CODEC).tolist()):
        start, stop = spans[at].tolist()
        if codec and stop > start:
            room = arena.view[free : free + MAX_RECORD_BATCH_BYTES]
            spans[at] = free, (free := free + _expand(codec, arena.view[start:stop], room))
            if free - FETCHED_BYTES >= max_bytes:
                return at + 1
    return len(batches)


def _expand(codec: int, payload: memoryview, room: memoryview) -> int:
    """How many bytes it came to; none if it cannot be read."""
    with contextlib.suppress(Exception):  # each codec has errors of its own
        if codec != _SNAPPY:
            return int(_DECOMPRESS[codec](payload, room))
        expanded = snappy_decode(bytes(payload))  # which is never more than 22 times as long
        room[: len(expanded)] = expanded
        return len(expanded)
    return 0


@loop
def _choose(batches: RecordBatches, max_records: int, spans: Positions) -> tuple[int, bool]:
    """How many batches it takes to reach `max_records`, and whether any of them is compressed."""
    count, records, compressed = 0, 0, False
    while count < len(batches) and records < max_records:
        batch = batches[count]
        spans[count, 0] = batch["start"] + HEADER_BYTES if batch["records"] else batch["stop"]
        spans[count, 1] = batch["stop"]
        compressed |= batch["attributes"] & CODEC != 0
        count, records = count + 1, records + max(batch["records"], 0)
    return count, compressed


@loop
def _check_counts(batches: RecordBatches, spans: Positions) -> int:
    """A batch that claims more records than it has room for is damaged. Returns the count of the others' records."""
    total = 0
    for at in range(len(batches)):
        batch = batches[at]
        if not 0 <= batch["records"] <= (spans[at, 1] - spans[at, 0]) // _MIN_RECORD_BYTES:
            batch["records"], batch["damaged"] = 0, 1
        total += batch["records"]
    return total


@loop
def _find_records(
    data: Bytes, batches: RecordBatches, spans: Positions, columns: Positions, sources: Positions
) -> tuple[int, int, bool, int, bool]:
    """A source is a run of batches with one partition and epoch; `sources` gets those two, and the offset it ends at.

    Returns the counts of records and of sources, whether a batch is damaged, the oldest timestamp or else 0, and
    whether a record has a header.
    """
    found, source, any_damaged, oldest, any_header = 0, -1, False, 0, False
    for at in range(len(batches)):
        batch = batches[at]
        if source < 0 or sources[source, 0] != batch["partition"] or sources[source, 1] != batch["epoch"]:
            source += 1
        sources[source, 0], sources[source, 1], sources[source, 2] = batch["partition"], batch["epoch"], batch["end"]
        if batch["timestamp"] > 0 and not 0 < oldest < batch["timestamp"]:
            oldest = batch["timestamp"]
        if batch["records"]:
            after, headers = _find_in_batch(data, spans[at, 0], spans[at, 1], batch, source, columns, found)
            batch["damaged"], found, any_header = after < 0, max(found, after), any_header | headers
        any_damaged |= batch["damaged"] != 0
    return found, source + 1, any_damaged, oldest, any_header


def _find_in_batch(
    data: Bytes, at: int, stop: int, batch: Any, source: int, columns: Positions, found: int
) -> tuple[int, bool]:
    """The new count of records, or -1 unless the batch's records fill its span; and whether one has a header."""
    any_header = False
    for _ in range(batch["records"]):
        length, at = varint(data, at, stop)
        if not 0 < length <= stop - at:
            return -1, False
        following = at + length
        _, at = varint(data, at + 1, following)  # past the attributes, the timestamp
        delta, handle = varint(data, at, following)
        key_size, at = varint(data, handle, following)
        size, start = varint(data, at + min(max(key_size, 0), length), following)
        end = start + min(max(size, 0), length)
        if end >= following:  # the count of headers must follow
            return -1, False
        if batch["base"] + delta >= batch["first"]:
            columns[_START, found], columns[_END, found], columns[_HANDLE, found] = start, end, handle
            columns[_OFFSET, found], columns[_SOURCE, found] = batch["base"] + delta, source
            any_header |= following - end > 1
            found += 1
        at = following
    return (found if at == stop else -1), any_header


@loop
def _mark_first_header(data: Bytes, value_ends: Positions, name: Bytes, named: Any) -> None:
    for row in range(len(value_ends)):
        count, at = varint(data, value_ends[row], len(data))
        size, at = varint(data, at, len(data))
        if count > 0 and size == len(name) <= len(data) - at:
            named[row] = True
            for place in range(size):
                named[row] &= data[at + place] == name[place]
