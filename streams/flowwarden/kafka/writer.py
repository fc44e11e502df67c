"""The one way to write to a topic outside a transaction, and to learn whether the broker has it all."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from flowwarden.errors import Unavailable, UserError
from flowwarden.kafka import clients
from flowwarden.kafka.topics import DEAD_LETTER_BYTES
from flowwarden.settings.servers import ServerSettings

# With these the broker will never take the message. After any other error, such as too few replicas in sync or a
# topic that is missing for now, it can be sent again.
REFUSALS = clients.DENIALS | {
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT,
    KafkaError.POLICY_VIOLATION,
}
OPTIONS = {
    "linger.ms": 1,
    "message.max.bytes": 1_000_000_000,  # each topic's own limit decides
    "batch.size": 512 << 10,
    "queue.buffering.max.kbytes": 2 * DEAD_LETTER_BYTES >> 10,
    # With a finite count we get the broker's own error; a time-out alone would hide it.
    "retries": 20,
    "message.timeout.ms": 60_000,
    "delivery.report.only.error": True,  # a callback for each message costs as much as producing it
}
# An idempotent producer's thread spins while a message that has lingered long enough waits for the request before it.
# That is most of the cost of sending many requests' worth at once, unless each message may linger until its turn.
BULK_MESSAGES = 2000
BULK_OPTIONS = {
    "linger.ms": 500,
    "sticky.partitioning.linger.ms": 2,  # a partition takes one request at a time, so all must share the load
}
RUN_LENGTH = 500  # consecutive messages for one partition: keeps requests large, and still spreads the load
_ANY_PARTITION = -1

Fields = dict[str, Any]  # any of a message's `key`, `partition`, `headers` and `timestamp`


class Undelivered(Unavailable):
    """Kafka could not take some messages for too long, and they were dropped."""


class TooLarge(UserError):
    """A message is over the topic's limit by itself."""


class TopicWriter:
    """`options` are librdkafka's."""

    def __init__(self, settings: ServerSettings, topic: str, options: dict[str, Any] | None = None) -> None:
        self.topic = topic
        self.end_offset = 0  # after the last acknowledged message; needs `delivery.report.only.error` turned off
        self._settings = settings
        self._options: dict[str, Any] = OPTIONS | (options or {})
        self._producer: Producer | None = None
        self._error: KafkaError | None = None
        self._oversized: list[tuple[bytes | None, Fields]] = []

    def connect(self) -> Producer:
        if self._producer is None:
            self._producer = clients.producer(self._settings, self._options)
        return self._producer

    def send(self, values: Iterable[bytes | None], **fields: Any) -> None:
        """Queue messages that share their `Fields`."""
        producer, topic = self.connect(), self.topic
        # Keywords would cost a third more for each message, so only the rare fields are passed as such.
        rare = dict(fields)
        key, partition = rare.pop("key", None), rare.pop("partition", _ANY_PARTITION)
        produce: Callable[..., None] = functools.partial(producer.produce, **rare) if rare else producer.produce
        on_delivery = functools.partial(self._on_delivery, fields)
        for value in values:
            while True:
                try:
                    produce(topic, value, key, partition, on_delivery)
                    break
                except BufferError:  # back-pressure: wait for the broker to take what is queued
                    _drain(producer)
                except KafkaException as refusal:
                    self._error = self._error or refusal.args[0]
                    return
        producer.poll(0)

    def wait(self) -> None:
        """Until nothing is queued. Only `flush` tells of a failure."""
        if self._producer is not None:
            _drain(self._producer)

    def flush(self) -> None:
        """Return only if the broker has acknowledged everything sent so far."""
        while self._producer is not None:
            _drain(self._producer)
            error, oversized, self._error, self._oversized = self._error, self._oversized, None, []
            if error:
                self._producer = None
                if error.code() in REFUSALS:
                    raise UserError(f"the topic {self.topic!r} refuses writes: {error.str()}")
                raise Undelivered(f"cannot write to the topic {self.topic!r}: {error.str()}")
            if not oversized:
                return
            self._resend(oversized)

    def _resend(self, oversized: list[tuple[bytes | None, Fields]]) -> None:
        """A topic's limit applies to a whole record batch, so those that shared one go again in smaller batches."""
        batch_size = self._options["batch.size"]
        if batched := [(value, fields) for value, fields in oversized if len(value or b"") < batch_size > 1]:
            self._options["batch.size"], self._producer = max(batch_size // 8, 1), None
        for value, fields in oversized:
            if len(value or b"") >= batch_size or batch_size == 1:
                self._too_large(value, fields)
        for value, fields in batched:
            self.send([value], **fields)

    def _too_large(self, value: bytes | None, fields: Fields) -> None:
        raise TooLarge(
            f"the topic {self.topic!r} refuses writes: a message of {len(value or b''):,} bytes is too large for it; "
            "raise its max.message.bytes"
        )

    def _on_delivery(self, fields: Fields, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.end_offset = max(self.end_offset, (message.offset() or 0) + 1)
        elif error.code() in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
            self._oversized.append((message.value(), fields))
        else:
            self._error = self._error or error


class AdaptiveWriter:
    """Sends a few messages at once, and lets very many linger. They reach a partition in the order of sending."""

    def __init__(self, settings: ServerSettings, topic: str) -> None:
        self.writers = self._prompt, self._bulk = (
            TopicWriter(settings, topic),
            TopicWriter(settings, topic, BULK_OPTIONS),
        )
        self._in_use = self._prompt

    def connect(self) -> None:
        self._prompt.connect()

    def send(self, values: Sequence[bytes]) -> None:
        writer = self._bulk if len(values) >= BULK_MESSAGES else self._prompt
        if writer is not self._in_use:
            self._in_use.wait()
            self._in_use = writer
        writer.send(values)


def _drain(producer: Producer) -> None:
    """`flush` ends all lingering, so it comes only once the full requests have gone."""
    while len(producer) > BULK_MESSAGES and producer.poll(0.03):
        pass
    producer.flush()


def write_batches(
    settings: ServerSettings,
    topic: str,
    batches: Iterable[Iterable[bytes | None]],
    run_length: int = RUN_LENGTH,
    options: dict[str, Any] | None = None,
) -> int:
    """Spread messages over a topic's partitions, and return their number once the broker has them all."""
    with closing(clients.consumer(settings, {})) as consumer:
        if not (partitions := len(clients.partitions(settings, consumer, topic))):
            raise UserError(f"there is no topic {topic!r}")
    writer, written = TopicWriter(settings, topic, options), 0
    for batch in batches:
        for run, numbered in itertools.groupby(enumerate(batch, written), lambda pair: pair[0] // run_length):
            values = [value for _, value in numbered]
            writer.send(values, partition=run % partitions)
            written += len(values)
        writer.flush()
    return written
