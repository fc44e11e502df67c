"""A worker never sits alive and idle, on any one of its partitions.

Where Kafka is at fault, it waits and says that it is not ready. Where it is stalled for another reason, it exits.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, OffsetSpec

from flowwarden import metrics
from flowwarden.errors import Unavailable
from flowwarden.kafka import clients
from flowwarden.kafka.fetching import Partition
from flowwarden.kafka.group_reader import GroupReader
from flowwarden.kafka.groups import list_offsets
from flowwarden.kafka.progress import PartitionProgress
from flowwarden.kafka.topics import ensure_topics
from flowwarden.settings import Settings
from flowwarden.worker.exit import exit_now
from flowwarden.worker.topics import worker_topics

PROBE_TIMEOUT = 2
PARTITION_GRACE = 15  # seconds without a commit, beyond two commit intervals, after which a partition is stuck
TOPIC_CHECK_INTERVAL = 30  # a topic that is missing twice in a row is created: whoever deleted it had time to do so
COMPILER = "the compiler"

log = logging.getLogger(__name__)


class Health:
    def __init__(self, settings: Settings) -> None:
        self.readers: Sequence[GroupReader] = ()
        self.waiting_for: str | None = "Kafka"  # what start-up still lacks
        self.reading_since = time.time()  # without a break
        self._settings = settings
        self._kafka_away = False
        self._missing_inputs: list[str] = []
        self._missing_at_last_check: set[str] = set()
        self._topic_check_due = time.monotonic() + TOPIC_CHECK_INTERVAL
        self._stall_clock_start = time.monotonic()  # time without Kafka, or suspended, does not count as a stall
        self._last_unreachable: dict[Partition, float] = {}
        self._exported: set[Partition] = set()

    @property
    def not_ready(self) -> str | None:
        if self._kafka_away:
            return "Kafka is away"
        if self.waiting_for:
            return f"waiting for {self.waiting_for}"
        if self._missing_inputs:
            return f"the topic {self._missing_inputs[0]} is missing"
        if unreachable := [partition for _, partition, progress in self._partitions() if not progress.reachable]:
            return f"no leader answers for {_names(unreachable)}"
        now, grace = time.monotonic(), PARTITION_GRACE + 2 * self._settings.commit_interval
        for reader in self.readers:
            failed_at, failure = reader.kafka_failure or (0.0, "")
            cause = f": {failure}" if failure and now - failed_at < 60 else ""
            if stuck := [
                it for it, progress in reader.progress.partitions.items() if now - progress.progressed > grace
            ]:
                return f"nothing is committed for {_names(stuck)}{cause}"
            if not reader.joined:
                return f"joining the group {reader.group}{cause}"
        return None

    @property
    def stall(self) -> str | None:
        """Reported from half the stall timeout on, so that a probe sees it before the worker gives up."""
        return self._stalled_for(self._settings.stall_timeout / 2)

    def watch(self, stopping: threading.Event) -> None:
        """Ends the process once the worker has stalled: an agent may be what is stuck, so it cannot be told."""
        admin, checked = clients.admin_client(self._settings), time.monotonic()
        while not stopping.wait(1):
            self._probe(admin)
            # If this thread was held up, the whole process was suspended, which is no fault of the readers.
            if time.monotonic() - checked > 1 + 2 * PROBE_TIMEOUT:
                self._stall_clock_start = time.monotonic()
            checked = time.monotonic()
            self._export()
            if stall := self._stalled_for(self._settings.stall_timeout):
                exit_now(Unavailable(stall))

    def _partitions(self) -> Iterator[tuple[GroupReader, Partition, PartitionProgress]]:
        for reader in self.readers:
            for partition, progress in reader.progress.partitions.items():
                yield reader, partition, progress

    def _stalled_for(self, limit: float) -> str | None:
        def last_kafka_failure(reader: GroupReader) -> float:
            return reader.kafka_failure[0] if reader.kafka_failure else 0.0

        since = {
            f"the group {reader.group}": max(reader.heartbeat, last_kafka_failure(reader)) for reader in self.readers
        }
        for reader, partition, progress in self._partitions():
            latest = max(progress.progressed, last_kafka_failure(reader), self._last_unreachable.get(partition, 0.0))
            since[_names([partition])] = latest + self._settings.commit_interval
        if self.waiting_for == COMPILER:  # which may take minutes on a share of a core, and cannot hang
            self._stall_clock_start = time.monotonic()
        if self.waiting_for:
            since = {f"waiting for {self.waiting_for}": self._stall_clock_start}
        for what, when in since.items():
            if (idle := time.monotonic() - max(when, self._stall_clock_start)) > limit:
                return f"no progress for {idle:.0f} seconds: {what}"
        return None

    def _probe(self, admin: AdminClient) -> None:
        try:
            self._probe_partitions(admin)
            self._restore_topics(admin)
            away = False
        except (KafkaException, Unavailable):
            away = True
        admin.poll(0)
        if away or self._missing_inputs:
            self._stall_clock_start = time.monotonic()
        if away != self._kafka_away:
            where = ",".join(self._settings.kafka)
            log.log(logging.ERROR if away else logging.INFO, "Kafka at %s is %s", where, "away" if away else "back")
        self._kafka_away = away

    def _probe_partitions(self, admin: AdminClient) -> None:
        """Ask the leaders for their ends ourselves: a fetcher that is stuck cannot know how far behind it is."""
        owned = {partition for _, partition, _ in self._partitions()}
        leaders, missing = {}, []
        for topic in [topic for reader in self.readers for topic in reader.topics] or self._settings.flow_topics[:1]:
            cluster = admin.list_topics(topic, PROBE_TIMEOUT)
            if _is_missing(cluster.topics[topic].error):
                missing.append(topic)
            for number, known in cluster.topics[topic].partitions.items():
                if (topic, number) in owned and known.leader in cluster.brokers:
                    leaders[topic, number] = known.leader
        ends = list_offsets(admin, leaders, OffsetSpec.latest(), timeout=PROBE_TIMEOUT)
        for reader in self.readers:
            reader.progress.probed(owned, ends)
        self._last_unreachable |= dict.fromkeys(owned - ends.keys(), time.monotonic())
        self._missing_inputs = missing

    def _restore_topics(self, admin: AdminClient) -> None:
        if self.waiting_for or time.monotonic() < self._topic_check_due:
            return
        self._topic_check_due = time.monotonic() + TOPIC_CHECK_INTERVAL
        missing = [
            topic
            for topic in worker_topics(self._settings)
            if _is_missing(admin.list_topics(topic.name, PROBE_TIMEOUT).topics[topic.name].error)
        ]
        overdue = [topic for topic in missing if topic.name in self._missing_at_last_check]
        self._missing_at_last_check = {topic.name for topic in missing}
        if overdue:
            log.error("creating the deleted topics again: %s", ", ".join(topic.name for topic in overdue))
            ensure_topics(self._settings, overdue)

    def _export(self) -> None:
        not_ready, now = self.not_ready, time.monotonic()
        metrics.READY.set(not_ready is None)
        if not_ready:
            self.reading_since = time.time()
        if self.readers:
            metrics.LAST_PROGRESS.set(time.time() - (now - min(reader.heartbeat for reader in self.readers)))
        owned = {partition: progress for _, partition, progress in self._partitions()}
        for partition in self._exported - owned.keys():
            metrics.LAG.remove(*partition)
            metrics.PARTITION_STALLED.remove(*partition)
        for partition, progress in owned.items():
            metrics.LAG.labels(*partition).set(progress.lag)
            metrics.PARTITION_STALLED.labels(*partition).set(int(now - progress.progressed))
        self._exported = set(owned)


def _is_missing(error: KafkaError | None) -> bool:
    return error is not None and error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART


def _names(partitions: Sequence[Partition]) -> str:
    return ", ".join(f"{topic}[{number}]" for topic, number in sorted(partitions))
