"""Finds the records in record batches. Only the step from one record to the next is taken in Python."""

import contextlib
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cramjam
import numpy as np
from kafka.codec import snappy_decode
from kafka.record.util import decode_varint
from numpy.typing import NDArray

from flowwarden.fetching.messages import Message, Messages
from flowwarden.fetching.record_batches import RecordBatch
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import PADDING, Packed

LARGEST_RECORD_BATCH = 64 << 20  # bytes, once it is decompressed
_SNAPPY = 2
_DECOMPRESS = {1: cramjam.gzip.decompress_into, 3: cramjam.lz4.decompress_into, 4: cramjam.zstd.decompress_into}
_SHORTEST_RECORD = 7
# From the first two bytes of a record, its whole length. A length of three bytes steps out of any buffer.
_STEPS = [[1 + (low >> 1)] * 256 for low in range(128)]
_STEPS += [[2 + ((low | high << 7) >> 1) for high in range(128)] + [1 << 40] * 128 for low in range(128)]


class Unpacked(NamedTuple):
    messages: Messages
    batches: Sequence[RecordBatch]
    unreadable: Sequence[Message]  # each value is a whole record batch that is damaged, too large or too old


class Unpacker:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._room = np.empty(most_bytes + LARGEST_RECORD_BATCH, np.uint8)  # only what is used takes memory

    def unpack(self, waiting: deque[RecordBatch], most_records: int) -> Unpacked:
        """Take batches from `waiting` until they reach either limit."""
        batches: list[RecordBatch] = []
        payloads: list[memoryview] = []
        size = records = 0
        while waiting and size < self._most_bytes and records < most_records:
            batches.append(batch := waiting.popleft())
            payloads.append(self._payload(batch, size))
            size, records = size + len(payloads[-1]), records + batch.records
        return _unpack(batches, payloads)

    def _payload(self, batch: RecordBatch, used: int) -> memoryview:
        """Empty if it has no records, or cannot be read."""
        if batch.records:
            if not batch.codec:
                return batch.payload
            with contextlib.suppress(Exception):  # each codec has errors of its own
                if batch.codec == _SNAPPY:  # it cannot expand more than 22 times
                    return memoryview(snappy_decode(bytes(batch.payload)))
                room = self._room[used : used + LARGEST_RECORD_BATCH]
                return room.data[: _DECOMPRESS[batch.codec](batch.payload, room)]
        return memoryview(b"")


def _unpack(batches: Sequence[RecordBatch], payloads: Sequence[memoryview]) -> Unpacked:
    buffer = b"".join([*payloads, PADDING])
    bounds, counts, damaged = [0], [], set[int]()
    for number, (batch, payload) in enumerate(zip(batches, payloads, strict=True)):
        start = bounds[-1]
        ends = _record_ends(buffer, start, start + len(payload), batch.records)
        if len(ends) != batch.records:
            damaged.add(number)
            ends = [start + len(payload)]
        bounds += ends
        counts.append(len(ends))
    edges, data = np.fromiter(bounds, np.int64, len(bounds)), np.frombuffer(buffer, np.uint8)
    _, at = _varints(data, edges[:-1])
    _, at = _varints(data, at + 1)  # past the attributes, the timestamp
    deltas, keys = _varints(data, at)
    key_sizes, at = _varints(data, keys)
    sizes, starts = _varints(data, at + np.maximum(key_sizes, 0))
    ends_of_values = starts + np.maximum(sizes, 0)

    partitions = {partition: number for number, partition in enumerate(dict.fromkeys(it.partition for it in batches))}
    facts = np.array([(it.base, it.first, partitions[it.partition]) for it in batches], np.int64).reshape(-1, 3)
    bases, firsts, sources = facts.T.repeat(counts, axis=1)
    messages = Messages(Packed(buffer, starts, ends_of_values), bases + deltas, keys, sources, list(partitions))
    wanted, broken = messages.offsets >= firsts, (ends_of_values >= edges[1:]) | (ends_of_values < edges[:-1])
    if damaged or broken.any():
        owners = np.arange(len(batches)).repeat(counts)
        damaged.update(owners[broken].tolist())
        wanted &= ~np.isin(owners, list(damaged))
    unreadable = [Message(*batches[n].partition, batches[n].base, bytes(batches[n].whole)) for n in sorted(damaged)]
    return Unpacked(messages if wanted.all() else messages.take(np.flatnonzero(wanted)), batches, unreadable)


def _record_ends(buffer: bytes, start: int, end: int, count: int) -> list[int]:
    """Empty unless `count` records fill the span."""
    if not 0 < count <= (end - start) // _SHORTEST_RECORD:
        return []
    steps, at = _STEPS, start
    with contextlib.suppress(IndexError):
        ends = [at := at + steps[buffer[at]][buffer[at + 1]] for _ in range(count)]
        if at == end:
            return ends
    ends, at = [], start
    with contextlib.suppress(IndexError, ValueError):
        for _ in range(count):
            size, at = decode_varint(buffer, at)
            ends.append(at := at + max(size, 0))
        if at == end:
            return ends
    return []


def _varints(data: NDArray[np.uint8], at: Positions) -> tuple[Positions, Positions]:
    """The zigzag-coded number at each position, and the position after it."""
    byte = data.take(at, mode="clip")
    values, after = (byte & 127).astype(np.int64), at + 1
    for shift in range(7, 64, 7):
        if not (more := byte > 127).any():
            break
        byte = data.take(after, mode="clip") * more
        values |= (byte & 127).astype(np.int64) << shift
        after += more
    return values >> 1 ^ -(values & 1), after
