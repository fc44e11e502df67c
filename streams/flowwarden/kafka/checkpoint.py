"""Why nothing is lost, and nothing is counted twice: the one place where offsets are committed."""

import contextlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from flowwarden.errors import UserError
from flowwarden.kafka import clients
from flowwarden.kafka.fetching import Partition
from flowwarden.kafka.writer import REFUSALS, TopicWriter, Undelivered
from flowwarden.settings.servers import ServerSettings

TIMEOUT = 10

# If the group's coordinator has left the cluster, librdkafka waits without a time-out (its issues 5456 and 5511). It
# asks for the new one only when one connection changes state while another is up. So the idle connection to the
# transaction coordinator is closed, and requests for metadata, at most 12 seconds apart, keep another one open.
_FIND_NEW_COORDINATOR = {
    "connections.max.idle.ms": 20_000,
    "topic.metadata.refresh.interval.ms": 4_000,
    "metadata.max.age.ms": 900_000,  # the default, which would otherwise shrink with the interval
}


@dataclass(frozen=True)
class OutputRecord:
    """A record to write in the transaction of a commit."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int = -1  # -1 leaves the choice to the key


class NotCommitted(Exception):
    """A commit failed, or its fate is unknown. The reader must go back to the offsets that Kafka has."""


class Checkpoint:
    def __init__(
        self,
        settings: ServerSettings,
        group: str,
        writers: Sequence[TopicWriter],
        on_commit: Callable[[Mapping[Partition, int]], None],
    ) -> None:
        self._settings = settings
        self._writers = writers
        self._on_commit = on_commit
        self._id = f"{group}-{uuid.uuid4().hex}"
        self._producer: Producer | None = None
        self._thread = ThreadPoolExecutor(1, "commit")
        self._running: Future[None] | None = None

    def commit(self, offsets: list[TopicPartition], records: Sequence[OutputRecord], membership: object) -> None:
        # 1. The commit before this one has succeeded, so there is no gap.
        self.wait()
        # 2. The broker has every alert and dead letter that these offsets caused.
        try:
            for writer in self._writers:
                writer.flush()
        except Undelivered as error:
            raise NotCommitted(error) from error
        # 3. The handler's records and the offsets are written in one transaction: both or neither. The broker checks
        #    `membership`, so a worker that has lost its partitions commits nothing. Reading goes on meanwhile.
        self._running = self._thread.submit(self._transact, self.connect(), offsets, records, membership)

    def wait(self) -> bool:
        """Wait for the commit that is under way. Returns whether there was one."""
        running, self._running = self._running, None
        try:
            if running:
                running.result(TIMEOUT)
        except KafkaException as error:
            self._producer = None
            raise _explained(error) from error
        except TimeoutError:
            # The next producer fences this one before any offset is read again. It is freed when its call returns.
            self._thread.shutdown(wait=False)
            self._producer, self._thread = None, ThreadPoolExecutor(1, "commit")
            raise NotCommitted("the transaction did not end") from None
        return running is not None

    def abandon(self) -> None:
        """Let what is under way end, however it ends: it belongs to offsets that will be read again."""
        with contextlib.suppress(NotCommitted):
            self.wait()
        for writer in self._writers:
            with contextlib.suppress(Undelivered):
                writer.flush()

    def connect(self) -> Producer:
        """A new producer under the same id also settles any transaction that the last one left open."""
        if self._producer is None:
            options = {
                "transactional.id": self._id,
                "transaction.timeout.ms": TIMEOUT * 1000,
                "message.max.bytes": 1_000_000_000,
                "batch.size": 512 << 10,
                "queue.buffering.max.messages": 0,
                "retry.backoff.ms": 10,
            }
            producer = clients.producer(self._settings, options | _FIND_NEW_COORDINATOR)
            try:
                producer.init_transactions(TIMEOUT)
            except KafkaException as error:
                raise _explained(error) from error
            self._producer = producer
        return self._producer

    def _transact(
        self, producer: Producer, offsets: list[TopicPartition], records: Sequence[OutputRecord], membership: object
    ) -> None:
        producer.begin_transaction()
        for record in records:
            producer.produce(record.topic, record.value, record.key, record.partition)
        if offsets:
            producer.send_offsets_to_transaction(offsets, membership, TIMEOUT)
        producer.commit_transaction(TIMEOUT)
        self._on_commit({(place.topic, place.partition): place.offset for place in offsets})


def _explained(error: KafkaException) -> Exception:
    cause: KafkaError = error.args[0]
    if cause.code() in REFUSALS:
        return UserError(f"Kafka refuses our transaction, so nothing more is committed: {cause.str()}")
    return NotCommitted(cause.str())
