"""Why we cannot connect to a broker. The client libraries retry in silence, and then report only a time-out."""

import json
import socket
import ssl
import time
from collections import deque
from typing import NamedTuple
from urllib.parse import urlsplit

from confluent_kafka import KafkaError, Producer

from flowwarden.kafka import security
from flowwarden.settings.servers import ServerSettings

TIMEOUT = 10
TIMEOUT_AFTER_ERROR = 2  # one error alone may be the IPv6 address of a broker that listens on IPv4
DEFAULT_PORT = 9092
NAME_MISMATCH = {62, 64}  # OpenSSL's verification codes, for a host name and for an IP address
_TOKEN_FIX = "Check the FLOWWARDEN_KAFKA_TOKEN_* settings, and any client id and secret."


class Diagnosis(NamedTuple):
    problem: str | None = None  # why the broker cannot be used, and what to do
    advertised: tuple[str, ...] = ()  # if it answers, the host:port that it gives for each of the cluster's brokers


def diagnose(settings: ServerSettings, broker: str) -> Diagnosis:
    if problem := _check_connection(settings, broker):
        return Diagnosis(problem)
    return _check_sign_in(settings, broker)


def _check_connection(settings: ServerSettings, broker: str) -> str | None:
    address, context = urlsplit(f"//{broker}"), security.kafka_context(settings)
    try:
        connection = socket.create_connection((address.hostname, address.port or DEFAULT_PORT), TIMEOUT)
    except (OSError, UnicodeError) as error:
        return (
            f"cannot connect to {broker}: {error}. "
            "Set FLOWWARDEN_KAFKA to your brokers, or start a local one with `flowwarden stack up`."
        )
    try:
        with connection:
            if context:
                context.wrap_socket(connection, server_hostname=address.hostname).close()
    except ssl.SSLCertVerificationError as error:
        fix = (
            "Use a name that the certificate has, in FLOWWARDEN_KAFKA and in the broker's advertised.listeners."
            if error.verify_code in NAME_MISMATCH
            else "Set FLOWWARDEN_KAFKA_CA to the authority that signed it, and see that it has not expired."
        )
        return f"the certificate of {broker} is not trusted: {error.verify_message.rstrip('.')}. {fix}"
    except ssl.SSLError as error:
        if "ALERT" in (error.reason or ""):
            return _wants_certificate(broker)
        return _lacks_tls(broker)
    except TimeoutError:
        return _silent(settings, broker)
    except OSError:
        return _lacks_tls(broker)
    return None


def _check_sign_in(settings: ServerSettings, broker: str) -> Diagnosis:
    """Watches the request for metadata that librdkafka makes by itself.

    The answer makes it leave this broker for the advertised addresses, so a request of ours could test those instead.
    """
    errors: list[KafkaError] = []
    reports: deque[str] = deque(maxlen=1)
    options = {
        "bootstrap.servers": broker,
        "metadata.recovery.strategy": "none",  # or it forgets the advertised addresses when none of them works
        "statistics.interval.ms": 5,
        "stats_cb": reports.append,
        "error_cb": errors.append,
        "log_level": 0,
    }
    probe = Producer(security.client_options(settings) | options)
    started = time.monotonic()
    while True:
        is_late = time.monotonic() - started > (TIMEOUT_AFTER_ERROR if errors else TIMEOUT)
        probe.poll(0.1)
        if reports and (advertised := _advertised(reports[-1])):
            return Diagnosis(advertised=advertised)
        if refusal := next(filter(None, (_refusal(settings, error, broker) for error in errors)), None):
            return Diagnosis(refusal)
        if is_late:
            return Diagnosis(_silent(settings, broker))


def _advertised(statistics: str) -> tuple[str, ...]:
    brokers = json.loads(statistics)["brokers"].values()
    return tuple(sorted(broker["nodename"] for broker in brokers if broker["source"] == "learned"))


def _refusal(settings: ServerSettings, error: KafkaError, broker: str) -> str | None:
    if "Failed to acquire SASL OAUTHBEARER token" in error.str():
        return f"no token from {settings.kafka_token_url or 'the command'}: {error.str()}. {_TOKEN_FIX}"
    if error.code() == KafkaError._AUTHENTICATION:
        reason = error.str().partition(": ")[2].partition(" (after ")[0]
        if settings.kafka_sasl == "OAUTHBEARER" and "handshake" not in reason:
            return f"{broker} refuses our token: {reason or error.str()}. {_TOKEN_FIX}"
        if "handshake" in reason:
            return f"{broker}: {reason}. Set FLOWWARDEN_KAFKA_SASL to a mechanism that this listener has, if any."
        return f"{broker}: {reason}. Check FLOWWARDEN_KAFKA_USERNAME and FLOWWARDEN_KAFKA_PASSWORD_FILE."
    if " alert " in error.str():  # TLS 1.3 refuses a client after the handshake
        return _wants_certificate(broker)
    return None


def _silent(settings: ServerSettings, broker: str) -> str:
    unset = {
        "TLS": settings.kafka_tls,
        "CERT": settings.kafka_cert or not settings.kafka_tls,
        "SASL": settings.kafka_sasl,
    }
    wanted = " or ".join(f"FLOWWARDEN_KAFKA_{name}" for name, value in unset.items() if not value)
    return f"{broker} takes a connection but does not answer. See that it is a Kafka listener" + (
        f", and whether it needs {wanted}." if wanted else "."
    )


def _lacks_tls(broker: str) -> str:
    return f"{broker} does not speak TLS. Use the port of a TLS listener, or unset FLOWWARDEN_KAFKA_TLS."


def _wants_certificate(broker: str) -> str:
    return (
        f"{broker} refuses our side of TLS. "
        "Set FLOWWARDEN_KAFKA_CERT and FLOWWARDEN_KAFKA_KEY to a certificate that it trusts."
    )
