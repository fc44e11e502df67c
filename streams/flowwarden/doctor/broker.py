"""Kafka: that every broker answers, and that the workers' group can commit."""

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from confluent_kafka import KafkaError, KafkaException
from kafka.errors import GroupAuthorizationFailedError

from flowwarden.broker import clients, diagnosis
from flowwarden.broker.groups import group_members, group_positions
from flowwarden.doctor.finding import Finding
from flowwarden.settings import Settings

QUIET = {"log_level": 0}


def check_connection(settings: Settings) -> Iterator[Finding]:
    given = _obstacles(settings, list(settings.kafka))
    reachable = len(given) < len(settings.kafka)
    for problem in given.values():
        yield Finding("warn" if reachable else "fail", "kafka", problem)
    if not reachable:
        return
    # Clients go on to the addresses that the cluster gives out, which need not be the ones that they were given.
    try:
        cluster = clients.producer(settings, QUIET | {"enable.idempotence": False}).list_topics(
            timeout=diagnosis.TIMEOUT
        )
    except KafkaException as error:
        raise clients.Unavailable(f"{error.args[0].str()}. See the brokers' logs.") from error
    brokers = [f"[{b.host}]:{b.port}" if ":" in b.host else f"{b.host}:{b.port}" for b in cluster.brokers.values()]
    advertised = _obstacles(settings, [broker for broker in brokers if broker not in settings.kafka])
    for broker, problem in advertised.items():
        fix = "Its advertised.listeners must work from this host."
        yield Finding("fail", "kafka", f"a broker calls itself {broker}, and {problem.rpartition('. ')[0]}. {fix}")
    if not advertised:
        ways = ["TLS" if settings.kafka_tls else "no TLS", settings.kafka_cert and "client certificate"]
        how = ", ".join(filter(None, [*ways, settings.kafka_sasl]))
        yield Finding("ok", "kafka", f"connected to {', '.join(brokers)} ({how})")


def check_group(settings: Settings) -> Iterator[Finding]:
    yield from _check_transactions(settings)
    group = settings.group
    try:
        workers = len(group_members(settings, group))
    except clients.Unavailable as error:
        if isinstance(error.__cause__, GroupAuthorizationFailedError):
            yield _no_group_rights(group)
            return
        raise
    with clients.admin(settings) as admin:
        rights = admin.describe_groups([group])[group].get("authorized_operations")
    if rights and "READ" not in rights:
        yield _no_group_rights(group)
        return
    positions = group_positions(settings, group, settings.flow_topics)
    yield Finding("ok", "group", f"{group}: workers {workers}, messages to read {sum(p.lag for p in positions):,}")
    if expired := sum(position.expired for position in positions):
        fix = "Start more workers, or raise retention.ms on the flow topics."
        yield Finding("warn", "group", f"retention has deleted {expired:,} messages that were never read. {fix}")
    if workers > len(positions):
        fix = "Add partitions to the flow topics."
        yield Finding("warn", "group", f"some workers are idle: there are only {len(positions)} partitions. {fix}")


def _check_transactions(settings: Settings) -> Iterator[Finding]:
    producer = clients.producer(settings, QUIET | {"transactional.id": f"{settings.group}-{uuid.uuid4().hex}"})
    try:
        producer.init_transactions(clients.CONNECT_TIMEOUT)
    except KafkaException as error:
        if error.args[0].code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
            fix = f"Allow Write on the transactional ids that start with {settings.group}-."
        else:
            fix = (
                "The brokers must support them; with fewer than three, lower their "
                "transaction.state.log.replication.factor and transaction.state.log.min.isr."
            )
        yield Finding("fail", "group", f"workers commit in transactions, and Kafka will not start one. {fix}")


def _no_group_rights(group: str) -> Finding:
    return Finding("fail", "group", f"we may not join {group}. Allow Read on the groups that start with {group}.")


def _obstacles(settings: Settings, brokers: list[str]) -> dict[str, str]:
    with ThreadPoolExecutor() as threads:
        problems = threads.map(partial(diagnosis.obstacle, settings), brokers)
    return {broker: problem for broker, problem in zip(brokers, problems, strict=True) if problem}
