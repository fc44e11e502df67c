"""Every client that we open, made from the same settings so that TLS and passwords are set once.

The worker's hot paths use confluent-kafka; administration, replay and reading back use kafka-python.
"""

import logging
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import confluent_kafka
import kafka
import redis
from kafka.errors import KafkaError
from redis.backoff import NoBackoff
from redis.retry import Retry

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
        raise Unavailable(
            f"Kafka at {','.join(settings.kafka)}: {error}. Check FLOWWARDEN_KAFKA and the TLS and SASL settings "
            "(`flowwarden doctor` does), or start a local broker with `flowwarden stack up`."
        ) from error


def admin(settings: ServerSettings) -> Any:
    return python_client(kafka.KafkaAdminClient, settings)


def redis_client(settings: ServerSettings) -> redis.Redis:
    url = settings.redis.get_secret_value()
    options: dict[str, Any] = {
        "socket_timeout": REDIS_TIMEOUT,
        "socket_connect_timeout": REDIS_TIMEOUT,
        "retry": Retry(NoBackoff(), 1),
    }
    if settings.redis_password:
        options["password"] = settings.redis_password.get_secret_value()
    if url.startswith("rediss:"):
        options |= {
            "ssl_check_hostname": True,
            "ssl_ca_certs": settings.redis_ca,
            "ssl_certfile": settings.redis_cert,
            "ssl_keyfile": settings.redis_key,
        }
    try:
        return redis.Redis.from_url(url, **options)
    except ValueError:
        # The library's message may quote the URL, and so its password.
        raise UserError("bad setting redis: expected redis://[user[:password]@]host[:port][/db] or rediss://") from None


def _protocol(settings: ServerSettings) -> str:
    return ("SASL_" if settings.kafka_sasl else "") + ("SSL" if settings.kafka_tls else "PLAINTEXT")


def _librdkafka(settings: ServerSettings) -> dict[str, Any]:
    options = {
        "bootstrap.servers": ",".join(settings.kafka),
        "client.id": client_id(),
        "security.protocol": _protocol(settings),
        "ssl.ca.location": settings.kafka_ca and str(settings.kafka_ca),
        "ssl.certificate.location": settings.kafka_cert and str(settings.kafka_cert),
        "ssl.key.location": settings.kafka_key and str(settings.kafka_key),
        "sasl.mechanism": settings.kafka_sasl,
        "sasl.username": settings.kafka_username,
        "sasl.password": settings.kafka_password and settings.kafka_password.get_secret_value(),
        "reconnect.backoff.max.ms": 1000,
        "socket.keepalive.enable": True,
        "enable.metrics.push": False,
        "logger": logging.getLogger("librdkafka"),
    }
    return {name: value for name, value in options.items() if value is not None}


def _kafka_python(settings: ServerSettings) -> dict[str, Any]:
    context = None
    if settings.kafka_tls:
        context = ssl.create_default_context(cafile=settings.kafka_ca)
        if settings.kafka_cert:
            context.load_cert_chain(settings.kafka_cert, settings.kafka_key)
    return {
        "bootstrap_servers": list(settings.kafka),
        "bootstrap_timeout_ms": CONNECT_TIMEOUT * 1000,
        "reconnect_backoff_max_ms": 1000,
        "client_id": client_id(),
        "security_protocol": _protocol(settings),
        "ssl_context": context,
        "sasl_mechanism": settings.kafka_sasl,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password and settings.kafka_password.get_secret_value(),
    }
