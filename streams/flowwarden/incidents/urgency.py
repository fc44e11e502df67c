"""Which hosts cannot wait for the next round of reviews: those that have just begun to fail, or to fail far more."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowwarden.behaviours import password_guessing, password_spraying
from flowwarden.hosts.compaction import channel_key
from flowwarden.hosts.keys import Keys, slot_of, table_size, totals
from flowwarden.hosts.rows import (
    ANSWERED,
    FAILED,
    OPENED,
    REFLECTED,
    REQUESTED,
    ROW,
    SERVER_SIDE,
    SMALL,
    STRAY,
    Rows,
    owner_key,
)
from flowwarden_model.compiled import loop
from flowwarden_model.flows.headers import TCP

# A suspect record is a failure, a request with no answer, or a short session. A host needs this many new ones, and so
# many times its usual rate or twice the total at which it was last reviewed. Every busy host has a trickle of them.
MIN_SUSPECT, SURGE = 15, 4
MAX_HOSTS, MAX_ROWS = 200, 300_000  # of one urgent review
MAX_REMEMBERED = 20_000
_MAX_ANSWERED = 1 << 18
_LOGIN_PORTS = password_guessing.LOGIN_PORTS | password_spraying.LOGIN_PORTS


@dataclass(slots=True)
class _Tally:
    since: float
    suspect: int = 0
    reviewed_at: int = 0  # what `suspect` was then


class Urgency:
    def __init__(self) -> None:
        self._tallies: dict[int, _Tally] = {}
        self._looked_at = 0.0

    def owners(self, arrivals: dict[int, list[Rows]], now: float) -> dict[int, Keys]:
        """Takes each day's rows since the last call. Returns each day's urgent hosts and networks, worst first."""
        if len(self._tallies) > MAX_REMEMBERED:
            self._tallies.clear()
        before, self._looked_at = self._looked_at, now
        urgent = {}
        for day, parts in arrivals.items():
            if chosen := self._choose(_suspects(parts), before, now):
                urgent[day] = np.array(chosen, np.uint64)
        return urgent

    def _choose(self, suspects: list[tuple[int, int]], before: float, now: float) -> list[int]:
        chosen: list[int] = []
        for owner, count in suspects:
            tally = self._tallies.setdefault(owner, _Tally(now))
            surge = count * (before - tally.since) > SURGE * tally.suspect * (now - before)
            tally.suspect += count
            if (surge or tally.suspect >= 2 * tally.reviewed_at) and len(chosen) < MAX_HOSTS:
                tally.reviewed_at = tally.suspect
                chosen.append(owner)
        return chosen


def rows_of(owners: Keys, parts: list[Rows]) -> Rows:
    """The rows of as many of `owners` as MAX_ROWS has room for, those that come first before the others."""
    table, ranks = np.zeros(table_size(8 * len(owners)), np.uint64), np.empty(table_size(8 * len(owners)), np.int32)
    found = [np.empty(len(part), np.int32) for part in parts]
    sizes = np.zeros(len(owners) + 1, np.int64)  # the last counts the rows of all others
    for part, its in zip(parts, found, strict=True):
        _rank(part, owners, table, ranks, its, sizes)
    fits, room = np.zeros(len(sizes), np.bool_), MAX_ROWS
    for rank, size in enumerate(sizes[:-1].tolist()):
        if size <= room:
            fits[rank], room = True, room - size
    rows, done = np.empty(MAX_ROWS - room, ROW), 0
    for part, its in zip(parts, found, strict=True):
        places = np.flatnonzero(fits[its])
        part.take(places, out=rows[done : done + len(places)], mode="clip")  # any other mode copies twice
        done += len(places)
    return rows


def _suspects(parts: list[Rows]) -> list[tuple[int, int]]:
    """The owners with enough suspect records, and how many they have. Those with the most failures come first."""
    rows = sum(map(len, parts))
    answers = np.zeros(min(table_size(rows), _MAX_ANSWERED), np.int32)
    for part in parts:
        _count_answers(part, answers)
    owners, counts, found = np.empty(rows, np.uint64), np.empty((rows, 2), np.int64), 0
    for part in parts:
        found = _list_suspects(part, answers, _LOGIN_PORTS, owners, counts, found)
    owners, counts = totals(owners[:found], counts[:found])
    enough = np.flatnonzero(counts[:, 0] >= MIN_SUSPECT)
    enough = enough[np.lexsort(-counts[enough].T)[:MAX_REMEMBERED]]
    return list(zip(owners[enough].tolist(), counts[enough, 0].tolist(), strict=True))


@loop
def _count_answers(rows: Rows, answers: NDArray[np.int32]) -> None:
    for at in range(len(rows)):
        if rows[at]["outcome"] == ANSWERED and rows[at]["protocol"] != TCP:
            slot = _slot(rows[at], answers)
            answers[slot] = min(np.int64(answers[slot]) + rows[at]["records"], 2**31 - 1)


@loop
def _list_suspects(
    rows: Rows, answers: NDArray[np.int32], logins: NDArray[np.bool_], owners: Keys, counts: Any, found: int
) -> int:
    """Adds each suspect row's owner, its suspect records and its failures to the `found` that are there already."""
    for at in range(len(rows)):
        row, outcome = rows[at], rows[at]["outcome"]
        # Short sessions are guesses if their service takes passwords, and a flood if a server gets too many.
        short = outcome == OPENED and row["size"] == SMALL and (logins[row["port"]] or row["marks"] & SERVER_SIDE > 0)
        if not (short or outcome == FAILED or outcome == REQUESTED or outcome == STRAY or outcome == REFLECTED):
            continue
        suspect = np.int64(max(row["records"], row["sent_packets"] // 1000))
        if outcome == REQUESTED and not logins[row["port"]]:
            slot = _slot(row, answers)
            answered = min(answers[slot], suspect)
            answers[slot] -= answered
            suspect -= answered
        if suspect:
            owners[found], counts[found, 0] = owner_key(row), suspect
            counts[found, 1] = row["records"] * (outcome == FAILED)
            found += 1
    return found


def _slot(row: Any, answers: NDArray[np.int32]) -> int:
    """Channels may share a slot. One answer then still cancels only one request, so a scan stands out all the same."""
    return int(np.int64(channel_key(row) >> np.uint64(8)) & (len(answers) - 1))


@loop
def _rank(
    rows: Rows, owners: Keys, table: Keys, ranks: NDArray[np.int32], found: NDArray[np.int32], sizes: NDArray[np.int64]
) -> None:
    """Gives each row its owner's position in `owners`, or one past the last."""
    for rank in range(len(owners)):
        slot = slot_of(table, len(table), owners[rank])
        table[slot], ranks[slot] = owners[rank], rank
    for at in range(len(rows)):
        slot = slot_of(table, len(table), owner_key(rows[at]))
        found[at] = ranks[slot] if table[slot] else len(owners)
        sizes[found[at]] += 1
