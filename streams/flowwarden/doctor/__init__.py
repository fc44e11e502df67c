"""Checks everything that a worker will need, with the worker's own settings. No topic is created or written to."""

from collections.abc import Generator, Iterator

from flowwarden.doctor import broker, cache, host, topics, traffic
from flowwarden.doctor.finding import Finding
from flowwarden.errors import UserError
from flowwarden.settings import Settings


def examine(settings: Settings) -> Iterator[Finding]:
    yield from host.check_exposure(settings)
    yield from host.check_state_folder(settings)
    yield from _passed("device", host.check_device(settings))
    yield from _passed("redis", cache.check_redis(settings))
    if not (yield from _passed("kafka", broker.check_connection(settings))):
        yield Finding("warn", "topics", "not checked, nor are the group and the model. Fix Kafka and run this again.")
        return
    yield from _passed("topics", topics.check_topics(settings))
    yield from _passed("group", broker.check_group(settings))
    yield from _passed("model", traffic.check_model(settings))


def _passed(subject: str, check: Iterator[Finding]) -> Generator[Finding, None, bool]:
    """Run one check to its end or its first error, which the checks after it outlive."""
    passed = True
    try:
        for finding in check:
            passed &= finding.level != "fail"
            yield finding
    except (UserError, OSError) as error:
        yield Finding("fail", subject, str(error))
        return False
    return passed
