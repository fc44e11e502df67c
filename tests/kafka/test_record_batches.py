"""Our reading of Kafka's record batches, against kafka-python's writing of them."""

import itertools
import struct
from uuid import UUID

import numpy as np
import pytest
from crc32c import crc32c
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kafka.protocol.consumer import FetchRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

from flowwarden.kafka.fetching import Cursor, Message, unpacking
from flowwarden.kafka.fetching.arena import Arena
from flowwarden.kafka.fetching.record_batches import BatchQueue
from flowwarden.kafka.fetching.requests import FETCH_VERSION, fetch_request
from flowwarden.kafka.fetching.responses import PartitionData, read_response
from testkit.fuzzing.targets.kafka_responses import response

ARENA = Arena()
PLACE = ("flows", 3)
CONTROL = 0x20

blobs = st.one_of(st.none(), st.binary(max_size=40), st.sampled_from([63, 64, 8150, 8200, 70_000]).map(bytes))
headers = st.lists(st.tuples(st.text(max_size=5), st.none() | st.binary(max_size=5)), max_size=2)
# The gap to the last offset (compaction leaves some), a timestamp, the key, the value and the headers.
records = st.tuples(st.sampled_from([1, 1, 2, 9000]), st.integers(0, 2**42), blobs, blobs, headers)
batches = st.tuples(st.integers(0, 4), st.lists(records, min_size=1, max_size=5))


def written(base, rows, codec=0, producer=-1, attributes=0):
    """A record batch, and the messages in it."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    messages, delta = [], -1
    for gap, timestamp, key, value, pairs in rows:
        builder.append(delta := delta + gap, timestamp, key, value, pairs)
        messages.append(Message(*PLACE, base + delta, value, key, pairs))
    data = builder.build()
    struct.pack_into(">q", data, 0, base)
    data[22] |= attributes
    struct.pack_into(">I", data, 17, crc32c(data[21:]))
    return bytes(data), messages


def plain(*values):
    return [(1, 0, None, value, []) for value in values]


def read(data, wanted=0, aborted=(), end=1 << 20):
    ARENA.view[: len(data)] = data
    queue = BatchQueue([PLACE])
    queue.add(ARENA.bytes[: len(data)], PLACE, PartitionData(None, 0, 0, end, aborted, slice(0, len(data))), wanted)
    return unpacking.unpack(ARENA, queue, 1 << 20, 1 << 24)


@settings(max_examples=150)
@given(st.lists(batches, min_size=1, max_size=3), st.integers(0, 4), st.integers(0, 80))
def test_every_record_comes_back_whole_from_any_offset(log, wanted, cut_after):
    data, expected = b"", []
    for codec, rows in log:
        batch, messages = written(expected[-1].offset + 1 if expected else 0, rows, codec)
        data, expected = data + batch, expected + messages
    unfinished, _ = written(expected[-1].offset + 1, plain(bytes(100)))
    found = read(data + unfinished[:cut_after], wanted)
    expected = [message for message in expected if message.offset >= wanted]
    assert list(found.messages) == expected
    assert found.messages.values.messages() == [message.value or b"" for message in expected]
    assert found.unreadable == []
    name = next((it.headers[0][0] for it in expected if it.headers), "none")
    named = {row: it.headers[0][1] for row, it in enumerate(expected) if it.headers and it.headers[0][0] == name}
    assert found.messages.first_headers(name) == named


@settings(max_examples=300)
@given(st.lists(records, min_size=1, max_size=4), st.lists(st.tuples(st.integers(21, 160), st.integers(0, 255))))
def test_a_batch_whose_crc_covers_nonsense_is_read_within_its_bounds_or_kept_whole(rows, changes):
    data = bytearray(written(0, rows)[0])
    for at, byte in changes:
        data[21 + at % (len(data) - 21)] = byte
    struct.pack_into(">I", data, 17, crc32c(data[21:]))
    found = read(bytes(data))
    values = found.messages.values
    if not data[22] & 7:
        assert ((values.starts > 61) & (values.starts <= values.ends) & (values.ends < len(data))).all()
    assert [it.value for it in found.unreadable] in ([], [data])
    assert not (found.unreadable and found.messages)


def test_limits_cut_between_batches_and_the_queue_grows():
    data = b"".join(written(2 * number, plain(b"a" * 500, b"b"), 3)[0] for number in range(600))
    ARENA.view[: len(data)] = data
    queue = BatchQueue([PLACE])
    added = queue.add(ARENA.bytes, PLACE, PartitionData(None, 0, 0, 1200, (), slice(0, len(data))), 0)
    assert added == (Cursor(1200, 0), True)
    queue.add_empty(PLACE, 2000)
    parts = [unpacking.unpack(ARENA, queue, *limits) for limits in ((5, 1 << 24), (1 << 20, 1000), (1 << 20, 1 << 24))]
    assert [(len(it.messages), it.cursors[PLACE].offset) for it in parts] == [(6, 6), (4, 10), (1190, 2000)]
    assert not queue


@pytest.mark.parametrize("count", [1, 126, 127, 300])
def test_a_fetch_request_is_what_kafka_python_would_send(count):
    cursors = [(UUID(int=7 + number % 2), number, Cursor(number * 2**33, number - 1)) for number in range(count)]
    topic = FetchRequest.FetchTopic
    topics = [
        topic(
            topic_id=topic_id,
            partitions=[
                topic.FetchPartition(partition=n, fetch_offset=offset, last_fetched_epoch=epoch, partition_max_bytes=9)
            ],
        )
        for topic_id, n, (offset, epoch) in cursors
    ]
    limits = {"max_wait_ms": 20, "min_bytes": 3, "max_bytes": 50, "isolation_level": 1}
    theirs = FetchRequest(version=FETCH_VERSION, topics=topics, **limits)
    theirs.with_header(client_id="wörker")
    cursors = [(topic_id.bytes, *rest) for topic_id, *rest in cursors]
    assert fetch_request("wörker", 0.02, 3, 50, 9, cursors) == theirs.encode(header=True, framed=True)


offsets = st.integers(0, 2**63 - 1)
# A partition's number, error, end, aborted transactions, records and diverging epoch.
answers = st.tuples(
    st.integers(0, 2**31 - 1),
    st.integers(-1, 200),
    offsets,
    st.none() | st.lists(st.tuples(offsets, offsets), max_size=3),
    blobs,
    st.none() | st.builds(Cursor, offsets, st.integers(0, 2**31 - 1)),
)
topics = st.lists(st.tuples(st.uuids(), st.lists(answers, max_size=3)), max_size=3)


@given(topics)
@example([(UUID(int=1), [(n, 0, n, [(n, 1)], b"a", None) for n in range(200)])])
def test_a_response_is_read_as_kafka_python_wrote_it(topics):
    data = b"before" + response(*topics)
    found = read_response(np.frombuffer(bytearray(data), np.uint8), len(b"before"), len(data))
    assert (found.throttled, found.error) == (0.25, 7)
    assert [it._replace(records=data[it.records]) for it in found.partitions] == [
        (name.bytes, number, error, end, list(map(list, aborted or ())), records or b"", cursor)
        for name, parts in topics
        for number, error, end, aborted, records, cursor in parts
    ]


@pytest.mark.parametrize("codec", [0, 4])
@pytest.mark.parametrize("which", range(3))
def test_any_flipped_bit_costs_only_its_batch_and_changes_no_message(codec, which):
    log = [written(base, plain(b"a%d" % base * 10, b"b%d" % base * 10), codec) for base in (0, 2, 4)]
    # Not the size, without which a broker cannot serve the log, nor the epoch, which is in no message.
    for at, bit in itertools.product([*range(8), *range(16, len(log[which][0]))], range(8)):
        batches = [bytearray(data) for data, _ in log]
        batches[which][at] ^= 1 << bit
        found = read(b"".join(batches), end=6)
        # The first offset is outside the CRC, and is put right.
        assert list(found.messages) == [it for n, (_, its) in enumerate(log) if n != which or at < 8 for it in its], at
        assert [message.value for message in found.unreadable] == ([] if at < 8 else [batches[which]]), at
        assert found.cursors[PLACE].offset == 6 or (which == 2 and found.cursors[PLACE].offset == 5), at


def test_only_aborted_records_and_markers_are_passed_over():
    log = [
        written(0, plain(b"aborted"), producer=7),
        written(1, plain(b"kept"), producer=8),
        written(2, plain(b"aborted too"), producer=7),
        written(3, plain(b"marker"), producer=7, attributes=CONTROL),
        written(4, plain(b"second try"), producer=7),
        written(5, plain(b"marker"), producer=7, attributes=CONTROL),
    ]
    found = read(b"".join(data for data, _ in log), aborted=[(7, 0)])
    assert [(message.offset, message.value) for message in found.messages] == [(1, b"kept"), (4, b"second try")]
    assert found.cursors[PLACE].offset == 6


@pytest.mark.parametrize("codec", [1, 3, 4])
def test_a_batch_that_expands_past_the_limit_is_kept_whole_and_not_read(codec, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_RECORD_BATCH_BYTES", 1 << 16)
    bomb, small = written(0, plain(bytes(1 << 17)), codec)[0], written(1, plain(bytes(1 << 15)), codec)[0]
    found = read(bomb + small)
    assert [message.value for message in found.unreadable] == [bomb]
    assert [message.offset for message in found.messages] == [1]
