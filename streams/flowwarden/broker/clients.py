"""Every client that we open, made from the same settings so that TLS and passwords are set once.

The worker's hot paths use confluent-kafka; administration, replay and reading back use kafka-python.
"""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import confluent_kafka
import kafka
import redis
from kafka.errors import KafkaError, KafkaTimeoutError
from redis.backoff import NoBackoff
from redis.retry import Retry

from flowwarden.broker import diagnosis, security
from flowwarden.errors import UserError
from flowwarden.settings.servers import ServerSettings

CONNECT_TIMEOUT = 10
REDIS_TIMEOUT = 2


class Unavailable(UserError):
    """A server did not answer, or would not have us."""


def client_id() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


def consumer(settings: ServerSettings, options: dict[str, Any]) -> confluent_kafka.Consumer:
    fixed = {"group.id": settings.group, "enable.auto.commit": False, "isolation.level": "read_committed"}
    return confluent_kafka.Consumer(_librdkafka(settings) | fixed | options)


def producer(settings: ServerSettings, options: dict[str, Any] | None = None) -> confluent_kafka.Producer:
    return confluent_kafka.Producer(_librdkafka(settings) | {"enable.idempotence": True} | (options or {}))


@contextmanager
def python_client(kind: type, settings: ServerSettings, **options: Any) -> Iterator[Any]:
    """A kafka-python client whose failures are errors that a user can read."""
    try:
        with closing(kind(**_kafka_python(settings), **options)) as client:
            yield client
    except KafkaError as error:
        cause = isinstance(error, KafkaTimeoutError) and diagnosis.obstacle(settings, settings.kafka[0])
        if cause:
            raise Unavailable(f"Kafka: {cause}") from error
        raise Unavailable(
            f"Kafka at {','.join(settings.kafka)}: {error}. `flowwarden doctor` checks the connection and our rights."
        ) from error


def admin(settings: ServerSettings) -> Any:
    return python_client(kafka.KafkaAdminClient, settings)


def redis_client(settings: ServerSettings) -> redis.Redis:
    return redis.Redis.from_url(
        settings.redis.get_secret_value(),
        socket_timeout=REDIS_TIMEOUT,
        socket_connect_timeout=REDIS_TIMEOUT,
        retry=Retry(NoBackoff(), 1),
        **security.for_redis(settings),
    )


def _librdkafka(settings: ServerSettings) -> dict[str, Any]:
    return security.for_librdkafka(settings) | {
        "bootstrap.servers": ",".join(settings.kafka),
        "client.id": client_id(),
        "reconnect.backoff.max.ms": 1000,
        "socket.keepalive.enable": True,
        "enable.metrics.push": False,
        "logger": logging.getLogger("librdkafka"),
    }


def _kafka_python(settings: ServerSettings) -> dict[str, Any]:
    return security.for_kafka_python(settings) | {
        "bootstrap_servers": list(settings.kafka),
        "bootstrap_timeout_ms": CONNECT_TIMEOUT * 1000,
        "reconnect_backoff_max_ms": 1000,
        "client_id": client_id(),
    }
