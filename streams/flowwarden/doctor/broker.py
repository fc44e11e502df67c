"""Kafka: that every broker answers, and that the workers' group can commit."""

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from confluent_kafka import KafkaError, KafkaException

from flowwarden.doctor.result import CheckResult
from flowwarden.errors import Unavailable
from flowwarden.kafka import clients, diagnosis
from flowwarden.kafka.groups import COORDINATOR_TIMEOUT, group_members, group_positions, store_offsets
from flowwarden.settings import Settings
from flowwarden.worker.topics import worker_groups

QUIET = {"log_level": 0}
TOO_FEW_BROKERS = (
    "With fewer than three brokers, lower their offsets.topic.replication.factor, "
    "transaction.state.log.replication.factor and transaction.state.log.min.isr."
)


def check_connection(settings: Settings) -> Iterator[CheckResult]:
    given = _diagnose(settings, list(settings.kafka))
    brokers = sorted({broker for found in given.values() for broker in found.advertised})
    for found in given.values():
        if found.problem:
            yield CheckResult("warn" if brokers else "fail", "kafka", found.problem)
    if not brokers:
        return
    # Clients go on to the addresses that the cluster gives out, which need not be the ones that they were given.
    advertised = _diagnose(settings, [broker for broker in brokers if broker not in given])
    problems = {broker: found.problem for broker, found in advertised.items() if found.problem}
    for broker, problem in problems.items():
        fix = "Its advertised.listeners must work from this host."
        yield CheckResult("fail", "kafka", f"a broker calls itself {broker}, and {problem.rpartition('. ')[0]}. {fix}")
    if not problems:
        ways = ["TLS" if settings.kafka_tls else "no TLS", "client certificate" if settings.kafka_cert else None]
        how = ", ".join(filter(None, [*ways, settings.kafka_sasl]))
        yield CheckResult("ok", "kafka", f"connected to {', '.join(brokers)} ({how})")


def check_group(settings: Settings) -> Iterator[CheckResult]:
    yield from _check_transactions(settings)
    group = settings.group
    groups = worker_groups(settings)
    if barred := [name for name in groups if not _may_join(settings, name)]:
        yield CheckResult("fail", "group", f"we may not join {' or '.join(barred)}. Allow Read; see docs/security.md.")
        return
    workers = len(group_members(settings, group))
    positions = group_positions(settings, group, settings.flow_topics)
    yield CheckResult("ok", "group", f"{group}: workers {workers}, messages to read {sum(p.lag for p in positions):,}")
    if expired := sum(position.expired for position in positions):
        fix = "Start more workers, or raise retention.ms on the flow topics."
        yield CheckResult("warn", "group", f"retention has deleted {expired:,} messages that were never read. {fix}")
    if workers > len(positions):
        fix = "Add partitions to the flow topics."
        yield CheckResult("warn", "group", f"some workers are idle: there are only {len(positions)} partitions. {fix}")


def _check_transactions(settings: Settings) -> Iterator[CheckResult]:
    producer = clients.producer(settings, QUIET | {"transactional.id": f"{settings.group}-{uuid.uuid4().hex}"})
    try:
        producer.init_transactions(COORDINATOR_TIMEOUT)
    except KafkaException as error:
        problem = "workers commit in transactions, and Kafka will not start one."
        if error.args[0].code() != KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
            # This ends the check, since the groups would most likely take as long to fail for the same cause.
            raise Unavailable(f"{problem} The brokers must support them. {TOO_FEW_BROKERS}") from error
        fix = f"Allow Write on the transactional ids that start with {settings.group}-."
        yield CheckResult("fail", "group", f"{problem} {fix}")


def _may_join(settings: Settings, group: str) -> bool:
    """Kafka lists our rights only on a group that exists, so try a commit: one for an unknown topic stores nothing."""
    try:
        group_members(settings, group)  # waits for the group's coordinator
    except clients.AccessDenied:
        return False
    except Unavailable as error:
        raise Unavailable(f"no broker answers as the coordinator of {group}. {TOO_FEW_BROKERS}") from error
    try:
        store_offsets(settings, group, f"{settings.group}-{uuid.uuid4().hex}", {0: 0})
    except Unavailable as error:
        return not isinstance(error, clients.AccessDenied)
    return True


def _diagnose(settings: Settings, brokers: list[str]) -> dict[str, diagnosis.Diagnosis]:
    with ThreadPoolExecutor() as threads:
        return dict(zip(brokers, threads.map(partial(diagnosis.diagnose, settings), brokers), strict=True))
