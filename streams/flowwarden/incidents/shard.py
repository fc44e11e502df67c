"""The incident agent's state for one partition of summaries, and the records that let another worker take it over.

The state is a snapshot, written now and then, plus the summaries since. What has been announced is written with each
document, in one transaction, so a new owner neither repeats a document nor leaves one open.
"""

from collections.abc import Mapping

import msgspec

from flowwarden.incidents.detector import Detector
from flowwarden.incidents.documents import Document
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.lifecycle import MOST_INCIDENTS, Announcement, Lifecycle
from flowwarden.incidents.pool import SavedPool
from flowwarden.incidents.summary import Summary
from flowwarden.settings.incidents import IncidentSettings

# In the keys, so that a release with another layout passes over these records.
ANNOUNCED, SNAPSHOT = b"1/announced/", b"1/snapshot/"
PIECE_BYTES = 900_000  # under Kafka's default limit on a record
# A snapshot is due after summaries many times its size, or when the unsaved ones are this many seconds old.
SNAPSHOT_RATIO, SNAPSHOT_AGE = 16, 300

Records = dict[bytes, bytes | None]


class Snapshot(msgspec.Struct):
    next_offset: int
    pools: dict[str, SavedPool]
    incidents: list[Incident]


class Shard:
    def __init__(self, settings: IncidentSettings, stored: Mapping[bytes, bytes], now: float) -> None:
        """`stored` has the last value of each key that `step` ever returned."""
        self.detector = Detector(settings, MOST_INCIDENTS)
        self.next_offset = 0
        announced = {
            key.removeprefix(ANNOUNCED).decode(): msgspec.msgpack.decode(value, type=Announcement)
            for key, value in stored.items()
            if key.startswith(ANNOUNCED)
        }
        self._lifecycle = Lifecycle(self.detector.ledger, settings, announced)
        self._pieces = sum(key.startswith(SNAPSHOT) for key in stored)
        self._unsaved_bytes, self._saved_at = 0, now
        if self._pieces:
            whole = b"".join(stored[_piece(number)] for number in range(self._pieces))
            self._restore(msgspec.msgpack.decode(whole, type=Snapshot))

    def merge(self, offset: int, message: bytes, now: float) -> None:
        if offset < self.next_offset:
            return
        self.next_offset = offset + 1
        self._unsaved_bytes += len(message)
        summary = Summary.from_bytes(message)
        self.detector.merge(summary, now)
        self._lifecycle.clocks.read(summary.readings)

    def step(self, now: float) -> tuple[list[Document], Records]:
        """Documents for the incident topic, and records for the state topic."""
        outgrown = self._unsaved_bytes > SNAPSHOT_RATIO * PIECE_BYTES * (self._pieces + 1)
        saving = outgrown or (self._unsaved_bytes > 0 and now - self._saved_at > SNAPSHOT_AGE)
        self.detector.settle(now, patient=not saving)
        documents, changes = self._lifecycle.step(now)
        records: Records = {ANNOUNCED + key.encode(): msgspec.msgpack.encode(said) for key, said in changes.items()}
        if saving:
            # Only with a snapshot, or an older one would bring a forgotten incident back as news.
            records |= {ANNOUNCED + key.encode(): None for key in self._lifecycle.forget(now)}
            records |= self._snapshot()
            self._unsaved_bytes, self._saved_at = 0, now
        return documents, records

    def _snapshot(self) -> Records:
        pools = {name: pool.save() for name, pool in self.detector.pools.items()}
        whole = msgspec.msgpack.encode(Snapshot(self.next_offset, pools, list(self.detector.ledger)))
        pieces = [whole[start : start + PIECE_BYTES] for start in range(0, len(whole), PIECE_BYTES)]
        records: Records = dict.fromkeys(map(_piece, range(self._pieces)))
        self._pieces = len(pieces)
        return records | {_piece(number): piece for number, piece in enumerate(pieces)}

    def _restore(self, snapshot: Snapshot) -> None:
        self.next_offset = snapshot.next_offset
        for name, saved in snapshot.pools.items():
            self.detector.pools[name].restore(saved)
        for incident in snapshot.incidents:
            self.detector.ledger.insert(incident)


def _piece(number: int) -> bytes:
    return SNAPSHOT + b"%d" % number
