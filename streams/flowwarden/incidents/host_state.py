"""The host agent, apart from Kafka: takes rows, paces their review, and keeps the state that another can take over.

A partition's state is a snapshot of each of its days, plus the messages since.
"""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from flowwarden.flow.networks import NetworkSet
from flowwarden.hosts.history import DaySummary
from flowwarden.hosts.memory import Day
from flowwarden.hosts.rows import ROW
from flowwarden.hosts.storage import PackedRecords, joined, pack, unpack
from flowwarden.incidents import messages
from flowwarden.incidents.guard import Guard, unguarded
from flowwarden.incidents.messages import Progress, Report, RowBatch, SiteView
from flowwarden.incidents.review import Reviewer
from flowwarden.incidents.snapshots import Snapshot, StateRecords
from flowwarden.settings.incidents import DetectionSettings

# The share of a core that reviews may take: whole rounds while rows keep coming, and once they have stopped; and the
# hosts that are urgent. Besides those shares, a round always waits this many seconds after the last.
ROUND_SHARE, IDLE_ROUND_SHARE, URGENT_SHARE, SHORTEST_PAUSE = 1 / 50, 1 / 4, 1 / 20, 1.0
# While rows keep coming, rounds make do with this share as long as it allows one in so many seconds.
THRIFTY_SHARE, THRIFTY_PAUSE = 1 / 100, 10.0
IDLE_AFTER = 1.5  # seconds without rows
# A large round is spread over commits, with this many seconds of it in each.
STEP_SECONDS = 1.0
PROGRESS_INTERVAL = 30
# A day that has grown this lately, by the wall clock, may be part of a backlog whose other partitions are far behind.
SEALING_PATIENCE = 3600
# A snapshot is due when replaying the rows since the last would cost more than writing it; or when they are this many
# seconds old and a tenth of its size; or this old, whatever their number.
MIN_UNSAVED_ROWS, SNAPSHOT_AGE, OLDEST_UNSAVED = 500_000, 600, 6 * 3600
MAX_READINGS = 200


class _HostHead(msgspec.Struct):
    next_offset: int
    received: int = 0
    names: dict[int, str] = {}
    view: SiteView = msgspec.field(default_factory=SiteView)


class _HostDay(msgspec.Struct):
    sealed: bool
    rows: PackedRecords | None  # of a sealed day, those that are not in its summary yet
    summary: dict[str, PackedRecords]  # only a sealed day's: another's is made again from its rows
    exporters: dict[int, int]
    clock: int
    grew_at: tuple[int, int]


@dataclass
class _Position:
    snapshot: Snapshot
    saved_at: float
    next_offset: int = 0
    unsaved_rows: int = 0


class HostState:
    def __init__(
        self,
        settings: DetectionSettings,
        stored: Mapping[int, dict[bytes, bytes]],
        partition_count: int,
        now: float,
        guard: Guard = unguarded,
    ) -> None:
        """`stored` has, for each partition that is ours, the last value of each key that `step` returned for it."""
        self.reviewer = Reviewer(settings, sorted(stored), partition_count, guard)
        self.positions = {number: _Position(Snapshot(records), now) for number, records in stored.items()}
        self._guard = guard
        self._readings: list[tuple[str | None, int]] = []
        self._recalled: list[Report] = []
        self._reviewing: dict[int, int] = {}  # the offsets at which the round under way began
        self._reviewed: dict[int, int] = {}
        self._told: tuple[dict[int, int], float] = ({}, 0.0)
        self._heard_at = self._round_ended = self._urgent_due = 0.0
        self._round_cost = 0.0
        for number in stored:
            self._restore(number, now)

    def take(self, number: int, content: bytes, now: float) -> None:
        """One message of a partition. Raises ValueError, and changes nothing, if it cannot be read."""
        match message := messages.decode(content):
            case RowBatch():
                rows = unpack(message.rows, ROW)
                self.reviewer.memory.add(number, rows, now)
                self.reviewer.memory.add_names(message.names)
                self._readings = [*self._readings, *message.readings][-MAX_READINGS:]
                self.positions[number].unsaved_rows += len(rows)
                self._heard_at = now
            case SiteView():
                self.reviewer.see(message)
                self.positions[number].unsaved_rows += 1

    def use_threats(self, threats: NetworkSet | None) -> None:
        with self._guard("checking host memory against the threat lists"):
            self._recalled += self.reviewer.use_threats(threats)

    def step(self, now: float) -> tuple[list[bytes], dict[int, StateRecords]]:
        """Messages for the incident agent, and each partition's records for the state topic."""
        reports, self._recalled = self._recalled, []
        with self._guard("reviewing some hosts' flows"):
            self._review(now, reports)
        sent = [content for report in reports for content in messages.within_limit(report)]
        told, at = self._told
        if self._reviewed and (self._reviewed != told or now - at > PROGRESS_INTERVAL):
            sent.append(messages.encode(Progress(self._reviewed, self._readings)))
            self._told, self._readings = (self._reviewed, now), []
        # One at a time, which bounds the size of a transaction.
        due = next((number for number in self.positions if self._snapshot_is_due(number, now)), None)
        return sent, {} if due is None else {due: self._snapshot(due, now)}

    def _review(self, now: float, reports: list[Report]) -> None:
        reviewer, began = self.reviewer, time.thread_time()
        offsets = {number: position.next_offset for number, position in self.positions.items()}
        if not reviewer.has_work():
            self._reviewed = offsets
        elif reviewer.in_round or now - self._round_ended >= max(self._pause(now), SHORTEST_PAUSE):
            if not reviewer.in_round:
                self._reviewing, self._round_cost = offsets, 0.0
            reports += reviewer.step()
            while reviewer.in_round and time.thread_time() - began < STEP_SECONDS:
                reports += reviewer.step()
            self._round_cost += time.thread_time() - began
            reviewer.tidy(now, SEALING_PATIENCE)
            if not reviewer.in_round:
                self._reviewed, self._round_ended = self._reviewing, now
        elif now >= self._urgent_due:
            reports += reviewer.urgent(now)
            self._urgent_due = now + (time.thread_time() - began) / URGENT_SHARE
        if reviewer.memory.is_full:  # no pause, as only a reviewed day can be sealed
            self._round_cost = 0.0

    def _pause(self, now: float) -> float:
        if now - self._heard_at >= IDLE_AFTER:
            return self._round_cost / IDLE_ROUND_SHARE
        return max(self._round_cost / ROUND_SHARE, min(self._round_cost / THRIFTY_SHARE, THRIFTY_PAUSE))

    def _snapshot_is_due(self, number: int, now: float) -> bool:
        position, days = self.positions[number], self.reviewer.memory.partitions[number].days.values()
        size, age = sum(day.held for day in days if not day.saved), now - position.saved_at
        enough = (
            1
            if age > OLDEST_UNSAVED
            else max(size // 10, 1)
            if age > SNAPSHOT_AGE
            else max(size // 2, MIN_UNSAVED_ROWS)
        )
        return position.unsaved_rows >= enough

    def _snapshot(self, number: int, now: float) -> StateRecords:
        memory, position = self.reviewer.memory, self.positions[number]
        partition = memory.partitions[number]
        values: dict[str, bytes | None] = dict.fromkeys(
            position.snapshot.names("day/") - {f"day/{it}" for it in partition.days}
        )
        for day in partition.days.values():
            if not day.saved:
                sealed = day.rows is None
                rows = (pack(joined(day.arrived)) if day.arrived else None) if sealed else pack(memory.rows_of(day))
                summary = {name: pack(array) for name, array in day.summary.arrays().items() if sealed}
                stored = _HostDay(sealed, rows, summary, dict(day.exporters), day.clock, day.grew_at)
                values[f"day/{day.number}"], day.saved = messages.encode(stored), True
        values["head"] = messages.encode(
            _HostHead(position.next_offset, partition.received, memory.names, self.reviewer.view)
        )
        position.saved_at, position.unsaved_rows = now, 0
        return position.snapshot.changes(values)

    def _restore(self, number: int, now: float) -> None:
        position, partition = self.positions[number], self.reviewer.memory.partitions[number]
        for _, content in position.snapshot.take("head"):
            with self._guard(f"reading where partition {number} of host memory was"):
                head = msgspec.msgpack.decode(content, type=_HostHead)
                position.next_offset, partition.received = head.next_offset, head.received
                self.reviewer.memory.add_names(head.names)
                self.reviewer.see(head.view)
        for name, content in position.snapshot.take("day/"):
            with self._guard(f"reading day {name} of partition {number} of host memory"):
                stored = msgspec.msgpack.decode(content, type=_HostDay)
                day = Day(int(name), exporters=Counter(stored.exporters), clock=stored.clock, grew_at=stored.grew_at)
                day.grew_on, day.saved, rows = now, True, unpack(stored.rows, ROW) if stored.rows else None
                if stored.sealed:
                    empty = DaySummary().arrays()
                    arrays = {
                        it: unpack(packed, empty[it].dtype) for it, packed in stored.summary.items() if it in empty
                    }
                    day.summary, day.rows, day.arrived = DaySummary(**arrays), None, [] if rows is None else [rows]
                    day.changed = day.stale = rows is not None
                elif rows is not None:
                    day.arrived = [rows]  # compacted again, since another release may have grouped them otherwise
                day.waiting = sum(map(len, day.arrived))
                partition.days[day.number] = day
