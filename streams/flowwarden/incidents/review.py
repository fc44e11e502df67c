"""The host agent's work: puts the days that have changed to the behaviours, and reports what they find.

A day's findings follow from its rows and the days before it. Whenever either changes, the day is reviewed again, and
the new report replaces the old. So the end result does not depend on when, or in what order, the rows came.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from ipaddress import ip_network

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowwarden.behaviours import BEHAVIOURS, threat_list
from flowwarden.behaviours.behaviour import Behaviour, Knowledge
from flowwarden.behaviours.evidence import Evidence
from flowwarden.behaviours.finding import Finding
from flowwarden.flow.networks import Home, NetworkSet
from flowwarden.hosts import home, prevalence
from flowwarden.hosts.compaction import compacted
from flowwarden.hosts.frames import Columns
from flowwarden.hosts.history import DaySummary, EarlierDays, remembered, used_keys
from flowwarden.hosts.keys import Keys, partition_of
from flowwarden.hosts.memory import Day, HostMemory
from flowwarden.hosts.storage import Records, joined, pack
from flowwarden.hosts.traffic import DayTraffic
from flowwarden.incidents import urgency
from flowwarden.incidents.guard import Guard, unguarded
from flowwarden.incidents.messages import Report, SiteView, pieces
from flowwarden.settings.incidents import DetectionSettings

# Partitions are reviewed together, to share the fixed cost, until they have this many rows.
ROWS_AT_ONCE = 300_000
# For one behaviour, day and partition. Those of inside sources, and then the largest, are kept.
MAX_FINDINGS = 2000
# Each day that is reviewed ahead of its turn has a fixed cost. Live traffic has two at most, and a backlog can wait.
MAX_URGENT_DAYS = 2


class Reviewer:
    def __init__(
        self, settings: DetectionSettings, partitions: list[int], partition_count: int, guard: Guard = unguarded
    ) -> None:
        self._guard = guard
        self.memory = HostMemory(settings, partitions)
        self.view = SiteView()
        self._settings, self._count = settings, partition_count
        self._configured = self._home = Home(settings.home_networks)
        self._threats: NetworkSet | None = None
        self._queue: deque[tuple[int, list[int]]] = deque()  # the days and partitions that this round has left
        self._last_day = -1
        self._urgency = urgency.Urgency()
        self._reported: dict[tuple[int, int], dict[int, int]] = {}  # by partition and day: each finding's digest
        self._over_limit: dict[tuple[str, int, int], int] = {}
        self._links: dict[int, Records] = {}

    def has_work(self, until: int | None = None) -> bool:
        """On the days up to and including `until`, if that is given."""
        stale = (day.number for _, day in self.memory.days() if day.stale)
        return bool(self._queue) or any(until is None or number <= until for number in stale)

    @property
    def amid_a_day(self) -> bool:
        return bool(self._queue) and self._queue[0][0] == self._last_day

    @property
    def in_round(self) -> bool:
        return bool(self._queue)

    def see(self, view: SiteView) -> None:
        if view.home_networks != self.view.home_networks:
            self._home = Home([*self._settings.home_networks, *map(ip_network, view.home_networks)])
            for _, day in self.memory.days():
                day.changed = day.stale = day.stale or day.rows is not None
        self.view = view

    def use_threats(self, threats: NetworkSet | None) -> list[Report]:
        """Recent days are reviewed again. Of older ones, the summaries still say which servers each host used."""
        self._threats = threats
        reports = []
        for number, day in self.memory.days():
            day.stale |= day.rows is not None
            if threats and day.rows is None and len(rows := day.summary.contacts_with(threats, day.number)):
                traffic = DayTraffic(day.number, compacted(rows), self._home, EarlierDays(day.number, []))
                found = self._findings(traffic, [threat_list.BEHAVIOUR], {})[0].get(number, [])
                recalled = [msgspec.structs.replace(finding, flows=0, packed_examples=b"") for finding in found]
                reports.append(Report(number, day.number, recalled=recalled))
        return reports

    def step(self, until: int | None = None) -> list[Report]:
        """Review the next part of this round; or begin one, of all the days that are stale, oldest first."""
        if not self._queue:
            self._plan(until)
        if not self._queue:
            return []
        today, numbers = self._queue.popleft()
        self._last_day = today
        days = {number: day for number in numbers if (day := self.memory.partitions[number].days.get(today))}
        reports = []
        for number, day in days.items():
            if day.rows is None:
                reports += self._late(number, day)
        if days := {number: day for number, day in days.items() if day.rows is not None}:
            reports += self._review(today, days)
        return reports

    def urgent(self, now: float) -> list[Report]:
        """Review just the hosts that have many new failures, so that a scan or a flood opens at once."""
        reports: list[Report] = []
        by_day: dict[int, dict[int, Day]] = defaultdict(dict)
        for number, day in self.memory.days():
            if day.unseen and day.rows is not None:
                by_day[day.number][number] = day
        arrivals = {today: [it for day in days.values() for it in day.take_unseen()] for today, days in by_day.items()}
        busiest = sorted(arrivals, key=lambda today: -sum(map(len, arrivals[today])))[:MAX_URGENT_DAYS]
        for today, owners in self._urgency.owners({today: arrivals[today] for today in busiest}, now).items():
            days = by_day[today]
            numbers = sorted(days.keys() & set(partition_of(owners, self._count).tolist()))
            parts = [part for number in numbers for part in (days[number].rows, *days[number].arrived)]
            if parts and len(rows := urgency.rows_of(owners, [part for part in parts if part is not None])):
                traffic = DayTraffic(today, compacted(rows), self._home, self.memory.history(numbers, today))
                reported = {number: self._reported.setdefault((number, today), {}) for number in numbers}
                found, digests = self._findings(traffic, [it for it in BEHAVIOURS.values() if it.claims], reported)
                for number, findings in found.items():
                    reported[number] |= digests[number]
                    reports.append(Report(number, today, findings))
        return reports

    def tidy(self, now: float, patience: float) -> None:
        """Seal the days whose room is needed, and forget those that have expired."""
        for number, day in self.memory.sealable(now, patience):
            if not day.stale:
                self.memory.seal(day)
                self._reported.pop((number, day.number), None)
        self.memory.expire(now)
        held = {(number, day.number) for number, day in self.memory.days()}
        self._reported = {place: digests for place, digests in self._reported.items() if place in held}
        self._over_limit = {key: flows for key, flows in self._over_limit.items() if key[1:] in held}
        self._links = {today: self._links[today] for today in self._links.keys() & {today for _, today in held}}

    def _plan(self, until: int | None) -> None:
        """A day that is reviewed makes the later ones of its partition stale, so those are in the round too."""
        by_day: dict[int, list[tuple[int, Day]]] = defaultdict(list)
        for number, partition in self.memory.partitions.items():
            changed = [day.number for day in partition.days.values() if day.changed]
            for day in partition.days.values():
                follows = any(0 < day.number - earlier <= self._settings.host_history for earlier in changed)
                if day.stale or (follows and day.rows is not None):
                    by_day[day.number].append((number, day))
        for today in sorted(day for day in by_day if until is None or day <= until):
            rows = ROWS_AT_ONCE + 1
            for number, day in by_day[today]:
                held = day.held if day.rows is None else len(self.memory.rows_of(day))  # compacted, it may be far fewer
                if (rows := rows + held) > ROWS_AT_ONCE:
                    self._queue.append((today, []))
                    rows = held
                self._queue[-1][1].append(number)

    def _review(self, today: int, days: dict[int, Day]) -> list[Report]:
        rows = joined([self.memory.rows_of(day) for day in days.values()])
        traffic = DayTraffic(today, rows, self._home, self.memory.history(list(days), today))
        reports = self._summarise(traffic, days) if any(day.changed for day in days.values()) else []
        before = {number: self._reported.get((number, today)) for number in days}
        found, digests = self._findings(traffic, BEHAVIOURS.values(), {n: it or {} for n, it in before.items()})
        for number, day in days.items():
            day.stale, day.unseen = False, []
            self._reported[number, today] = digests[number]
            if found.get(number) or not day.reported or (before[number] or {}).keys() != digests[number].keys():
                reports.append(Report(number, today, found.get(number, []), list(digests[number])))
            day.reported = True
        return reports

    def _late(self, number: int, day: Day) -> list[Report]:
        """Flows for a sealed day are too late to be judged, but what they used must not look new afterwards."""
        day.stale = False
        if not day.arrived:
            return []
        traffic = DayTraffic(day.number, self.memory.rows_of(day), self._home, EarlierDays(day.number, []))
        self.memory.shed["late"] += int(traffic.channels["flows"].sum())
        return self._summarise(traffic, {number: day})

    def _summarise(self, traffic: DayTraffic, days: dict[int, Day]) -> list[Report]:
        """Also reports what the incident agent needs to know of the channels that are new today."""
        channels = traffic.channels.filter("client_inside", remembered())
        keys, known = used_keys(channels), np.zeros(channels.height, np.bool_)
        summaries = DaySummary.of(channels, traffic.services).by_partition(self._count)
        places = partition_of(keys, self._count)
        for number, day in days.items():
            known[places == number] = day.summary.has_used(keys[places == number])
            self.memory.summarised(number, day, summaries.get(number, DaySummary()))
        sightings = prevalence.sightings(channels.filter(~known), traffic.services.filter("server_inside", "answered"))
        number = next(iter(days))
        reports = [Report(number, traffic.day, sightings=pack(piece)) for piece in pieces(sightings)]
        if self._settings.infers_home and len(links := home.links_of(traffic.channels, self._configured)):
            before = self._links.get(traffic.day, links[:0])
            self._links[traffic.day] = home.sampled(before, links)
            if self._links[traffic.day].tobytes() != before.tobytes():
                reports.append(Report(number, traffic.day, links=pack(self._links[traffic.day])))
        return reports

    def _findings(
        self, traffic: DayTraffic, behaviours: Iterable[Behaviour], reported: dict[int, dict[int, int]]
    ) -> tuple[dict[int, list[Finding]], dict[int, dict[int, int]]]:
        """By partition: the findings that differ from those `reported`, and the digests of all."""
        found: dict[int, list[Finding]] = defaultdict(list)
        digests: dict[int, dict[int, int]] = defaultdict(dict)
        for behaviour, evidence in self._evidence(traffic, behaviours):
            partitions = partition_of(evidence.totals["owner"], self._count)
            kept, changed = self._within_limit(behaviour, traffic.day, evidence.totals, partitions), []
            columns = kept, partitions[kept], evidence.totals["key"][kept], evidence.digests[kept]
            for place, number, key, digest in zip(*(it.tolist() for it in columns), strict=True):
                digests[number][key] = digest
                if reported.get(number, {}).get(key) != digest:
                    changed.append(place)
            findings = evidence.findings(np.array(changed, np.intp), self.memory.names)
            for number, finding in zip(partitions[changed].tolist(), findings, strict=True):
                found[number].append(finding)
        return found, digests

    def _evidence(self, traffic: DayTraffic, behaviours: Iterable[Behaviour]) -> list[tuple[Behaviour, Evidence]]:
        oldest = traffic.day - self._settings.host_history
        common = np.array([key for key, day in self.view.common.items() if oldest <= day <= traffic.day], np.uint64)
        found = []
        for behaviour in behaviours:
            with self._guard(f"the behaviour {behaviour.name}"):
                rows = behaviour.find(traffic, Knowledge(common, self._threats, self._settings.behaviours))
                if rows is not None and rows.height:
                    if behaviour.claims:
                        traffic.claimed[rows["row"].to_numpy()] = True
                    found.append((behaviour, Evidence(behaviour, traffic.day, rows)))
        return found

    def _within_limit(self, behaviour: Behaviour, today: int, totals: Columns, partitions: Keys) -> NDArray[np.intp]:
        """The positions in `totals` of the findings that are kept, in the order of their keys."""
        order = totals["key"].argsort()
        if len(order) <= MAX_FINDINGS:
            return order
        ranking, kept = np.lexsort((totals["key"], totals["flows"], totals["client_inside"])), np.ones(len(order), bool)
        for number in np.unique(partitions).tolist():
            if len(over := ranking[partitions[ranking] == number][:-MAX_FINDINGS]):
                kept[over], flows = False, int(totals["flows"][over].sum())
                counted = self._over_limit.get((behaviour.name, number, today), 0)
                self.memory.shed["incident_limit"] += max(flows - counted, 0)
                self._over_limit[behaviour.name, number, today] = max(flows, counted)
        return order[kept[order]]
