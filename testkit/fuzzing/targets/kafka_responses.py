"""The reading of a broker's response to a fetch against kafka-python. An input begins after the correlation id."""

from uuid import UUID

import numpy as np
from kafka.protocol.consumer import FetchResponse

from flowwarden.kafka.fetching import Cursor
from flowwarden.kafka.fetching.requests import FETCH_VERSION
from flowwarden.kafka.fetching.responses import read_response

Topic = FetchResponse.FetchableTopicResponse
Partition = Topic.PartitionData


def partition(number, error, end, aborted, records, cursor):
    tagged = {"current_leader": Partition.LeaderIdAndEpoch(leader_id=1, leader_epoch=2)}  # which we pass over
    if cursor:
        tagged["diverging_epoch"] = Partition.EpochEndOffset(epoch=cursor.epoch, end_offset=cursor.offset)
    aborted = aborted and [Partition.AbortedTransaction(producer_id=it, first_offset=at) for it, at in aborted]
    fields = {"partition_index": number, "error_code": error, "last_stable_offset": end, "records": records}
    return Partition(aborted_transactions=aborted, **fields, **tagged)


def response(*topics):
    """Each topic is an id and the arguments of `partition` for each of its own."""
    responses = [Topic(topic_id=name, partitions=[partition(*it) for it in parts]) for name, parts in topics]
    body = FetchResponse(version=FETCH_VERSION, throttle_time_ms=250, error_code=7, responses=responses)
    return b"\0" + bytes(body.encode())


SEEDS = [
    response(),
    response((UUID(int=1), [(0, 0, 9, None, b"records", None), (1, 6, 2**40, [(7, 1), (8, 2)], None, Cursor(5, 3))])),
    response((UUID(int=1), [(3, 0, 9, [], bytes(130), None)]), (UUID(int=2), [])),
]
WORDS = [b"\0", b"\1", b"\2", b"\x7f", b"\x80", b"\xff", b"\xff\xff\xff\xff\x0f", b"\xff" * 9 + b"\1", b"\1\0\x0c"]


def check(data):
    try:
        found = read_response(np.frombuffer(bytearray(data), np.uint8), 0, len(data))
    except ConnectionError:
        return False
    assert all(0 < it.records.start <= it.records.stop <= len(data) for it in found.partitions)
    try:
        theirs = FetchResponse.decode(data[1:], version=FETCH_VERSION)
        if b"\0" + bytes(theirs.encode()) != data:  # it is lenient with what no broker writes
            return False
    except Exception:
        return False
    assert (found.throttled, found.error) == (theirs.throttle_time_ms / 1000, theirs.error_code)
    assert [(it.number, it.error, it.end, len(it.aborted), data[it.records]) for it in found.partitions] == [
        (
            it.partition_index,
            it.error_code,
            it.last_stable_offset,
            len(it.aborted_transactions or ()),
            it.records or b"",
        )
        for topic in theirs.responses or ()
        for it in topic.partitions or ()
    ]
    return True
