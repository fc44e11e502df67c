"""How far a consumer group has come, as the brokers see it."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from flowwarden.kafka import clients
from flowwarden.kafka.fetching import Partition
from flowwarden.settings.servers import ServerSettings

# A broker that has just started, or has never had a group, takes a while to become a coordinator, and longer if it is
# busy. Kafka's own tools allow it a minute.
COORDINATOR_TIMEOUT = 60
_COORDINATOR_NOT_READY = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError._TRANSPORT,
}
_MAX_EVENTS = 1000


@dataclass(frozen=True)
class Position:
    topic: str
    partition: int
    committed: int | None
    oldest: int | None  # this and `end` are unknown while the partition's leader cannot be reached
    end: int | None

    @property
    def reachable(self) -> bool:
        return self.oldest is not None and self.end is not None

    @property
    def lag(self) -> int:
        if self.oldest is None or self.end is None:
            return 0
        return max(0, self.end - max(self.committed or 0, self.oldest))

    @property
    def expired(self) -> int:
        """Messages that retention has deleted and the group never read."""
        return 0 if self.committed is None else max(0, (self.oldest or 0) - self.committed)


def group_positions(settings: ServerSettings, group: str, topics: Sequence[str]) -> list[Position]:
    with contextlib.closing(PositionReader(settings, group, COORDINATOR_TIMEOUT)) as reader:
        return reader.read(topics)


class PositionReader:
    """Keeps its connections from one reading to the next, until it is closed.

    By default a reading fails at once while the group has no coordinator, which suits a caller that polls.
    """

    def __init__(self, settings: ServerSettings, group: str, coordinator_timeout: float = 0) -> None:
        self._settings, self._group, self._coordinator_timeout = settings, group, coordinator_timeout
        self._clients: tuple[AdminClient, Consumer] | None = None
        self._opened = contextlib.ExitStack()

    def read(self, topics: Sequence[str]) -> list[Position]:
        with clients.explaining(self._settings, f"Kafka at {','.join(self._settings.kafka)}"):
            admin, consumer = self._clients = self._clients or self._connect()
            # Polling renews their tokens, and takes the errors that have queued up.
            admin.poll(0)
            consumer.consume(_MAX_EVENTS, 0)
            cluster = admin.list_topics(timeout=clients.CONNECT_TIMEOUT)
            leaders = {
                (topic, number): partition.leader
                for topic in set(topics) & cluster.topics.keys()
                for number, partition in cluster.topics[topic].partitions.items()
            }
            committed = _committed_offsets(consumer, list(leaders), self._coordinator_timeout)
            led = {partition: leader for partition, leader in leaders.items() if leader in cluster.brokers}
            ends = list_offsets(admin, led, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)
            oldest = list_offsets(admin, {partition: led[partition] for partition in ends}, OffsetSpec.earliest())
        return [Position(*it, committed.get(it), oldest.get(it), ends.get(it)) for it in sorted(leaders)]

    def close(self) -> None:
        self._clients = None
        self._opened.close()

    def _connect(self) -> tuple[AdminClient, Consumer]:
        # A read-committed consumer would wait for open transactions.
        options = {"group.id": self._group, "isolation.level": "read_uncommitted", "log_level": 0}
        admin = self._opened.enter_context(clients.admin_client(self._settings))
        return admin, self._opened.enter_context(contextlib.closing(clients.consumer(self._settings, options)))


def _committed_offsets(consumer: Consumer, partitions: Sequence[Partition], timeout: float) -> dict[Partition, int]:
    """Asked by a consumer that never joins. librdkafka's admin client crashes if the coordinator has moved."""
    try:
        stored = clients.retrying(lambda: clients.committed(consumer, partitions), _COORDINATOR_NOT_READY, timeout)
    except KafkaException as error:
        # A search for the coordinator that is denied just times out. The denial comes as an event.
        if (event := consumer.poll(0)) is not None and (cause := event.error()) and cause.code() in clients.DENIALS:
            raise KafkaException(cause) from error
        raise
    return {(it.topic, it.partition): it.offset for it in stored if it.offset >= 0}


def list_offsets(
    admin: AdminClient,
    leaders: Mapping[Partition, int],
    spec: OffsetSpec,
    isolation: IsolationLevel = IsolationLevel.READ_COMMITTED,
    timeout: float = clients.CONNECT_TIMEOUT,
) -> dict[Partition, int]:
    """The offsets of those partitions whose leaders answer."""
    futures: dict[TopicPartition, Future[Any]] = {}
    for broker in set(leaders.values()):  # a request each, since one that times out fails all of its partitions
        wanted = {TopicPartition(*partition): spec for partition, leader in leaders.items() if leader == broker}
        futures |= admin.list_offsets(wanted, isolation_level=isolation, request_timeout=timeout)
    offsets = {}
    for place, future in futures.items():
        with contextlib.suppress(KafkaException):
            offsets[place.topic, place.partition] = future.result().offset
    return offsets


def group_members(settings: ServerSettings, group: str) -> dict[str, list[Partition]]:
    """Each member's partitions, by client id."""
    with clients.admin(settings) as admin:
        found = clients.retrying(
            lambda: admin.describe_consumer_groups([group])[group].result(), _COORDINATOR_NOT_READY, COORDINATOR_TIMEOUT
        )
    return {member.client_id: _partitions(member.assignment.topic_partitions) for member in found.members}


def store_offsets(settings: ServerSettings, group: str, topic: str, offsets: Mapping[int, int]) -> None:
    """Move a group that has no members."""
    request = [ConsumerGroupTopicPartitions(group, [TopicPartition(topic, *it) for it in offsets.items()])]
    with clients.admin(settings) as admin:
        clients.retrying(
            lambda: clients.checked(admin.alter_consumer_group_offsets(request)[group].result().topic_partitions),
            _COORDINATOR_NOT_READY,
            COORDINATOR_TIMEOUT,
        )


def _partitions(places: Iterable[TopicPartition]) -> list[Partition]:
    return [(place.topic, place.partition) for place in places]
