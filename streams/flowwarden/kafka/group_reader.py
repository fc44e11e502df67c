"""One member of a consumer group: fetches batches, and keeps its handler in step with what is committed.

Rebalances are eager (every partition is given up, then a new share assigned), so a handler has only two cases:
it owns a set of partitions from their committed offsets on, or it owns nothing. Every failure is repaired the same
way, by a rewind: the handler is revoked, and assigned again at the committed offsets.
"""

import logging
import time
from collections import deque
from collections.abc import Sequence
from uuid import UUID

from confluent_kafka import Consumer, KafkaException, TopicPartition

from flowwarden import metrics
from flowwarden.errors import Unavailable, UserError
from flowwarden.kafka import clients, offsets
from flowwarden.kafka.backoff import Backoff
from flowwarden.kafka.checkpoint import Checkpoint, NotCommitted
from flowwarden.kafka.dead_letters import DeadLetterWriter
from flowwarden.kafka.fetching import (
    Batch,
    Cursor,
    Fetcher,
    FetcherUnsupported,
    LibrdkafkaFetcher,
    LogTruncated,
    NativeFetcher,
    Partition,
    PositionLost,
)
from flowwarden.kafka.fetching.unpacking import MAX_RECORD_BATCH_BYTES
from flowwarden.kafka.handler import Assignment, Handler, HandlerBroken
from flowwarden.kafka.isolation import FaultIsolator
from flowwarden.kafka.progress import GroupProgress
from flowwarden.kafka.reader import MissingTopic
from flowwarden.kafka.topics import topic_ids
from flowwarden.kafka.writer import TopicWriter
from flowwarden.settings import Settings

IDLE_POLL = 0.25
OVERSIZE = 1.25  # a batch may exceed `batch_size` by this factor, so that none is made for a handful of messages
OPTIONS = {
    "group.protocol": "classic",  # the new protocol has no eager rebalances, and refuses our session settings
    "partition.assignment.strategy": "roundrobin",
    "topic.metadata.refresh.interval.ms": 10_000,
}
UNREADABLE = f"a Kafka record batch that is damaged, older than Kafka 0.11, or over {MAX_RECORD_BATCH_BYTES >> 20} MB"
KAFKA_FAILURES = (NotCommitted, KafkaException, Unavailable, MissingTopic)

log = logging.getLogger(__name__)


class _HandlerRaised(Exception):
    """The isolator has been told, and a rewind is due."""


class GroupReader:
    """`writers` are those that the handler sends to. Each commit waits for them."""

    def __init__(
        self,
        settings: Settings,
        group: str,
        topics: Sequence[str],
        handler: Handler,
        writers: Sequence[TopicWriter] = (),
    ) -> None:
        self.group = group
        self.topics = topics
        self.progress = GroupProgress()
        self.heartbeat = time.monotonic()  # when it last came back for a batch, as a member of its group
        self.kafka_failure: tuple[float, str] | None = None  # when and why it last had to rewind on Kafka's account
        self._settings = settings
        self._handler = handler
        self._dead_letters = DeadLetterWriter(settings)
        self._checkpoint = Checkpoint(settings, group, [*writers, self._dead_letters], self.progress.committed)
        self._isolator = FaultIsolator()
        self._fetcher_type: type[Fetcher] = NativeFetcher if settings.fetcher == "auto" else LibrdkafkaFetcher
        self._consumer: Consumer
        self._membership: object | None = None
        self._truncation: LogTruncated | None = None  # found, and not yet acted on
        self._backoff = Backoff()
        self._resume_due = self._commit_due = 0.0
        # These last from one `_resume` to the next rewind.
        self._fetcher: Fetcher | None = None
        self._topic_ids: dict[str, UUID] = {}
        self._pending: deque[Batch] = deque()
        self._handled: dict[Partition, Cursor] = {}
        self._committed: dict[Partition, Cursor] = {}
        self._skipped: dict[Partition, list[int]] = {}
        self._handler_raised = False

    @property
    def joined(self) -> bool:
        return self._fetcher is not None

    @property
    def lag(self) -> dict[Partition, int]:
        return {partition: progress.lag for partition, progress in self.progress.partitions.items()}

    def open(self) -> None:
        self.heartbeat = time.monotonic()
        session = round(self._settings.session_timeout * 1000)
        timing = {
            "session.timeout.ms": session,
            "heartbeat.interval.ms": min(1000, session // 3),
            "max.poll.interval.ms": max(session, 300_000),
        }
        self._consumer = clients.consumer(self._settings, OPTIONS | timing | {"group.id": self.group})
        self._consumer.subscribe(list(self.topics), self._on_assign, self._on_revoke, self._on_lost)

    def close(self) -> None:
        """Commit what has been handled, and leave the group."""
        self._on_revoke()
        self._consumer.close()

    def next_batch(self) -> Batch | None:
        """Commit if that is due, and fetch until a batch closes by size or time. The caller passes it to `handle`."""
        if self._handler_raised:
            self._rewind()
        self._poll_group()
        try:
            if self._membership is not None and not self._fetcher and time.monotonic() >= self._resume_due:
                self._resume()
            if not self._fetcher:
                return None
            self.heartbeat = time.monotonic()
            if self.heartbeat >= self._commit_due or (self._isolator.batch_limit and self._isolator.uncommitted):
                self._commit()
            return self._fetch(self._fetcher)
        except FetcherUnsupported as reason:
            log.info("%s fetches through librdkafka; the native fetcher cannot, as %s", self.group, reason)
            self._fetcher_type = LibrdkafkaFetcher
            self._commit_and_rewind()
        except PositionLost as loss:
            log.error("%s: %s", self.group, loss)
            truncated = isinstance(loss, LogTruncated)
            metrics.LOG_RESETS.labels(self.group, "truncated" if truncated else "recreated").inc()
            self._commit_and_rewind()
            self._truncation, self._isolator = loss if isinstance(loss, LogTruncated) else None, FaultIsolator()
            self._resume_due = time.monotonic() + self._backoff.next_delay()
        except KAFKA_FAILURES as error:
            log.warning("%s goes back to its committed offsets: %s", self.group, error)
            self._rewind()
            self.kafka_failure = time.monotonic(), str(error)
            self._resume_due = time.monotonic() + self._backoff.next_delay()
        except _HandlerRaised:
            self._rewind()
        return None

    def handle(self, batch: Batch) -> None:
        self._isolator.handling(batch)
        try:
            taken = self._handler.handle(batch)
        except Exception as error:
            self._note_handler_error(error)
            self._handler_raised = True  # the rewind is left to `next_batch`
            return
        if taken is not None and taken < len(batch.messages):
            batch = self._cut(batch, taken)
        for message in batch.unreadable:
            self._dead_letters.send_letter(message, "unreadable_batch", UNREADABLE)
        self._handled |= batch.cursors

    def _poll_group(self) -> None:
        event = self._consumer.poll(0 if self._fetcher else IDLE_POLL)  # which calls us back about rebalances
        if event is not None and (problem := event.error()):
            if problem.fatal() or problem.code() in clients.DENIALS:
                raise UserError(f"Kafka will not let {self.group} read {', '.join(self.topics)}: {problem.str()}")
            log.warning("%s: %s", self.group, problem.str())

    def _fetch(self, fetcher: Fetcher) -> Batch | None:
        batch = self._pending.popleft() if self._pending else fetcher.next_batch(IDLE_POLL)
        if batch is None:
            return None
        if limit := self._isolator.batch_limit:
            batch = self._cut(batch, limit)
        elif len(batch.messages) > self._settings.batch_size * OVERSIZE:
            batch = self._cut(batch, self._settings.batch_size)
        culprit = self._isolator.culprit
        if not culprit or (row := batch.messages.find(culprit.partition, culprit.offset)) is None:
            return batch
        if row or batch.unreadable:
            return self._cut(batch, row)
        self._dead_letters.send_letter(batch.messages.message(0), "agent_error", culprit.detail)
        self._skipped[culprit.partition].append(culprit.offset)
        self._handled |= self._cut(batch, 1).cursors
        self._commit()
        self._isolator.culprit = None
        return None

    def _cut(self, batch: Batch, count: int) -> Batch:
        """The first `count` messages. The rest come next."""
        if count < len(batch.messages):
            batch, rest = batch.split(count)
            self._pending.appendleft(rest)
        return batch

    def _commit(self) -> None:
        self._commit_due = time.monotonic() + self._settings.commit_interval
        try:
            records = self._handler.drain()
        except Exception as error:
            self._note_handler_error(error)
            raise _HandlerRaised from error
        if self._checkpoint.wait():
            self._backoff.reset()
        if records or self._handled != self._committed:
            self._committed = dict(self._handled)
            places = offsets.to_commit(self._committed, self._skipped, self._topic_ids)
            self._checkpoint.commit(places, records, self._membership)
        self._isolator.committed()

    def _note_handler_error(self, error: Exception) -> None:
        if isinstance(error, HandlerBroken | UserError | MemoryError):
            raise error
        if not self._isolator.batch_limit:
            log.error("%s raised, and looks for the message at fault", self.group, exc_info=error)
            metrics.AGENT_ERRORS.labels(self.group).inc()
        self._isolator.failed(error)

    def _resume(self) -> None:
        """Bring the handler to the committed offsets, and fetch from there."""
        self._checkpoint.connect()
        partitions = list(self.progress.partitions)
        with clients.admin(self._settings) as admin:
            self._topic_ids = topic_ids(admin, {topic for topic, _ in partitions})
        self._committed, self._skipped = offsets.load(self._consumer, partitions, self._topic_ids)
        self.progress.committed({it: cursor.offset for it, cursor in self._committed.items() if cursor.offset >= 0})
        self._handled = dict(self._committed)
        if (cut := self._truncation) and cut.partition in self._handled:
            self._handled[cut.partition] = min(cut.cursor, self._handled[cut.partition], key=lambda it: it.offset)
            self._skipped[cut.partition] = [it for it in self._skipped[cut.partition] if it < cut.cursor.offset]
        fetcher = self._fetcher_type(self._settings, self._handled, self._topic_ids)
        starts = {partition: max(cursor.offset, 0) for partition, cursor in self._handled.items()}
        try:
            self._handler.assigned(Assignment(self._settings, starts, self._skipped))
        except BaseException:
            fetcher.close()
            raise
        self._fetcher, self._truncation = fetcher, None

    def _commit_and_rewind(self) -> None:
        try:
            if self._fetcher and not self._handler_raised:
                self._commit()
                self._checkpoint.wait()
        except (*KAFKA_FAILURES, _HandlerRaised) as error:
            log.warning("%s could not commit what it had handled, which will be read again: %s", self.group, error)
        self._rewind()

    def _rewind(self) -> None:
        self._checkpoint.abandon()
        if self._fetcher:
            self._fetcher.close()
        self._fetcher, self._handler_raised = None, False
        self._pending.clear()
        self._isolator.rewound()
        self._handler.revoked()

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.progress.assigned((place.topic, place.partition) for place in partitions)
        self._membership, self._resume_due = consumer.consumer_group_metadata(), 0.0
        consumer.assign([])  # this consumer keeps our membership, and fetches nothing
        log.info("%s has %d partitions", self.group, len(partitions))

    def _on_revoke(self, *_: object) -> None:
        self._commit_and_rewind()
        self._release()

    def _on_lost(self, *_: object) -> None:
        log.warning("%s lost its partitions; what it had not committed will be read again", self.group)
        self._rewind()
        self._release()

    def _release(self) -> None:
        self._membership = self._truncation = None
        self.progress.assigned([])
