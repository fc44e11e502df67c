"""The interfaces through which other stages take part in the scoring agent."""

from collections.abc import Callable
from typing import Protocol

import polars as pl

from flowwarden.documents.columns import Mask
from flowwarden.kafka.checkpoint import OutputRecord
from flowwarden.scoring.rows import ScoredRows
from flowwarden.scoring.serving import ServedModels

# Given the attack verdicts that no earlier filter held back, returns true for each to hold back.
AlertFilter = Callable[[ScoredRows, ServedModels], Mask]


class VerdictObserver(Protocol):
    """Sees every flow, with `attack`, by the next commit; and again if it is read again after a failed commit."""

    def observe(self, verdicts: pl.DataFrame, serving: ServedModels) -> None: ...


class TransactionalObserver(VerdictObserver, Protocol):
    """Its records are written in the transaction that commits the offsets of the flows that it observed.

    So a reader of committed records gets each flow's contribution exactly once, whatever crashes.
    """

    def connect(self) -> None:
        """Ask the broker for what it needs to know. Called at each assignment, which is made again if this raises."""

    def drain(self) -> list[OutputRecord]:
        """Return, and forget, the records for all that was observed since the last call."""

    def forget(self) -> None:
        """All that was observed since the last `drain` will be read again."""
