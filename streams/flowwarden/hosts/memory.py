"""The days of some partitions' hosts: recent ones as rows, and older ones as summaries.

Time is each flow's own. A day is sealed, or expires, only when later days have really filled up, so neither a stray
timestamp nor an exporter with a wrong clock can age anything.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from flowwarden.flow.networks import Home
from flowwarden.hosts.compaction import compacted, days_of, owner_keys
from flowwarden.hosts.fairness import thinned
from flowwarden.hosts.history import DaySummary, EarlierDays
from flowwarden.hosts.keys import Keys, grouped, mix, partition_of
from flowwarden.hosts.rows import DAY, HOUR, ROW, SECOND, Rows
from flowwarden.hosts.storage import joined
from flowwarden.settings.incidents import DetectionSettings

# A day's rows are kept until the flows are this far past its end, and longer while there is room to spare.
LATENESS = 6 * HOUR
SPARE_SHARE = 1 / 4  # of `host_memory`
# A later day counts as time passing only if it has this share of an earlier day's records.
SUBSTANTIAL = 0.02
# Room for days beyond `host_history`, which only wrong clocks fill.
EXTRA_DAYS = 100
# Rows wait to be compacted until there are this many, and as many as are compacted already.
MIN_BATCH = 100_000
MAX_NAMES, MAX_UNSEEN = 20_000, 32


@dataclass(eq=False)
class Day:
    """One partition's day."""

    number: int  # days since 1970, UTC
    rows: Rows | None = field(default_factory=lambda: np.empty(0, ROW))  # compacted; None once the day is sealed
    arrived: list[Rows] = field(default_factory=list)
    summary: DaySummary = field(default_factory=DaySummary)
    exporters: Counter[int] = field(default_factory=Counter)  # the rows that each has sent, roughly
    clock: int = 0  # how far into the day its flows have come
    # How many rows it had received, and its partition had, when it last grew by a hundredth.
    grew_at: tuple[int, int] = (0, 0)
    grew_on: float = 0.0  # and when that was, by the wall clock
    waiting: int = 0  # rows in `arrived`
    changed: bool = True  # since its summary was made
    stale: bool = True  # it, or something that its findings rest on, has changed since they were made
    saved: bool = False
    reported: bool = False  # whether this agent has told the incident agent all of its findings
    unseen: list[Rows] = field(default_factory=list)  # the latest arrivals, which nothing has looked at yet

    def take_unseen(self) -> list[Rows]:
        unseen, self.unseen = self.unseen, []
        return unseen

    @property
    def held(self) -> int:
        return self.waiting + (0 if self.rows is None else len(self.rows))

    @property
    def received(self) -> int:
        return self.exporters.total()


@dataclass
class Partition:
    days: dict[int, Day] = field(default_factory=dict)
    received: int = 0


class HostMemory:
    def __init__(self, settings: DetectionSettings, partitions: list[int]) -> None:
        self.partitions = {number: Partition() for number in partitions}
        self.names: dict[int, str] = {}
        self.shed: Counter[str] = Counter()  # flows left out, by reason
        self._settings, self._home = settings, Home(settings.home_networks)
        self._max_rows = (settings.host_memory << 20) // ROW.itemsize

    def days(self) -> Iterator[tuple[int, Day]]:
        return ((number, day) for number, partition in self.partitions.items() for day in partition.days.values())

    @property
    def held(self) -> int:
        return sum(day.held for _, day in self.days())

    @property
    def is_full(self) -> bool:
        return self.held > self._max_rows

    def add_names(self, names: dict[int, str]) -> None:
        if len(self.names) < MAX_NAMES:
            self.names |= names

    def add(self, number: int, rows: Rows, now: float) -> None:
        partition = self.partitions[number]
        for today, part in _divided(rows, days_of(rows)):
            day = partition.days.get(today) or partition.days.setdefault(today, Day(today))
            step = len(part) // 32 + 1
            exporters, starts = part["exporter"][::step].tolist(), sorted(part["start"][::step].tolist())
            for exporter in dict.fromkeys(exporters):
                day.exporters[exporter] += max(exporters.count(exporter) * len(part) // len(exporters), 1)
            day.clock = max(day.clock, starts[len(starts) // 2])
            partition.received += len(part)
            if day.received >= 1.01 * day.grew_at[0]:
                day.grew_at, day.grew_on = (day.received, partition.received), now
            day.arrived.append(part)
            day.unseen = [*day.unseen[-MAX_UNSEEN:], part]
            day.waiting += len(part)
            day.changed = day.stale = True
            day.saved = False
            if day.rows is not None and day.waiting >= max(MIN_BATCH, len(day.rows)):
                self.rows_of(day)
        self._limit_days(partition)

    def rows_of(self, day: Day) -> Rows:
        """All its rows, compacted. Of a sealed day, those that came since the last call."""
        if day.rows is not None and not day.arrived:
            return day.rows
        rows = compacted(joined([np.empty(0, ROW) if day.rows is None else day.rows, *day.arrived]))
        # It may use what the others leave, and can always count on its share: today and yesterday must both fit.
        room = self._max_rows // (2 * len(self.partitions))
        if len(rows) > room:
            room = max(room, self._max_rows * 3 // 4 - (self.held - day.held))
        rows, dropped = thinned(rows, self._home, self._settings.incident_evidence, room)
        self.shed["evidence_limit"] += dropped
        day.arrived, day.waiting = [], 0
        if day.rows is not None:
            day.rows = rows
        return rows

    def history(self, numbers: list[int], today: int) -> EarlierDays:
        first = today - self._settings.host_history
        days = (day for number in numbers for day in self.partitions[number].days.values())
        return EarlierDays(today, [(day.number, day.summary) for day in days if first <= day.number < today])

    def summarised(self, number: int, day: Day, summary: DaySummary) -> None:
        """Take a day's new summary. What was found on the days after it must then be found again."""
        day.summary = summary if day.rows is not None else day.summary.with_late(summary)
        for later in self.partitions[number].days.values():
            later.stale |= later.rows is not None and 0 < later.number - day.number <= self._settings.host_history
        day.changed = False

    def sealable(self, now: float, patience: float) -> list[tuple[int, Day]]:
        """The days whose rows should go. Unless memory is full, none that grew within the last `patience` seconds."""
        held, chosen = self.held, []
        if held <= self._max_rows * SPARE_SHARE:
            return []
        for number, day in sorted(self.days(), key=lambda it: (it[1].number, it[0])):
            if held > self._max_rows * SPARE_SHARE and day.rows is not None:
                partition = self.partitions[number]
                over = now - day.grew_on >= patience and self._is_over(partition, day, now)
                if over or (held > self._max_rows and _later(partition, day, float("inf"))):
                    chosen.append((number, day))
                    held -= day.held
        return chosen

    def seal(self, day: Day) -> None:
        """Only a day whose summary and findings are up to date."""
        day.rows, day.unseen, day.saved = None, [], False

    def expire(self, now: float) -> None:
        for partition in self.partitions.values():
            if len(partition.days) > self._settings.host_history:
                for day in [day for day in partition.days.values() if self._has_expired(partition, day, now)]:
                    del partition.days[day.number]

    def _is_over(self, partition: Partition, day: Day, now: float) -> bool:
        largest = max(other.received for other in partition.days.values())
        if partition.received - day.grew_at[1] < largest // 10:
            return False
        return any(later.clock >= (day.number + 1) * DAY + LATENESS for later in _later(partition, day, now))

    def _has_expired(self, partition: Partition, day: Day, now: float) -> bool:
        """Once its main exporter has filled `host_history` later days; or, if it is gone, others twice as many."""
        later, keep = _later(partition, day, now), self._settings.host_history
        exporter, sent = max(day.exporters.items(), key=lambda it: it[1], default=(0, 0))
        own = sum(other.exporters[exporter] >= SUBSTANTIAL * sent for other in later)
        return not day.stale and (own > keep or len(later) > 2 * keep)

    def _limit_days(self, partition: Partition) -> None:
        if (surplus := len(partition.days) - 2 * self._settings.host_history - EXTRA_DAYS) > 0:
            for day in sorted(partition.days.values(), key=lambda day: day.received)[:surplus]:
                self.shed["evidence_limit"] += partition.days.pop(day.number).held


def _later(partition: Partition, day: Day, now: float) -> list[Day]:
    """The substantial days after this one, but none that is still to come by the wall clock."""
    last = now * SECOND / DAY
    return [
        other
        for other in partition.days.values()
        if day.number < other.number <= last and other.received >= SUBSTANTIAL * day.received
    ]


def by_partition(rows: Rows, partitions: int) -> Iterator[tuple[int, Rows]]:
    return _divided(rows, partition_of(owner_keys(rows), partitions))


def _divided(rows: Rows, numbers: Keys) -> Iterator[tuple[int, Rows]]:
    if len(rows) and (numbers == numbers[0]).all():
        yield int(numbers[0]), rows
        return
    order, edges = grouped(mix(numbers, 0))
    for begin, end in itertools.pairwise(edges.tolist()):
        yield int(numbers[order[begin]]), rows.take(order[begin:end])
