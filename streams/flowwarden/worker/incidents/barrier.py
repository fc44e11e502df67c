"""Tells when every flow that Kafka had at some moment has been reviewed.

A backlog's partitions are read unevenly, so Thursday's flows may be reviewed before Monday's, and what they use looks
new until Monday's arrive. An incident that rests on novelty therefore opens only once the flows that were waiting when
it was noticed have had their say.
"""

import logging
from collections.abc import Mapping, Sequence

from flowwarden.errors import UserError
from flowwarden.kafka.fetching import Partition
from flowwarden.kafka.groups import Position, PositionReader
from flowwarden.settings import Settings
from flowwarden.worker.incidents.topics import host_topic

# Seconds between two questions to the broker: while an incident waits for the answer, and otherwise.
URGENT_INTERVAL, IDLE_INTERVAL = 0.5, 5

log = logging.getLogger(__name__)


class ReviewBarrier:
    def __init__(self, settings: Settings) -> None:
        self.passed = 0.0  # the latest moment of which it is true
        self._settings, self._positions = settings, PositionReader(settings, settings.group)
        self._began = self._asked = 0.0
        # First the scoring agents must commit up to these offsets, and then the host agents review up to these.
        self._flow_ends: dict[Partition, int] | None = None
        self._host_ends: dict[int, int] | None = None

    def advance(self, now: float, reviewed: Mapping[int, int], urgent: bool) -> None:
        try:
            if self._host_ends is None and now - self._asked >= (URGENT_INTERVAL if urgent else IDLE_INTERVAL):
                self._asked = now
                self._ask(now)
        except UserError as error:
            log.debug("the offsets are unknown for now: %s", error)
            self.close()  # so that the next question goes over new connections
        if self._host_ends is not None and all(reviewed.get(n, 0) >= end for n, end in self._host_ends.items()):
            self.passed, self._flow_ends, self._host_ends = self._began, None, None

    def close(self) -> None:
        self._positions.close()

    def _ask(self, now: float) -> None:
        settings = self._settings
        flows = _known(self._positions.read(settings.flow_topics))
        if self._flow_ends is None:
            self._began, self._flow_ends = now, {(it.topic, it.partition): it.end or 0 for it in flows}
        # A topic that was cut or made again may now end before it did.
        read = (
            max(it.committed or 0, it.oldest or 0) >= min(self._flow_ends.get((it.topic, it.partition), 0), it.end or 0)
            for it in flows
        )
        if all(read):
            hosts = _known(self._positions.read([host_topic(settings)]))
            self._host_ends = {it.partition: it.end or 0 for it in hosts if it.end != it.oldest}


def _known(positions: Sequence[Position]) -> Sequence[Position]:
    if any(position.end is None for position in positions):
        raise UserError("a partition has no leader")
    return positions
