"""One member of a consumer group: fetches batches, and keeps its handler in step with what is committed.

Rebalances are eager (every partition is given up, then a new share assigned), so a handler has only two cases:
it owns a set of partitions from their committed offsets on, or it owns nothing.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from flowwarden import metrics
from flowwarden.broker import clients
from flowwarden.broker.sender import Outgoing, Sender
from flowwarden.errors import UserError
from flowwarden.settings import Settings
from flowwarden.worker.checkpoint import REFUSALS, TIMEOUT, Checkpoint, NotCommitted, Partition

IDLE_POLL = 0.25
OPTIONS = {
    "partition.assignment.strategy": "roundrobin",
    "auto.offset.reset": "error",  # so that we see, and count, what retention deleted
    "enable.partition.eof": True,
    "enable.auto.offset.store": False,
    # What is fetched ahead bounds memory, whatever the backlog.
    "queued.max.messages.kbytes": 24 << 10,
    "fetch.max.bytes": 4 << 20,
    "max.partition.fetch.bytes": 2 << 20,
    "fetch.queue.backoff.ms": 2,
    "topic.metadata.refresh.interval.ms": 30_000,
}

log = logging.getLogger(__name__)


@dataclass
class Batch:
    messages: list[Message]
    # Partitions that this batch reads to their present end.
    ended: set[Partition] = field(default_factory=set)


class Handler(Protocol):
    """No two of these calls overlap."""

    def assigned(self, partitions: Sequence[Partition]) -> None:
        """These partitions are ours, and will be read from their committed offsets."""

    def handle(self, batch: Batch) -> None: ...

    def drain(self) -> list[Outgoing]:
        """Records to write in one transaction with the offsets of all that has been handled. Also called when idle."""

    def revoked(self) -> None:
        """Forget everything: whatever is not committed will be read again, here or elsewhere."""


class Reader:
    def __init__(
        self, settings: Settings, group: str, topics: Sequence[str], handler: Handler, senders: Sequence[Sender]
    ) -> None:
        self.group = group
        self.lag: dict[Partition, int] = {}
        self.progressed = time.monotonic()
        self._settings = settings
        self._topics = topics
        self._handler = handler
        self._checkpoint = Checkpoint(settings, group, senders)
        self._consumer: Consumer
        self._membership: object | None = None
        self._share: list[Partition] = []
        self._loaded = False  # whether the handler and `_handled` are in step with the committed offsets
        self._handled: dict[Partition, int] = {}
        self._committed: dict[Partition, int] = {}
        self._fetched: dict[Partition, int] = {}
        self._behind: set[Partition] = set()
        self._commit_due = 0.0

    @property
    def joined(self) -> bool:
        return self._loaded

    def open(self) -> None:
        self.progressed = time.monotonic()
        session = round(self._settings.session_timeout * 1000)
        timing = {
            "session.timeout.ms": session,
            "heartbeat.interval.ms": min(1000, session // 3),
            "max.poll.interval.ms": max(session, 300_000),
        }
        self._consumer = clients.consumer(self._settings, OPTIONS | timing | {"group.id": self.group})
        self._consumer.subscribe(list(self._topics), self._on_assign, self._on_revoke, self._on_lost)

    def close(self) -> None:
        """Commit what has been handled, and leave the group."""
        self._hand_over()
        self._consumer.close()

    def next_batch(self) -> Batch | None:
        """Take the last batch as handled, commit if that is due, and fetch until a batch closes by size or time."""
        self._handled |= self._fetched
        self._fetched = {}
        try:
            if self._membership is not None and not self._loaded:
                self._load()
            if self._loaded and time.monotonic() >= self._commit_due:
                self._commit()
        except (NotCommitted, KafkaException) as error:
            log.warning("%s goes back to its committed offsets: %s", self.group, error)
            self._forget()
        return self._fetch()

    def _fetch(self) -> Batch | None:
        messages = self._consumer.consume(1, IDLE_POLL)
        if messages and self._loaded and self._settings.batch_size > 1:
            messages += self._consumer.consume(self._settings.batch_size - 1, self._settings.batch_wait)
        events = list(filter(Message.error, messages))
        if events:
            messages = [message for message in messages if not message.error()]
        for event in events:
            self._raise_if_refused(event)
        # After a rebalance inside `consume` the messages are stale; `_load` fetches them again if they are still ours.
        if not self._loaded:
            return None
        batch = Batch(messages)
        if len(self._topics) == 1:
            newest = dict(zip(map(Message.partition, messages), messages, strict=True)).values()
        else:
            places = zip(map(Message.topic, messages), map(Message.partition, messages), strict=True)
            newest = dict(zip(places, messages, strict=True)).values()  # type: ignore[assignment]
        self._fetched = {_partition(message): (message.offset() or 0) + 1 for message in newest}
        self._behind.update(self._fetched)
        for event in events:
            self._note(event, batch)
        self._behind -= batch.ended
        if messages or not self._behind:
            self.progressed = time.monotonic()
        return batch if messages or batch.ended else None

    def _raise_if_refused(self, event: Message) -> None:
        error = event.error()
        if error and (error.fatal() or error.code() in REFUSALS):
            raise UserError(f"Kafka will not let {self.group} read {', '.join(self._topics)}: {error.str()}")

    def _note(self, event: Message, batch: Batch) -> None:
        error, partition = event.error(), _partition(event)
        if error is None:
            return
        if error.code() == KafkaError._PARTITION_EOF:
            # The end lies past any transaction markers and aborted records after the last message.
            if (end := event.offset() or 0) >= self._fetched.get(partition, 0):
                self._fetched[partition] = end
                batch.ended.add(partition)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._skip_to_oldest(partition)
        else:
            log.warning("%s: %s", self.group, error.str())

    def _skip_to_oldest(self, partition: Partition) -> None:
        wanted = self._handled | self._fetched
        try:
            oldest, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), TIMEOUT)
        except KafkaException:
            oldest = wanted.get(partition, OFFSET_BEGINNING)  # asking for it again brings us back here
        if (missed := oldest - wanted.get(partition, oldest)) > 0:
            metrics.EXPIRED.labels(partition[0]).inc(missed)
            log.error("retention deleted %d messages of %s[%d] before they were read", missed, *partition)
        self._fetched[partition] = oldest
        self._seek(wanted | self._fetched)

    def _commit(self) -> None:
        self._commit_due = time.monotonic() + self._settings.commit_interval
        records = self._handler.drain()
        offsets = {partition: offset for partition, offset in self._handled.items() if offset >= 0}
        if records or offsets != self._committed:
            self._checkpoint.commit(offsets, records, self._membership)
            self._committed = offsets
        else:
            self._checkpoint.wait()
        self.lag = {partition: self._lag(partition) for partition in self._share}

    def _lag(self, partition: Partition) -> int:
        oldest, end = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        return max(0, end - max(self._handled.get(partition, 0), oldest))

    def _load(self) -> None:
        self._checkpoint.connect()
        places = [TopicPartition(*partition) for partition in self._share]
        stored = self._consumer.committed(places, TIMEOUT) if places else []
        if failure := next((place.error for place in stored if place.error), None):
            raise KafkaException(failure)
        self._handled = {(place.topic, place.partition): place.offset for place in stored if place.offset >= 0}
        self._committed = dict(self._handled)
        self._behind = set(self._share)
        self._handler.assigned(self._share)
        self._seek(self._handled)
        self._loaded = True

    def _seek(self, offsets: dict[Partition, int]) -> None:
        self._consumer.assign([TopicPartition(*place, offsets.get(place, OFFSET_BEGINNING)) for place in self._share])

    def _hand_over(self) -> None:
        self._handled |= self._fetched
        try:
            if self._loaded:
                self._commit()
                self._checkpoint.wait()
        except NotCommitted as error:
            log.warning("%s could not commit before giving up its partitions: %s", self.group, error)
        self._membership = None
        self._forget()

    def _forget(self) -> None:
        self._checkpoint.abandon()
        self._loaded = False
        self._handled, self._fetched, self.lag = {}, {}, {}
        self._handler.revoked()

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._share = [(place.topic, place.partition) for place in partitions]
        self._membership = consumer.consumer_group_metadata()
        consumer.assign([])  # fetching starts in `_load`
        log.info("%s has %d partitions", self.group, len(partitions))

    def _on_revoke(self, *_: object) -> None:
        self._hand_over()

    def _on_lost(self, *_: object) -> None:
        log.warning("%s lost its partitions; what it had not committed will be read again", self.group)
        self._membership = None
        self._forget()


def _partition(message: Message) -> Partition:
    return message.topic() or "", message.partition() or 0
