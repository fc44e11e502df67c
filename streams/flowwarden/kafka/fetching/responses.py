"""Reads a broker's response to a fetch, without copying the records in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowwarden.bytewise import Bytes, loop
from flowwarden.formats.numbers import Positions
from flowwarden.kafka.fetching.integers import fixed_integer, unsigned_varint
from flowwarden.kafka.fetching.messages import Cursor

# The sizes of the fixed parts, and where the wanted fields begin in them.
_RESPONSE_BYTES, _RESPONSE_ERROR = 10, 4  # milliseconds of throttling, error, session
_TOPIC_BYTES = 16
_PARTITION_BYTES, _PARTITION_ERROR, _STABLE_OFFSET = 30, 4, 14  # number, error, and three offsets
_ABORTED_BYTES, _REPLICA_BYTES = 16, 4  # a producer and its first offset; the replica that the broker prefers
_DIVERGING_TAG, _DIVERGING_BYTES = 0, 12  # an epoch, and the offset at which it ends
_FIELDS = 10  # that `_walk` notes of each partition


class PartitionData(NamedTuple):
    topic_id: bytes
    number: int
    error: int
    end: int  # the offset up to which all is committed
    aborted: Sequence[Sequence[int]]  # each such transaction's producer and first offset
    records: slice
    diverges_at: Cursor | None = None  # if the leader's log does not lead up to the cursor that we sent


class FetchResponse(NamedTuple):
    throttled: float
    error: int
    partitions: list[PartitionData]


def read_response(data: Bytes, start: int, stop: int) -> FetchResponse:
    """`start` is just after the correlation id. Raises ConnectionError if the response does not fit in its size."""
    found, aborted = np.empty((64, _FIELDS), np.int64), np.empty((16, 2), np.int64)
    throttled, error, count, aborted_count = _walk(data, start, stop, found, aborted)
    if count < 0:
        raise ConnectionError("the broker's answer is malformed")
    if count > len(found) or aborted_count > len(aborted):
        found, aborted = np.empty((count, _FIELDS), np.int64), np.empty((aborted_count, 2), np.int64)
        _walk(data, start, stop, found, aborted)
    view, transactions = data.data, aborted[:aborted_count].tolist()
    partitions = [
        PartitionData(
            bytes(view[topic : topic + _TOPIC_BYTES]),
            number,
            code,
            end,
            transactions[first:after],
            slice(begin, finish),
            Cursor(offset, epoch) if offset >= 0 else None,
        )
        for topic, number, code, end, first, after, begin, finish, offset, epoch in found[:count].tolist()
    ]
    return FetchResponse(throttled / 1000, error, partitions)


@loop
def _walk(data: Bytes, at: int, stop: int, found: Positions, aborted: Positions) -> tuple[int, int, int, int]:
    """Returns the throttling, the error, and the counts of partitions and of aborted transactions, even if those do
    not fit. The count of partitions is -1 if a part lies beyond `stop`.
    """
    head, _ = _past_tags(data, at, stop)
    topics, at = _length(data, head + _RESPONSE_BYTES, stop)
    count = transactions = 0
    while topics and at <= stop:
        topic, topics = at, topics - 1
        partitions, at = _length(data, at + _TOPIC_BYTES, stop)
        while partitions and at <= stop:
            fixed, first, partitions = at, transactions, partitions - 1
            transactions, at = _read_aborted(data, at + _PARTITION_BYTES, stop, aborted, transactions)
            size, begin = _length(data, at + _REPLICA_BYTES, stop)
            at, diverging = _past_tags(data, begin + size, stop)
            if at <= stop and count < len(found):
                row = found[count]
                row[0], row[1] = topic, fixed_integer(data, fixed, 4)
                row[2] = fixed_integer(data, fixed + _PARTITION_ERROR, 2)
                row[3] = fixed_integer(data, fixed + _STABLE_OFFSET, 8)
                row[4], row[5], row[6], row[7], row[8], row[9] = first, transactions, begin, begin + size, -1, -1
                if diverging >= 0:
                    row[8], row[9] = fixed_integer(data, diverging + 4, 8), fixed_integer(data, diverging, 4)
            count += 1
        at, _ = _past_tags(data, at, stop)
    if at > stop:
        return 0, 0, -1, 0
    return fixed_integer(data, head, 4), fixed_integer(data, head + _RESPONSE_ERROR, 2), count, transactions


def _read_aborted(data: Bytes, at: int, stop: int, aborted: Positions, count: int) -> tuple[int, int]:
    """The new count, and the position after a partition's list."""
    remaining, at = _length(data, at, stop)
    while remaining and at <= stop:
        fixed, (at, _) = at, _past_tags(data, at + _ABORTED_BYTES, stop)
        if at <= stop and count < len(aborted):
            aborted[count, 0], aborted[count, 1] = fixed_integer(data, fixed, 8), fixed_integer(data, fixed + 8, 8)
        count, remaining = count + 1, remaining - 1
    return count, at


def _past_tags(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """The position after some tagged fields, and where among them a diverging epoch is, or else -1."""
    diverging, (remaining, at) = -1, _unsigned(data, at, stop)
    while remaining and at <= stop:
        tag, at = _unsigned(data, at, stop)
        size, at = _unsigned(data, at, stop)
        if tag == _DIVERGING_TAG and size >= _DIVERGING_BYTES:
            diverging = at
        at, remaining = at + size, remaining - 1
    return at, diverging


def _length(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Of an array or of bytes; 0 for null."""
    length, at = _unsigned(data, at, stop)
    return max(length - 1, 0), at


def _unsigned(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """A position beyond `stop` stays beyond it, and no number is so large that a sum with it could overflow."""
    if at >= stop:
        return 0, stop + 1
    number, at = unsigned_varint(data, at, stop)
    return min(number, stop + 1), at
