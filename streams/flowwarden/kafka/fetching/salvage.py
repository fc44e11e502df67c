"""Gets librdkafka past a record batch that fails its CRC.

It reports only the batch's first offset, and then misreads the rest of the response. So we search for the first offset
from which it reads soundly, and keep the messages before that, unchecked, for the dead-letter topic.
"""

import bisect
import contextlib
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from flowwarden.errors import Unavailable
from flowwarden.kafka import clients
from flowwarden.kafka.fetching.messages import Message, Partition
from flowwarden.kafka.reader import read_messages
from flowwarden.settings.servers import ServerSettings

DAMAGE = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)
_PROBE: dict[str, Any] = {
    "check.crcs": True,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "max.partition.fetch.bytes": 1,  # one record batch
    "fetch.wait.max.ms": 10,
    "log_level": 0,
}


def stop_fetching(consumer: Consumer, partition: Partition) -> None:
    """Call this before closing a consumer that has met damage.

    It goes on to fetch from a misread offset, and can hang or crash if it is closed while that fetch fails.
    """
    consumer.pause([TopicPartition(*partition)])
    with contextlib.suppress(KafkaException):  # a broker answers in order, so no fetch is under way after this
        consumer.get_watermark_offsets(TopicPartition(*partition), clients.CONNECT_TIMEOUT)


def step_over(settings: ServerSettings, partition: Partition, first: int) -> tuple[int, list[Message]]:
    """The offset to go on from, and the messages from `first` up to it; one without a value, if none can be read."""

    def is_sound(offset: int) -> bool:
        with contextlib.closing(clients.consumer(settings, _PROBE)) as probe:
            probe.assign([TopicPartition(*partition, offset)])
            if (event := probe.poll(clients.CONNECT_TIMEOUT)) is None:
                raise Unavailable("{}[{}] does not answer".format(*partition))
            stop_fetching(probe, partition)
        error = event.error()
        return not (error and error.code() in DAMAGE and (event.offset() or 0) <= first)

    with contextlib.closing(clients.consumer(settings, _PROBE)) as consumer:
        _, log_end = consumer.get_watermark_offsets(TopicPartition(*partition), clients.CONNECT_TIMEOUT)
    end = bisect.bisect_left(range(log_end), True, first + 1, key=is_sound)
    topic, number = partition
    found = {}
    with contextlib.suppress(Unavailable):
        for it in read_messages(settings, topic, start={number: first}, end={number: end}):
            if (offset := it.offset() or 0) >= first:
                found[offset] = Message(topic, number, offset, it.value(), it.key())
    return end, list(found.values()) or [Message(topic, number, first, None)]
