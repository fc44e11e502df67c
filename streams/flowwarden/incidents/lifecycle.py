"""When an incident is opened, updated, closed and forgotten."""

import time
from dataclasses import replace

import msgspec

from flowwarden.incidents.clocks import Clocks
from flowwarden.incidents.documents import Document, documents
from flowwarden.incidents.findings import Finding, explained, name
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.keys import DAY, SECOND
from flowwarden.incidents.ledger import Ledger
from flowwarden.incidents.rules import FAILING, FLAGGED
from flowwarden.settings.incidents import IncidentSettings

MOST_INCIDENTS = 10_000
# These often turn out to be part of a scan or flood, so they wait some seconds for its proof.
HELD_BACK = {FAILING.name: 3, FLAGGED.name: 3}
# Seconds between an incident's updates: few while it is news, more as it ages.
SHORTEST_UPDATE, LONGEST_UPDATE = 2, 60
# Other partitions may be behind the one that moved the clock.
CLOSING_DELAY = 5
# Until then the same attack may resume under the same id.
REMEMBERED = 1.5 * DAY / SECOND


class Announcement(msgspec.Struct, array_like=True):
    """What the incident topic last said about an id."""

    family: str
    track: int
    flows: int
    closed: bool
    withdrawn: bool
    opened_at: float
    written_at: float


class Lifecycle:
    def __init__(self, ledger: Ledger, settings: IncidentSettings, announced: dict[str, Announcement]) -> None:
        self.clocks = Clocks()
        self._ledger = ledger
        self._settings = settings
        self._announced = announced
        self._findings: dict[Incident, Finding] = {}
        self._hidden: dict[str, str | None] = {}
        self._noticed: dict[str, float] = {}
        self._due = 0.0

    def step(self, now: float) -> tuple[list[Document], dict[str, Announcement]]:
        """The documents to write, and the announcements that change with them."""
        if now < self._due:
            return [], {}
        began = time.thread_time()
        self._refresh(now)
        news = [
            (finding, state, self._hidden.get(finding.id))
            for finding in self._findings.values()
            if (state := self._next_state(finding, now))
        ]
        news += self._superseded()
        written = documents([(finding, state) for finding, state, _ in news], self._settings.home_networks)
        changes: dict[str, Announcement] = {}
        for document, (finding, state, successor) in zip(written, news, strict=True):
            if successor:
                document["flowwarden"]["merged_into"] = successor
            incident, before = finding.incident, self._announced.get(finding.id)
            opened = before.opened_at if before else now
            changes[finding.id] = self._announced[finding.id] = Announcement(
                incident.family, incident.track, incident.flows, state == "close", bool(successor), opened, now
            )
        # However many incidents there are, looking after them takes a small share of the worker.
        self._due = now + min(20 * (time.thread_time() - began), 10)
        return written, changes

    def forget(self, now: float) -> list[str]:
        """Drop incidents that are over and old, and sooner when room runs short. Returns their ids."""
        self._refresh(now)
        surplus = len(self._ledger) - MOST_INCIDENTS * 3 // 4
        forgotten = [key for key, said in self._announced.items() if said.closed and key not in self._noticed]
        for position, incident in enumerate(sorted(filter(self._is_settled, self._ledger), key=lambda i: i.changed)):
            if position < surplus or now - incident.changed > REMEMBERED:
                self._ledger.remove(incident)
                if (finding := self._findings.get(incident)) and finding.id in self._announced:
                    forgotten.append(finding.id)
        for key in forgotten:
            del self._announced[key]
        return forgotten

    def _refresh(self, now: float) -> None:
        # The ledger replaces an incident's object whenever it grows.
        known = self._findings
        self._findings = {
            incident: known.get(incident) or name(incident) for incident in self._ledger if incident.examples
        }
        if self._findings.keys() != known.keys():
            self._hidden = explained(list(self._findings.values()))
            self._noticed = {finding.id: self._noticed.get(finding.id, now) for finding in self._findings.values()}

    def _next_state(self, finding: Finding, now: float) -> str | None:
        incident, before = finding.incident, self._announced.get(finding.id)
        if finding.id in self._hidden:
            return "close" if before and not before.withdrawn else None
        if before is None:
            return "open" if now - self._noticed[finding.id] >= HELD_BACK.get(incident.family, 0) else None
        if before.flows != incident.flows or before.withdrawn:
            pause = min(SHORTEST_UPDATE + (now - before.opened_at) / 10, LONGEST_UPDATE)
            return "update" if now - before.written_at >= pause else None
        return "close" if not before.closed and self._is_over(incident, now) else None

    def _is_over(self, incident: Incident, now: float) -> bool:
        quiet, idle = self._settings.incident_quiet, now - incident.changed
        if idle >= quiet:  # its exporter may have stopped, and its clock with it
            return True
        ended = incident.last + quiet * SECOND
        return idle >= CLOSING_DELAY and all(self.clocks.passed(e.exporter, ended) for e in incident.examples)

    def _superseded(self) -> list[tuple[Finding, str, str | None]]:
        """An id holds the day on which its incident began, so late flows from the day before replace it."""
        gone = {key: said for key, said in self._announced.items() if key not in self._noticed and not said.withdrawn}
        if not gone:
            return []
        by_age = sorted(self._findings.values(), key=lambda finding: finding.incident.changed)
        heirs = {(finding.incident.family, finding.incident.track): finding for finding in by_age}
        return [
            (replace(heir, id=key), "close", heir.id)
            for key, said in gone.items()
            if (heir := heirs.get((said.family, said.track)))
        ]

    def _is_settled(self, incident: Incident) -> bool:
        finding = self._findings.get(incident)
        if finding is None or finding.id in self._hidden:
            return True
        said = self._announced.get(finding.id)
        return said is not None and said.closed and said.flows == incident.flows
