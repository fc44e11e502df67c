"""Splits a partition's fetched bytes into the record batches that producers wrote, and checks each one's CRC."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from fastcrc.crc32 import iscsi as crc32c
from numpy.typing import NDArray

from flowwarden.bytewise import Bytes, byte_at, loop
from flowwarden.formats.numbers import Positions
from flowwarden.kafka.fetching.integers import fixed_integer
from flowwarden.kafka.fetching.messages import NO_EPOCH, Cursor, Partition
from flowwarden.kafka.fetching.responses import PartitionData

RecordBatches = NDArray[np.void]

# fmt: off
RECORD_BATCH = np.dtype([(name, np.int64) for name in (
    "partition",  # its place in `BatchQueue.partitions`
    "base",  # the offset that its records count from
    "first",  # records before this offset have been read before
    "end",  # the offset to read next
    "start", "stop",  # its place in the buffer
    "records",  # none in a transaction's marker, or if they were aborted
    "epoch", "attributes", "timestamp", "producer", "damaged",
)])
# fmt: on
CODEC, _TRANSACTIONAL, _CONTROL = 0x07, 0x10, 0x20  # in the attributes

# Where the header's fields begin. The first offset and the size of the rest are its frame.
_SIZE, _EPOCH, _FORMAT, _CRC = 8, 12, 16, 17
_ATTRIBUTES, _LAST_DELTA, _TIMESTAMP, _PRODUCER, _COUNT = 21, 23, 35, 43, 57  # the CRC covers from here on
_FRAME_BYTES, HEADER_BYTES = 12, 61
_KNOWN_FORMAT = 2  # since Kafka 0.11


class BatchQueue:
    """The record batches that have been fetched and not yet unpacked, in order."""

    def __init__(self, partitions: list[Partition]) -> None:
        self.partitions = partitions
        self._places = {partition: place for place, partition in enumerate(partitions)}
        self._batches = np.zeros(256, RECORD_BATCH)
        self._edges = np.zeros(257, np.int64)  # of the batches that `add` is looking at
        self._head = self._tail = 0

    def __len__(self) -> int:
        return self._tail - self._head

    @property
    def waiting(self) -> RecordBatches:
        return self._batches[self._head : self._tail]

    def drop(self, count: int) -> None:
        self._head += count
        if not self:
            self._head = self._tail = 0

    def add(self, data: Bytes, partition: Partition, fetched: PartitionData, wanted: int) -> tuple[Cursor, bool] | None:
        """Takes the batches from the offset `wanted` on. Returns where they end, and whether they are compressed."""
        start, stop = fetched.records.start, fetched.records.stop
        if start == stop:
            return None
        while (count := _find_frames(data, start, stop, self._edges, len(self._batches) - self._tail)) < 0:
            self._grow()
        batches, view, edges = self._batches[self._tail :], data.data, self._edges[: count + 1].tolist()
        crcs = np.array([crc32c(view[begin + _ATTRIBUTES : end]) for begin, end in pairwise(edges)], np.int64)
        place = self._places[partition]
        count, end, epoch, codec = _read_headers(data, stop, self._edges, crcs, batches, place, wanted, fetched.end)
        if fetched.aborted:
            _empty_aborted(batches[:count], fetched.aborted)
        self._tail += count
        return (Cursor(end, epoch), bool(codec)) if count else None

    def add_empty(self, partition: Partition, offset: int) -> None:
        """A batch with no records, which only moves the partition's cursor."""
        if self._tail == len(self._batches):
            self._grow()
        self._batches[self._tail] = 0
        batch, self._tail = self._batches[self._tail], self._tail + 1
        batch["partition"], batch["end"], batch["epoch"] = self._places[partition], offset, NO_EPOCH

    def _grow(self) -> None:
        self._batches = np.resize(self._batches, 2 * len(self._batches))
        self._edges = np.zeros(len(self._batches) + 1, np.int64)


@loop
def _find_frames(data: Bytes, start: int, stop: int, edges: Positions, most: int) -> int:
    """Notes where each whole batch begins and the last ends. Returns how many there are, or -1 if over `most`."""
    count, edges[0] = 0, start
    while start + _FRAME_BYTES <= stop:
        following = start + _FRAME_BYTES + max(fixed_integer(data, start + _SIZE, 4), 0)
        if following > stop:  # it was cut off at the size that we asked for
            break
        if count == most:
            return -1
        edges[count + 1] = following
        start, count = following, count + 1
    return count


@loop
def _read_headers(
    data: Bytes,
    stop: int,
    edges: Positions,
    crcs: Positions,
    batches: RecordBatches,
    partition: int,
    wanted: int,
    log_end: int,
) -> tuple[int, int, int, int]:
    """Fills `batches` with those that end after `wanted`. Returns their count, and the last one's end, epoch
    and codec.
    """
    kept, previous_end, epoch, codec = 0, -1, NO_EPOCH, 0
    for at in range(len(crcs)):
        batch, start, following = batches[kept], edges[at], edges[at + 1]
        batch["start"], batch["stop"] = start, following
        base = fixed_integer(data, start, 8)
        next_base = fixed_integer(data, following, 8) if following + _FRAME_BYTES <= stop else -1
        length = records = 1
        if known := following - start >= HEADER_BYTES and byte_at(data, start + _FORMAT) == _KNOWN_FORMAT:
            length, records = fixed_integer(data, start + _LAST_DELTA, 4) + 1, fixed_integer(data, start + _COUNT, 4)
        if known and fixed_integer(data, start + _CRC, 4) & 0xFFFFFFFF == crcs[at]:
            base = _checked_base(base, length, previous_end, next_base, wanted, log_end)
            previous_end = base + length
            _fill(batch, data, start, records)
        else:
            # Never past a sound batch: any field of this one may be wrong. The header gives the length twice, and if
            # that falls short, the broker sends the batch again.
            previous_end = min(max(min(base, log_end) + min(length, records), wanted + 1), log_end)
            if base < next_base <= log_end:
                previous_end = next_base
            batch["damaged"], batch["epoch"] = 1, NO_EPOCH
            batch["records"] = batch["attributes"] = batch["timestamp"] = 0
        if previous_end > wanted:
            batch["partition"], batch["base"], batch["first"], batch["end"] = partition, base, wanted, previous_end
            wanted, epoch, codec = previous_end, batch["epoch"], batch["attributes"] & CODEC
            kept += 1
    return kept, wanted, epoch, codec


def _checked_base(base: int, length: int, previous_end: int, next_base: int, wanted: int, log_end: int) -> int:
    """The CRC leaves out the first offset, so that is checked against the batches on either side."""
    limit = next_base if wanted < next_base < log_end else log_end
    if base < previous_end and previous_end >= 0:
        return previous_end
    if base < 0 or (base > wanted and base > limit - length):
        return limit - length if limit < log_end else min(wanted, limit - length)
    return base


def _fill(batch: Any, data: Bytes, start: int, records: int) -> None:
    batch["damaged"], batch["epoch"] = 0, fixed_integer(data, start + _EPOCH, 4)
    batch["attributes"] = fixed_integer(data, start + _ATTRIBUTES, 2)
    batch["timestamp"], batch["producer"] = (
        fixed_integer(data, start + _TIMESTAMP, 8),
        fixed_integer(data, start + _PRODUCER, 8),
    )
    batch["records"] = 0 if batch["attributes"] & _CONTROL else records


def _empty_aborted(batches: RecordBatches, aborted: Sequence[Sequence[int]]) -> None:
    """`aborted` has each such transaction's producer and first offset. The producer's next marker ends it."""
    coming, aborting = sorted(aborted, key=lambda transaction: -transaction[1]), set[int]()
    for at, (end, attributes, producer) in enumerate(batches[["end", "attributes", "producer"]].tolist()):
        while coming and coming[-1][1] < end:
            aborting.add(coming.pop()[0])
        if attributes & _CONTROL:
            aborting.discard(producer)
        elif attributes & _TRANSACTIONAL and producer in aborting:
            batches["records"][at] = 0
