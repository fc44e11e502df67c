"""What a group commits for a partition: a cursor and, as the offset's metadata, what it takes to trust it later."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

import msgspec
from confluent_kafka import Consumer, TopicPartition

from flowwarden.kafka import clients
from flowwarden.kafka.fetching import Cursor, Partition
from flowwarden.kafka.fetching.messages import NO_EPOCH

MAX_SKIPPED = 200  # a broker keeps 4 kB of metadata for an offset

log = logging.getLogger(__name__)


class _Metadata(msgspec.Struct, omit_defaults=True):
    topic_id: UUID | None = None
    skipped: list[int] = []  # offsets of the latest messages that made the handler raise


class CommittedOffsets(NamedTuple):
    cursors: dict[Partition, Cursor]
    skipped: dict[Partition, list[int]]


def load(consumer: Consumer, partitions: Sequence[Partition], topic_ids: Mapping[str, UUID]) -> CommittedOffsets:
    """A partition starts at its oldest message if it has no offset, or one from an earlier topic of the same name."""
    found = CommittedOffsets(dict.fromkeys(partitions, Cursor()), {partition: [] for partition in partitions})
    for place in clients.committed(consumer, partitions):
        partition, metadata = (place.topic, place.partition), _Metadata()
        with contextlib.suppress(msgspec.DecodeError):  # flowwarden 0.1.0 and Kafka's tools write none
            metadata = msgspec.json.decode(place.metadata or "", type=_Metadata)
        if metadata.topic_id not in (None, topic_ids[place.topic]):
            log.error("%s[%d] belongs to a new topic of that name, so it is read from its start", *partition)
        elif place.offset >= 0:
            found.cursors[partition] = Cursor(
                place.offset, NO_EPOCH if place.leader_epoch is None else place.leader_epoch
            )
            found.skipped[partition] = metadata.skipped
    return found


def to_commit(
    cursors: Mapping[Partition, Cursor], skipped: Mapping[Partition, list[int]], topic_ids: Mapping[str, UUID]
) -> list[TopicPartition]:
    places = []
    for partition, (offset, epoch) in cursors.items():
        if offset >= 0:
            metadata = _Metadata(topic_ids[partition[0]], skipped[partition][-MAX_SKIPPED:])
            places.append(TopicPartition(*partition, offset, msgspec.json.encode(metadata).decode(), epoch))
    return places
