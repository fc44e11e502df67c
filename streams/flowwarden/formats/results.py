"""What became of each message of a batch: flows, a skip, or a rejection."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
import polars as pl

from flowwarden.formats.builder import Records
from flowwarden.formats.converter import Converter
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed

Reason = Literal[
    "empty", "too_large", "too_deep", "malformed", "unknown_format", "bad_value", "scoring_error", "unreadable_batch"
]


class Rejected(NamedTuple):
    message: int
    reason: Reason
    detail: str


class UnreadableError(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class Decoded:
    """A message is rejected at most once. If it holds many records, its readable ones are among the flows."""

    flows: pl.DataFrame
    skipped: dict[str, int]
    rejected: list[Rejected]
    postponed: Positions  # messages that were not touched, to be decoded in another call


class BulkReader(Protocol):
    """Reads all the messages of one kind out of a batch. No message suits two readers."""

    def read(self, pieces: Packed) -> tuple[Records | Packed, Positions]:
        """Records, or else one piece that each message held; with the position in `pieces` of each."""
        ...


class ResultBuilder:
    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self._tables: list[pl.DataFrame] = []
        self._rejected: dict[int, tuple[int, Rejected]] = {}  # for each message, its first bad record
        self.skipped: dict[str, int] = defaultdict(int)

    def add(self, records: Records, message: Positions, index: Positions) -> None:
        flows, skipped, errors = self._converter.convert(records, {"message": message, "index": index})
        self._tables.append(flows)
        for reason, count in skipped.items():
            self.skipped[reason] += count
        for row, error in errors.items():
            self.reject(int(message[row]), int(index[row]), "bad_value", error)

    def reject(self, message: int, index: int, reason: Reason, detail: str) -> None:
        where = f"record {index + 1}: " if index else ""
        if message not in self._rejected or index < self._rejected[message][0]:
            self._rejected[message] = index, Rejected(message, reason, where + detail)

    def finish(self, nothing: pl.DataFrame, postponed: Positions, in_order: bool) -> Decoded:
        flows = pl.concat(self._tables) if len(self._tables) > 1 else self._tables[0] if self._tables else nothing
        if len(self._tables) > 1 or not in_order:
            places = flows["message"].to_numpy() << 32 | flows["index"].to_numpy()
            if (np.diff(places) < 0).any():
                flows = flows[places.argsort(kind="stable")]
        return Decoded(flows, dict(self.skipped), sorted(it for _, it in self._rejected.values()), postponed)
