"""Every Kafka client that we open. All are librdkafka's, with the same options for TLS and sign-in."""

import logging
import os
import socket
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from flowwarden.errors import Unavailable
from flowwarden.kafka import diagnosis, security
from flowwarden.kafka.backoff import Backoff
from flowwarden.settings.servers import ServerSettings

CONNECT_TIMEOUT = 10
ADMIN_TIMEOUT = 30
SEE_DOCTOR = "`flowwarden doctor` checks the connection and the rights that docs/security.md lists."
DENIALS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}
_NO_LEADER_YET = {KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE}

_Answer = TypeVar("_Answer")

_reachable: set[object] = set()  # the connection settings that worked when this process last tried them


class AccessDenied(Unavailable):
    pass


def client_id() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


def consumer(settings: ServerSettings, options: dict[str, Any]) -> Consumer:
    fixed = {"group.id": settings.group, "enable.auto.commit": False, "isolation.level": "read_committed"}
    return Consumer(_options(settings) | fixed | options)


def producer(settings: ServerSettings, options: dict[str, Any] | None = None) -> Producer:
    return Producer(_options(settings) | {"enable.idempotence": True} | (options or {}))


def admin_client(settings: ServerSettings) -> AdminClient:
    """It logs nothing: each request reports its own failure."""
    return AdminClient(_options(settings) | {"socket.timeout.ms": ADMIN_TIMEOUT * 1000, "log_level": 0})


@contextmanager
def admin(settings: ServerSettings) -> Iterator[AdminClient]:
    """An admin client whose failures are errors that a user can read."""
    with explaining(settings, f"Kafka at {','.join(settings.kafka)}"), admin_client(settings) as client:
        yield client


def partitions(settings: ServerSettings, client: Consumer | Producer, topic: str) -> list[int]:
    """A topic's partitions; none if it does not exist, and an error if we may not know."""
    with explaining(settings, f"cannot read the topic {topic!r}"):
        found = client.list_topics(topic, CONNECT_TIMEOUT).topics[topic]
        if found.error and found.error.code() in DENIALS:
            raise KafkaException(found.error)
    return list(found.partitions)


def watermarks(client: Consumer, place: TopicPartition) -> tuple[int, int]:
    """A partition's oldest offset and its end. One that has just been made, or moved, has no leader for a moment."""
    return retrying(lambda: client.get_watermark_offsets(place, CONNECT_TIMEOUT), _NO_LEADER_YET, CONNECT_TIMEOUT)


def committed(client: Consumer, wanted: Iterable[tuple[str, int]]) -> list[TopicPartition]:
    """What the client's group has committed for these partitions."""
    places = [TopicPartition(*partition) for partition in wanted]
    return checked(client.committed(places, CONNECT_TIMEOUT)) if places else []


def checked(places: list[TopicPartition]) -> list[TopicPartition]:
    """librdkafka does not raise an error that concerns only one partition of an answer."""
    for place in places:
        if place.error:
            raise KafkaException(place.error)
    return places


def retrying(ask: Callable[[], _Answer], transient: Container[int], timeout: float) -> _Answer:
    """Asks again while the error's code is a transient one, until `timeout` seconds have passed."""
    deadline, backoff = time.monotonic() + timeout, Backoff()
    while True:
        try:
            return ask()
        except KafkaException as error:
            if error.args[0].code() not in transient or time.monotonic() >= deadline:
                raise
            time.sleep(backoff.next_delay())


@contextmanager
def explaining(settings: ServerSettings, what: str) -> Iterator[None]:
    """Raise `Unavailable` with the cause, where librdkafka would only time out or give a code."""
    _require_broker(settings)
    try:
        yield
    except KafkaException as error:
        cause: KafkaError = error.args[0]
        if cause.code() in DENIALS:
            raise AccessDenied(f"{what}: it denies us a right ({cause.name()}). {SEE_DOCTOR}") from error
        if cause.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
            _require_broker(settings, again=True)
        raise Unavailable(f"{what}: {cause.str().rstrip('.: ')} ({cause.name()}). {SEE_DOCTOR}") from error


def _require_broker(settings: ServerSettings, *, again: bool = False) -> None:
    connection = (settings.kafka, *security.client_options(settings).items())
    if connection in _reachable and not again:
        return
    _reachable.discard(connection)
    problems = []
    for broker in settings.kafka:
        if (problem := diagnosis.diagnose(settings, broker).problem) is None:
            _reachable.add(connection)
            return
        problems.append(problem)
    raise Unavailable(f"Kafka: {problems[0]}")


def _options(settings: ServerSettings) -> dict[str, Any]:
    return security.client_options(settings) | {
        "bootstrap.servers": ",".join(settings.kafka),
        "client.id": client_id(),
        "reconnect.backoff.max.ms": 1000,
        "socket.keepalive.enable": True,
        "logger": logging.getLogger("librdkafka"),
    }
