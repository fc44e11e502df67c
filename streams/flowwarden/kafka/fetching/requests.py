"""Writes a fetch request. kafka-python's general encoder takes 0.4 ms for one, which is more than the batch may."""

import struct
from collections.abc import Sequence

from flowwarden.kafka.fetching.messages import Cursor

FETCH, FETCH_VERSION = 1, 13  # the first version with topic ids, from Kafka 3.1
_READ_COMMITTED, _NONE = 1, -1
_HEADER = struct.Struct(">hh4xh")  # the kind of request, its version, and the length of the client's id
_LIMITS = struct.Struct(">xiiiibii")  # replica, milliseconds, least and most bytes, isolation, session and its epoch
# One topic with one partition: their ids, the leader's epoch, the cursor, the log's start and the most bytes.
_PARTITION = struct.Struct(">16sbiiqiqi2x")
_END = b"\1\1\0"  # no forgotten topics, no rack and no tags


def fetch_request(
    client_id: str,
    wait: float,
    min_bytes: int,
    max_bytes: int,
    partition_bytes: int,
    cursors: Sequence[tuple[bytes, int, Cursor]],
) -> bytes:
    """With the size in front. `cursors` has each partition's topic id and number, in the order to answer in."""
    client, count = client_id.encode(), bytearray()
    remaining = len(cursors) + 1
    while remaining > 127:
        count.append(remaining & 127 | 128)
        remaining >>= 7
    parts = [
        _HEADER.pack(FETCH, FETCH_VERSION, len(client)) + client,
        _LIMITS.pack(_NONE, round(wait * 1000), min_bytes, max_bytes, _READ_COMMITTED, 0, _NONE),
        bytes([*count, remaining]),
        *(
            _PARTITION.pack(topic, 2, number, _NONE, max(offset, 0), epoch, _NONE, partition_bytes)
            for topic, number, (offset, epoch) in cursors
        ),
        _END,
    ]
    request = b"".join(parts)
    return len(request).to_bytes(4) + request
