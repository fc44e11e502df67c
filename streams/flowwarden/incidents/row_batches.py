"""Sorts rows into messages for the partitions of the host topic. A row is packed as it comes, and copied no more."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flowwarden.hosts import differences
from flowwarden.hosts.compaction import compacted
from flowwarden.hosts.differences import Words
from flowwarden.hosts.extraction import Extracted
from flowwarden.hosts.keys import partition_of
from flowwarden.hosts.rows import ROW, Rows, owner_key
from flowwarden.hosts.storage import PackedRecords, fields_of, joined, pack, unpack
from flowwarden.incidents.messages import RowBatch, pieces
from flowwarden_model.compiled import loop

# A message has up to this many bytes of rows, and fewer if those of all partitions would otherwise pass the second.
_MESSAGE_BYTES, _ALL_BYTES, _FEWEST_BYTES = 600_000, 16 << 20, 16_000
# A message carries all the names that are known while they are few. It never carries more than fit beside its rows.
_FEW_NAMES, _MAX_NAMES = 16, 500
_CLOCK_READINGS, _MAX_READINGS = 32, 128  # from each batch of flows, and in a message
# Servers' rows are summed before they are sent, so that a flood's target or a resolver gives one partition no great
# share. They wait until there are enough to sum well. With only a few at a commit, summing costs more than it saves.
_SUM_FROM, _SUM_AT = 2000, 30_000
_ROW_BYTES = differences.most_bytes(ROW.itemsize)


class RowBatcher:
    def __init__(self, partitions: int) -> None:
        room = min(max(_ALL_BYTES // partitions, _FEWEST_BYTES), _MESSAGE_BYTES)
        self._contents = np.empty((partitions, room), np.uint8)
        self._last = np.zeros((partitions, ROW.itemsize // 8), np.int64)
        self._sizes, self._counts = np.zeros((2, partitions), np.int64)
        self._servers: list[Rows] = []
        self._names: dict[int, str] = {}
        self._readings: list[tuple[str | None, int]] = []
        self._closed: list[tuple[int, RowBatch]] = []

    def add(self, extracted: Extracted) -> None:
        self._names |= extracted.names
        sample = extracted.clients[:: len(extracted.clients) // _CLOCK_READINGS + 1]
        readings = zip(map(self._names.get, sample["exporter"].tolist()), sample["start"].tolist(), strict=True)
        self._readings = [*self._readings, *readings][-_MAX_READINGS:]
        self._append(extracted.clients)
        self._servers.append(extracted.servers)
        if sum(map(len, self._servers)) >= _SUM_AT:
            self._append_servers()

    def take(self) -> list[tuple[int, RowBatch]]:
        """All the rows since the last call, as messages with their partitions."""
        self._append_servers()
        for partition in np.flatnonzero(self._counts).tolist():
            self._close(partition)
        closed, self._closed, self._names = self._closed, [], {}
        return closed

    def _append_servers(self) -> None:
        if self._servers:
            rows, self._servers = joined(self._servers), []
            self._append(compacted(rows) if len(rows) >= _SUM_FROM else rows)

    def _append(self, rows: Rows) -> None:
        while len(rows):
            done, full = _append(
                rows, differences.words_of(rows), self._contents, self._last, self._sizes, self._counts
            )
            if len(rows := rows[done:]):
                self._close(full)

    def _close(self, partition: int) -> None:
        content = self._contents[partition, : self._sizes[partition]].tobytes()
        packed = PackedRecords(fields_of(ROW), int(self._counts[partition]), content, "differences")
        self._last[partition] = self._sizes[partition] = self._counts[partition] = 0
        for rows, names in self._with_names(packed):
            self._closed.append((partition, RowBatch(rows, names, self._readings)))
            self._readings = []

    def _with_names(self, packed: PackedRecords) -> Iterator[tuple[PackedRecords, dict[int, str]]]:
        if len(self._names) <= _FEW_NAMES:
            yield packed, dict(self._names)
        elif len(names := self._names_in(rows := unpack(packed, ROW))) <= _MAX_NAMES:
            yield packed, names
        else:  # a row has two names at most
            yield from ((pack(it), self._names_in(it)) for it in pieces(rows, _MAX_NAMES // 2 * ROW.itemsize))

    def _names_in(self, rows: Rows) -> dict[int, str]:
        keys = np.union1d(rows["exporter"], rows["site"]).tolist()
        return {key: self._names[key] for key in keys if key in self._names}


@loop
def _append(
    rows: Rows, words: Words, contents: NDArray[np.uint8], last: Words, sizes: Words, counts: Words
) -> tuple[int, int]:
    """Stops at a row whose partition is full. The results are how many rows are done, and that partition."""
    for at in range(len(rows)):
        partition = np.int64(partition_of(owner_key(rows[at]), len(contents)))
        if sizes[partition] + _ROW_BYTES > contents.shape[1]:
            return at, int(partition)
        sizes[partition] = differences.append(words[at], last[partition], contents[partition], sizes[partition])
        counts[partition] += 1
    return len(rows), 0
