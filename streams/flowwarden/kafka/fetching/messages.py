"""Messages as columns of positions in one buffer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
from confluent_kafka import OFFSET_BEGINNING

from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed

Partition = tuple[str, int]
Headers = Sequence[tuple[str, bytes | None]]

NO_EPOCH = -1


class Cursor(NamedTuple):
    """How far a partition has been read. With the epoch, a broker can tell whether its log still leads up to here."""

    offset: int = OFFSET_BEGINNING  # of the next message
    epoch: int = NO_EPOCH  # of the leader that wrote the message before it


class Message(NamedTuple):
    topic: str
    partition: int
    offset: int
    value: bytes | None
    key: bytes | None = None
    headers: Headers = ()


class RecordStore(Protocol):
    """Where a fetcher keeps the whole records, of which few are ever looked at."""

    def read(self, handle: int) -> tuple[bytes | None, bytes | None, Headers]:
        """A record's value, key and headers."""

    def with_first_header(self, table: "MessageTable", name: str) -> Positions:
        """The rows whose first header has this name."""


@dataclass(frozen=True)
class MessageTable:
    values: Packed
    offsets: Positions
    source: Positions  # a position in `sources`
    handles: Positions  # by which `store` finds each record
    sources: Sequence[tuple[Partition, int]]  # a partition and a leader epoch
    store: RecordStore

    def __len__(self) -> int:
        return len(self.offsets)

    def __iter__(self) -> Iterator[Message]:
        return map(self.message, range(len(self)))

    def take(self, rows: Positions | slice) -> "MessageTable":
        columns = self.values.take(rows), self.offsets[rows], self.source[rows], self.handles[rows]
        return MessageTable(*columns, self.sources, self.store)

    def message(self, row: int) -> Message:
        (topic, partition), _ = self.sources[int(self.source[row])]
        return Message(topic, partition, int(self.offsets[row]), *self.store.read(int(self.handles[row])))

    def find(self, partition: Partition, offset: int) -> int | None:
        rows = np.flatnonzero(self.offsets == offset).tolist()
        return next((row for row in rows if self.sources[int(self.source[row])][0] == partition), None)

    def first_headers(self, name: str) -> dict[int, bytes | None]:
        """By row, the value of each first header that has this name."""
        return {row: self.message(row).headers[0][1] for row in self.store.with_first_header(self, name).tolist()}

    def places(self, rows: Positions) -> dict[str, Positions | list[str]]:
        sources = self.source[rows]
        topics, numbers = zip(*(partition for partition, _ in self.sources), strict=True)
        topic = list(map(topics.__getitem__, sources.tolist()))
        return {"topic": topic, "partition": np.array(numbers)[sources], "offset": self.offsets[rows]}

    def origins(self, rows: Positions) -> list[pl.Series]:
        return [pl.Series(name, values) for name, values in self.places(rows).items()]

    def cursors(self) -> dict[Partition, Cursor]:
        """Where each partition stands after these messages."""
        ends_of_runs = np.flatnonzero(np.diff(self.source, append=-1))
        sources = (self.sources[source] for source in self.source[ends_of_runs].tolist())
        lasts = zip(sources, self.offsets[ends_of_runs].tolist(), strict=True)
        return {partition: Cursor(offset + 1, epoch) for (partition, epoch), offset in lasts}


@dataclass(frozen=True)
class Batch:
    messages: MessageTable
    unreadable: Sequence[Message]  # of damaged record batches, for the dead-letter topic
    cursors: Mapping[Partition, Cursor]  # after this batch, and after any markers and aborted records that end it
    timestamp: float  # of the oldest record batch

    def split(self, count: int) -> tuple["Batch", "Batch"]:
        """The first `count` messages, which can be committed on their own, and the rest."""
        first, rest = self.messages.take(slice(count)), self.messages.take(slice(count, None))
        return replace(self, messages=first, cursors=first.cursors()), replace(self, messages=rest, unreadable=())
