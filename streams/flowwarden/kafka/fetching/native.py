"""Keeps one fetch under way at each broker that leads a partition of ours, while the last one is being scored."""

import select
import time
from collections.abc import Mapping
from uuid import UUID

from confluent_kafka import KafkaException
from kafka import errors

from flowwarden.errors import UserError
from flowwarden.kafka.clients import CONNECT_TIMEOUT, client_id
from flowwarden.kafka.fetching.arena import FETCHED_BYTES, Arena
from flowwarden.kafka.fetching.interface import FetcherUnsupported, LogTruncated, TopicRecreated, report_expired
from flowwarden.kafka.fetching.leaders import Leader, Leaders
from flowwarden.kafka.fetching.messages import Batch, Cursor, Partition
from flowwarden.kafka.fetching.record_batches import BatchQueue
from flowwarden.kafka.fetching.requests import fetch_request
from flowwarden.kafka.fetching.responses import PartitionData, read_response
from flowwarden.kafka.fetching.unpacking import unpack
from flowwarden.settings import Settings

FETCH_BYTES = 24 << 20  # from all brokers together, and in a batch: this bounds memory, whatever the backlog
MIN_PARTITION_BYTES = 4 << 20  # a record batch that is cut off is sent again, and one can have 1 MB
BATCH_BYTES = 2 << 20  # at which the broker answers without waiting for `batch_wait`
IDLE_WAIT = 1.0
CONNECTING_POLL = 0.01
_WRONG_TOPIC_ID = (100, 103)  # UNKNOWN_TOPIC_ID, INCONSISTENT_TOPIC_ID


class NativeFetcher:
    def __init__(self, settings: Settings, cursors: Mapping[Partition, Cursor], topic_ids: Mapping[str, UUID]) -> None:
        if settings.kafka_sasl == "OAUTHBEARER":
            raise FetcherUnsupported("it cannot sign in with OAUTHBEARER")
        if not all(topic_id.int for topic_id in topic_ids.values()):
            raise FetcherUnsupported("the brokers give their topics no ids")
        self._settings = settings
        self._cursors = dict(cursors)  # to fetch from next
        self._topic_ids = {name: topic_id.bytes for name, topic_id in topic_ids.items()}
        self._topic_names = {topic_id: name for name, topic_id in self._topic_ids.items()}
        self._ends: dict[Partition, int] = {}
        self._leaders = Leaders(settings, list(cursors))
        self._arena = Arena()
        self._waiting = BatchQueue(list(cursors))
        self._client_id = client_id()

    def close(self) -> None:
        self._leaders.close()

    def next_batch(self, timeout: float) -> Batch | None:
        if not self._waiting:
            self._fetch(timeout)
        return unpack(self._arena, self._waiting, self._settings.batch_size, FETCH_BYTES) if self._waiting else None

    def _fetch(self, timeout: float) -> None:
        self._leaders.refresh()
        self._send_requests()
        poll = select.poll()
        for leader in self._leaders.connected():
            poll.register(leader.connection, select.POLLIN)
        ready, used = dict(poll.poll(1000 * (CONNECTING_POLL if self._leaders.connecting else timeout))), 0
        for leader in self._leaders.connected():
            try:
                if leader.connection.fileno() in ready:
                    start, used = used, used + leader.connection.receive_into(self._arena.view[used:FETCHED_BYTES])
                    self._take_response(leader, start, used)
                elif leader.due and time.monotonic() > leader.due:
                    raise TimeoutError("no answer")
            except (OSError, errors.KafkaError, KafkaException) as error:
                self._leaders.drop(leader, error)
        self._send_requests()

    def _send_requests(self) -> None:
        leaders = self._leaders.connected()
        for leader in leaders:
            if leader.due:
                continue
            if not leader.partitions or leader.connection.must_sign_in_again:
                self._leaders.drop(leader)
                continue
            # The broker closes our batches: by size or time while records flow, and at once after a lull.
            behind = not leader.answered or any(self._is_behind(partition) for partition in leader.partitions)
            wait, enough = (self._settings.batch_wait, BATCH_BYTES) if leader.busy or behind else (IDLE_WAIT, 1)
            leader.partitions.rotate(-1)  # it fills the response from the first one on
            request = fetch_request(
                self._client_id,
                wait,
                min_bytes=1 if behind else enough,
                max_bytes=MIN_PARTITION_BYTES if leader.compressed else FETCH_BYTES // len(leaders),
                partition_bytes=max(FETCH_BYTES // len(self._cursors), MIN_PARTITION_BYTES),
                cursors=[(self._topic_ids[it[0]], it[1], self._cursors[it]) for it in leader.partitions],
            )
            try:
                leader.connection.send_encoded(request)
                leader.due = time.monotonic() + wait + leader.throttled + CONNECT_TIMEOUT
            except OSError as error:
                self._leaders.drop(leader, error)

    def _take_response(self, leader: Leader, start: int, stop: int) -> None:
        response = read_response(self._arena.bytes, start, stop)
        if response.error:
            raise errors.for_code(response.error)()
        leader.due, leader.answered, leader.busy, leader.throttled = None, True, False, response.throttled
        for fetched in response.partitions:
            partition = self._topic_names[fetched.topic_id], fetched.number
            if fetched.error:
                self._take_error(leader, partition, fetched.error)
            else:
                self._take_records(leader, partition, fetched)

    def _take_error(self, leader: Leader, partition: Partition, code: int) -> None:
        if issubclass(error := errors.for_code(code), errors.AuthorizationError):
            raise UserError(f"Kafka will not let us read {partition[0]}: {error.message}")
        if code in _WRONG_TOPIC_ID:
            raise TopicRecreated(partition[0])
        if error is errors.OffsetOutOfRangeError:
            self._leave_gap(leader, partition)
        else:
            self._leaders.pause(leader, partition, error.__name__)

    def _take_records(self, leader: Leader, partition: Partition, fetched: PartitionData) -> None:
        wanted = self._cursors[partition].offset
        if diverges_at := fetched.diverges_at:
            raise LogTruncated(partition, diverges_at._replace(offset=min(diverges_at.offset, wanted)))
        self._leaders.answered(partition)
        self._ends[partition] = fetched.end
        if added := self._waiting.add(self._arena.bytes, partition, fetched, max(wanted, 0)):
            leader.busy, (self._cursors[partition], leader.compressed) = True, added
        elif wanted < 0:
            self._move_to(partition, 0)

    def _leave_gap(self, leader: Leader, partition: Partition) -> None:
        """Move a cursor that lies outside the log."""
        (oldest, end), cursor = self._leaders.watermarks(partition), self._cursors[partition]
        if cursor.offset < oldest:
            if cursor.offset >= 0:
                report_expired(partition, oldest - cursor.offset)
            self._move_to(partition, oldest)
        elif cursor.offset > end or cursor.epoch >= 0:
            # The leader does not know the cursor's epoch, or it has none, so the logs may diverge anywhere.
            raise LogTruncated(partition, Cursor(oldest))
        else:
            self._leaders.pause(leader, partition, "its offset is out of range")

    def _move_to(self, partition: Partition, offset: int) -> None:
        """The empty batch has the offset committed."""
        self._cursors[partition] = Cursor(offset)
        self._waiting.add_empty(partition, offset)

    def _is_behind(self, partition: Partition) -> bool:
        return self._cursors[partition].offset < self._ends.get(partition, 0)
