"""`emit=notable` in the scoring agent. Candidates leave with the commit, so small batches wait to share the work."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from flowwarden import metrics
from flowwarden.formats.numbers import Positions
from flowwarden.kafka.checkpoint import OutputRecord
from flowwarden.kafka.fetching import MessageTable
from flowwarden.scoring.alerts import AlertWriter
from flowwarden.scoring.notable.candidate import encode_candidate
from flowwarden.scoring.notable.shortlist import Shortlist
from flowwarden.scoring.rows import ScoredRows
from flowwarden.scoring.serving import ServedModels
from flowwarden.scoring.verdicts import with_verdicts
from flowwarden.settings import Settings
from flowwarden.worker.topics import candidate_topic
from flowwarden.worker.waiting import WaitingBatches
from flowwarden_model.model import Verdicts

# The attacks that no filter holds back, and the rows that each stage held.
Filter = Callable[[ScoredRows, ServedModels], tuple[ScoredRows, dict[str, Positions]]]


class _Scored(NamedTuple):
    flows: pl.DataFrame
    verdicts: Verdicts
    flagged: MessageTable  # the message of each attack, of which only the place may still be read


class CandidateSender:
    def __init__(self, settings: Settings, writer: AlertWriter, passing: Filter) -> None:
        self._topic, self._shortlist = candidate_topic(settings), Shortlist(settings)
        self._writer, self._passing = writer, passing
        self._waiting = WaitingBatches(self._choose)
        self._records: list[OutputRecord] = []

    def add(self, messages: MessageTable, flows: pl.DataFrame, verdicts: Verdicts, serving: ServedModels) -> None:
        if not verdicts.attack.any():
            return
        flagged = messages.take(flows.get_column("message").to_numpy()[verdicts.attack])
        self._waiting.add(_Scored(flows, verdicts, flagged), flows.height, serving)

    def drain(self) -> list[OutputRecord]:
        self._waiting.flush()
        records, self._records = self._records, []
        return records

    def forget(self) -> None:
        self._waiting.forget()
        self._records = []
        self._shortlist.forget()

    def _choose(self, waiting: list[_Scored], serving: ServedModels) -> None:
        verdicts = Verdicts._make(map(np.concatenate, zip(*(it.verdicts for it in waiting), strict=True)))
        # From here on `message` counts the attacks, so that it says in which batch each came.
        numbers = pl.Series("message", verdicts.attack.cumsum() - 1)
        flows = pl.concat([it.flows for it in waiting], rechunk=True).drop("message").hstack([numbers])
        attacks, stopped = self._passing(ScoredRows(flows, verdicts, None, verdicts.attack.nonzero()[0]), serving)
        passing, held = flows.clear(), {stage: len(rows) for stage, rows in stopped.items()}
        if attacks:
            flagged = with_verdicts(attacks.table(), attacks.verdicts, serving.model)
            passing, inside, not_listed = self._shortlist.choose(flagged)
            held |= not_listed
        if passing.height:
            origins = _joined([it.flagged for it in waiting]).origins(passing.get_column("message").to_numpy())
            documents = self._writer.encode(passing.hstack(origins), serving.model)
            candidates = map(encode_candidate, documents, inside.tolist())
            self._records += [OutputRecord(self._topic, candidate, None, 0) for candidate in candidates]
        for stage, count in held.items():
            metrics.HELD.labels(stage).inc(count)


def _joined(tables: list[MessageTable]) -> MessageTable:
    """Only their places."""
    firsts = np.cumsum([0, *(len(table.sources) for table in tables)])
    return replace(
        tables[0],
        offsets=np.concatenate([table.offsets for table in tables]),
        source=np.concatenate([table.source + first for table, first in zip(tables, firsts, strict=False)]),
        sources=[source for table in tables for source in table.sources],
    )
