"""Splits what a broker sent for one partition into the record batches that producers wrote."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Partition = tuple[str, int]

_FRAME = struct.Struct(">qi4xb")  # first offset, size of the rest, format
_HEADER = struct.Struct(">21xhi8xqq6xi")  # attributes, last offset's delta, timestamp, producer, records
_SIZE_ENDS = 12
_FORMAT = 2  # since Kafka 0.11
_CODEC, _TRANSACTIONAL, _CONTROL = 0x07, 0x10, 0x20
UNKNOWN_CODEC = 7


class RecordBatch(NamedTuple):
    partition: Partition
    base: int  # the offset that its records count from
    first: int  # records before this offset have been read before
    end: int  # the offset to read next
    records: int  # 0 for a transaction's marker, and for records that were aborted
    codec: int
    timestamp: int
    whole: memoryview

    @property
    def payload(self) -> memoryview:
        return self.whole[_HEADER.size :]


def split(partition: Partition, data: bytes, wanted: int, aborted: Iterable[tuple[int, int]]) -> Iterator[RecordBatch]:
    """The batches from the offset `wanted` on. `aborted` has the first offset and producer of aborted transactions."""
    coming, aborting = sorted(aborted, reverse=True), set[int]()
    view, at = memoryview(data), 0
    while at + _FRAME.size <= len(data):
        base, size, format = _FRAME.unpack_from(data, at)
        whole = view[at : (at := at + _SIZE_ENDS + max(size, 0))]
        if at > len(data):  # the broker cuts the last one at the size that we asked for
            return
        if format != _FORMAT or len(whole) < _HEADER.size:
            yield RecordBatch(partition, base, wanted, max(base, wanted) + 1, 1, UNKNOWN_CODEC, 0, whole)
            continue
        attributes, last, timestamp, producer, records = _HEADER.unpack_from(whole)
        while coming and coming[-1][0] <= base + last:
            aborting.add(coming.pop()[1])
        if attributes & _CONTROL:
            aborting.discard(producer)
            records = 0
        elif attributes & _TRANSACTIONAL and producer in aborting:
            records = 0
        if base + last >= wanted:
            yield RecordBatch(partition, base, wanted, base + last + 1, records, attributes & _CODEC, timestamp, whole)
