"""The fetcher on librdkafka's consumer, for wherever the native one cannot serve."""

import contextlib
import itertools
import logging
import time
from collections.abc import Mapping, Sequence
from typing import cast
from uuid import UUID

import confluent_kafka
import numpy as np
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from flowwarden.errors import UserError
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed
from flowwarden.kafka import clients, topics
from flowwarden.kafka.fetching.interface import LogTruncated, TopicRecreated, report_expired
from flowwarden.kafka.fetching.messages import NO_EPOCH, Batch, Cursor, Headers, Message, MessageTable, Partition
from flowwarden.kafka.fetching.salvage import DAMAGE, step_over, stop_fetching
from flowwarden.settings import Settings

OPTIONS = {
    "auto.offset.reset": "earliest",  # with which it also goes back to where a truncated log diverges
    "enable.partition.eof": True,
    "check.crcs": True,
    "queued.max.messages.kbytes": 24 << 10,
    "fetch.max.bytes": 24 << 20,
    "fetch.queue.backoff.ms": 2,
    "fetch.wait.max.ms": 100,
}
MAX_BATCH_BYTES = 24 << 20
FIRST_TAKE = 16  # messages, until their size is known
TOPIC_CHECK_INTERVAL = 1.0

Events = list[confluent_kafka.Message]

log = logging.getLogger(__name__)


class LibrdkafkaFetcher:
    def __init__(self, settings: Settings, cursors: Mapping[Partition, Cursor], topic_ids: Mapping[str, UUID]) -> None:
        self._settings = settings
        self._cursors = dict(cursors)
        self._topic_ids = topic_ids
        self._topics_checked = time.monotonic()
        self._take = FIRST_TAKE
        self._busy = False
        self._admin = clients.admin_client(settings)
        self._consumer = self._open()

    def close(self) -> None:
        self._consumer.close()
        del self._admin

    def next_batch(self, timeout: float) -> Batch | None:
        # After a lull, the first message closes a batch at once; while they flow, size or time does.
        events = [] if self._busy else self._consumer.consume(1, timeout)
        if self._busy or events:
            events += self._consumer.consume(self._take, self._settings.batch_wait if self._busy else 0)
        self._check_topic_ids()
        records = [event for event in events if event.error() is None]
        notices: Events = []
        if len(records) < len(events):
            records, notices = _up_to_damage(events)
        self._busy = bool(records)
        if not events:
            return None
        messages, before = _table(records), dict(self._cursors)
        self._check_offsets(messages)
        self._cursors |= messages.cursors()
        unreadable = [message for notice in notices for message in self._take_notice(notice, before)]
        if unreadable:
            self._consumer.close()
            self._consumer = self._open()
        moved = {partition: cursor for partition, cursor in self._cursors.items() if cursor != before[partition]}
        if records:
            fitting = MAX_BATCH_BYTES * len(records) // len(messages.values.buffer)
            self._take = max(1, min(fitting, 4 * self._take, self._settings.batch_size))
        timestamp = records[0].timestamp()[1] / 1000 if records else 0
        return Batch(messages, unreadable, moved, timestamp if timestamp > 0 else time.time())

    def _open(self) -> confluent_kafka.Consumer:
        consumer = clients.consumer(self._settings, OPTIONS)
        consumer.assign(
            [TopicPartition(*it, offset, leader_epoch=epoch) for it, (offset, epoch) in self._cursors.items()]
        )
        return consumer

    def _check_topic_ids(self) -> None:
        """librdkafka would read a new topic of the same name from the old one's offsets."""
        if time.monotonic() < self._topics_checked + TOPIC_CHECK_INTERVAL:
            return
        with contextlib.suppress(KafkaException):  # then the next commit's topic id shows it
            for topic, found in topics.topic_ids(self._admin, self._topic_ids, TOPIC_CHECK_INTERVAL).items():
                if found != self._topic_ids[topic]:
                    raise TopicRecreated(topic)
        self._topics_checked = time.monotonic()

    def _check_offsets(self, messages: MessageTable) -> None:
        """librdkafka steps back after a truncation, and forward over expired messages, without telling us."""
        expected = {partition: cursor.offset for partition, cursor in self._cursors.items()}
        offsets = messages.offsets
        breaks = np.flatnonzero((np.diff(messages.source) != 0) | (np.diff(offsets) != 1)) + 1
        edges = [0, *breaks.tolist(), len(messages)] if messages else []
        for first, after in itertools.pairwise(edges):
            partition, _ = messages.sources[int(messages.source[first])]
            self._check_jump(partition, expected[partition], int(offsets[first]))
            expected[partition] = int(offsets[after - 1]) + 1

    def _check_jump(self, partition: Partition, expected: int, offset: int) -> None:
        if offset < expected:
            raise LogTruncated(partition, Cursor(offset))
        if 0 <= expected < offset:
            oldest, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
            if oldest > expected:
                report_expired(partition, min(oldest, offset) - expected)

    def _take_notice(self, notice: confluent_kafka.Message, before: Mapping[Partition, Cursor]) -> list[Message]:
        """Act on the end of a partition, or on an error. Returns the messages of a damaged record batch."""
        error, offset, partition = cast(KafkaError, notice.error()), notice.offset() or 0, _partition(notice)
        if error.code() == KafkaError._PARTITION_EOF:
            if offset < before[partition].offset:
                raise LogTruncated(partition, Cursor(offset))
            if offset > (cursor := self._cursors[partition]).offset:  # past markers and aborted records
                self._check_jump(partition, cursor.offset, offset)
                self._cursors[partition] = cursor._replace(offset=offset)
        elif error.code() in DAMAGE and partition in before:
            stop_fetching(self._consumer, partition)
            end, unreadable = step_over(self._settings, partition, max(offset, self._cursors[partition].offset))
            self._cursors[partition] = Cursor(end)
            return unreadable
        elif error.fatal() or error.code() in clients.DENIALS:
            raise UserError(f"Kafka will not let us read {partition[0]}: {error.str()}")
        else:
            log.warning("cannot fetch, and will try again: %s", error.str())
        return []


class _ConsumedRecords:
    def __init__(self, records: Sequence[confluent_kafka.Message]) -> None:
        self._records = records

    def read(self, handle: int) -> tuple[bytes | None, bytes | None, Headers]:
        record = self._records[handle]
        return record.value(), record.key(), record.headers() or []  # type: ignore[return-value]

    def with_first_header(self, table: MessageTable, name: str) -> Positions:
        headers = (self._records[handle].headers() for handle in table.handles.tolist())
        return np.array([row for row, it in enumerate(headers) if it and it[0][0] == name], np.int64)


def _up_to_damage(events: Events) -> tuple[Events, Events]:
    """The messages, and the other events. Whatever follows a damaged record batch in its partition is left out."""
    records: Events = []
    notices: Events = []
    damaged = set[Partition]()
    for event in events:
        if not damaged or _partition(event) not in damaged:
            error = event.error()
            (notices if error else records).append(event)
            if error and error.code() in DAMAGE:
                damaged.add(_partition(event))
    return records, notices


def _partition(event: confluent_kafka.Message) -> Partition:
    return event.topic() or "", event.partition() or 0


def _table(records: Events) -> MessageTable:
    numbering: dict[tuple[str | None, int | None, int | None], int] = {}
    source = [numbering.setdefault((it.topic(), it.partition(), it.leader_epoch()), len(numbering)) for it in records]
    return MessageTable(
        Packed.of([record.value() or b"" for record in records]),
        np.array([record.offset() for record in records], np.int64),
        np.array(source, np.int64),
        np.arange(len(records)),
        [((topic or "", number or 0), NO_EPOCH if epoch is None else epoch) for topic, number, epoch in numbering],
        _ConsumedRecords(records),
    )
