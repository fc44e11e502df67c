"""The third Faust agent: merges the host agents' findings, and writes incidents. One worker at a time runs it."""

import itertools
import logging
import time
from collections import deque
from collections.abc import Callable

from flowwarden import metrics
from flowwarden.behaviours import BEHAVIOURS
from flowwarden.documents.template import Document
from flowwarden.incidents import messages
from flowwarden.incidents.guard import logging_faults
from flowwarden.incidents.incident_state import IncidentState
from flowwarden.incidents.outlet import encode_incident
from flowwarden.kafka.checkpoint import OutputRecord
from flowwarden.kafka.fetching import Batch, Message
from flowwarden.kafka.handler import Assignment
from flowwarden.settings import Settings
from flowwarden.suppressions.suppressor import Suppressor
from flowwarden.worker.incidents import format_1
from flowwarden.worker.incidents.barrier import ReviewBarrier
from flowwarden.worker.incidents.topics import findings_state_topic, findings_topic, host_partitions, host_topic
from flowwarden_model.model import Model

UPGRADE_INTERVAL = 10  # seconds between looks at whether the workers of release 0.1 have gone
# A document is committed, and its commit confirmed, by the second `drain` after the one that returned it.
_DRAINS_TO_CONFIRM = 2

log = logging.getLogger(__name__)


class IncidentAgent:
    def __init__(self, settings: Settings, suppressor: Suppressor, channel_model: Callable[[], Model]) -> None:
        self.inferred_home: list[str] = []
        self._settings, self._channel_model = settings, channel_model
        self._suppressor = suppressor
        self._state: IncidentState | None = None
        self._barrier = ReviewBarrier(settings)
        self._host_partitions = 0
        self._upgrade_due: float | None = 0.0
        self._passed: deque[tuple[float, float]] = deque(maxlen=1000)  # each barrier, and when it was passed
        self._complete: deque[float] = deque(maxlen=_DRAINS_TO_CONFIRM + 1)
        # A series that is born at 1 shows no increase.
        for behaviour, state in itertools.product(BEHAVIOURS, ("open", "update", "close")):
            metrics.INCIDENTS.labels(behaviour, state)

    def assigned(self, assignment: Assignment) -> None:
        place = findings_topic(self._settings), 0
        if place not in assignment.starts:
            return
        stored = assignment.state(findings_state_topic(self._settings))[0]
        self._state = state = IncidentState(self._settings, stored, time.time(), logging_faults, self._suppressor)
        # Catch up before anything is written, so that no incident's counts go backwards.
        for message in assignment.replay({place: state.next_offset}):
            self._take(message)
        state.next_offset = assignment.starts[place]
        self._host_partitions, self._upgrade_due = host_partitions(self._settings), 0.0
        self._barrier = ReviewBarrier(self._settings)

    def handle(self, batch: Batch) -> None:
        if self._state:
            for message in batch.messages:
                self._take(message)
            for cursor in batch.cursors.values():
                self._state.next_offset = cursor.offset

    def drain(self) -> list[OutputRecord]:
        if not (state := self._state):
            return []
        settings, now, lifecycle = self._settings, time.time(), state.lifecycle
        self._barrier.advance(
            now, state.reviewed, urgent=any(since > self._barrier.passed for since in lifecycle.waiting.values())
        )
        documents, stored, view = state.step(now, self._channel_model(), self._barrier.passed)
        records = [OutputRecord(findings_state_topic(settings), value, key, 0) for key, value in stored.items()]
        if view:
            content = messages.encode(view)
            records += [OutputRecord(host_topic(settings), content, b"", it) for it in range(self._host_partitions)]
            if view.home_networks != self.inferred_home:
                log.warning(
                    "taking %s as the site's own too; set home_networks to decide",
                    ", ".join(view.home_networks) or "no public network",
                )
            self.inferred_home = view.home_networks
        if self._upgrade_due is not None and now >= self._upgrade_due:
            self._upgrade_due = now + UPGRADE_INTERVAL
            with logging_faults("closing the incidents of release 0.1"):
                if left_open := format_1.open_incidents(settings):
                    documents, records, self._upgrade_due = documents + left_open[0], records + left_open[1], None
        metrics.SHED.labels("incident_limit").inc(state.tracker.shed.pop("incident_limit", 0))
        self._note_completeness(now, min(lifecycle.waiting.values(), default=now + 1))
        return records + list(map(self._record, documents))

    def revoked(self) -> None:
        self._state, self.inferred_home = None, []
        self._barrier.close()
        self._passed.clear()
        self._complete.clear()
        metrics.INCIDENTS_COMPLETE.set(0)

    def _record(self, document: Document) -> OutputRecord:
        encoded = encode_incident(document, self._settings)
        metrics.INCIDENTS.labels(document["rule"]["name"], document["flowwarden"]["state"]).inc()
        return OutputRecord(self._settings.incident_topic, encoded, document["event"]["id"].encode())

    def _note_completeness(self, now: float, waiting_since: float) -> None:
        """The incident topic is complete up to a barrier once all that was known when it was passed is written."""
        if not self._passed or self._passed[-1][0] != self._barrier.passed:
            self._passed.append((self._barrier.passed, now))
        self._complete.append(max((began for began, passed in self._passed if passed < waiting_since), default=0.0))
        if len(self._complete) > _DRAINS_TO_CONFIRM:
            metrics.INCIDENTS_COMPLETE.set(self._complete[0])

    def _take(self, message: Message) -> None:
        assert self._state
        with logging_faults(f"reading offset {message.offset} of {message.topic}"):
            self._state.take(message.value or b"")
