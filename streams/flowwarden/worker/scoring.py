"""What the scoring agent does with a batch: decode, score, hold back, alert, and dead-letter the rest."""

import functools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from flowwarden import metrics
from flowwarden.documents.columns import Values
from flowwarden.formats import Decoder, Rejected
from flowwarden.formats.converter import Converter
from flowwarden.formats.numbers import Positions
from flowwarden.kafka.checkpoint import OutputRecord
from flowwarden.kafka.dead_letters import SCORED, DeadLetterWriter, decode_scored, encode_scored
from flowwarden.kafka.fetching import Batch, MessageTable
from flowwarden.kafka.handler import Assignment, HandlerBroken
from flowwarden.kafka.writer import AdaptiveWriter
from flowwarden.scoring.alerts import AlertWriter
from flowwarden.scoring.rows import ScoredRows
from flowwarden.scoring.serving import ServedModels
from flowwarden.scoring.verdicts import add_verdicts, trial_table
from flowwarden.settings import Settings
from flowwarden.settings.formats import FormatSettings
from flowwarden.worker.candidates import CandidateSender
from flowwarden.worker.observers import Observers
from flowwarden.worker.stages import AlertFilter
from flowwarden_model.arrays import Matrix
from flowwarden_model.model import Model, Verdicts

MAX_UNPACKED_BYTES = 6 << 20  # bytes at a time, out of messages that are gzipped or hold many flows
# If this fails as well, a batch did not fail because of what its messages hold.
SOUND_FLOW = (
    b'{"start":"2025-01-01T00:00:00Z","src_ip":"192.0.2.1","dst_ip":"192.0.2.2","src_port":40000,"dst_port":443,'
    b'"protocol":6,"src_packets":10,"src_bytes":1000,"id":"0"}'
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredMessages:
    """The results for some messages. Nothing has been sent yet, so it can be thrown away and made again."""

    messages: MessageTable
    flows: pl.DataFrame
    verdicts: Verdicts
    alerts: list[bytes]
    held: dict[str, int]
    skipped: dict[str, int]
    rejected: list[Rejected]
    scored_before: dict[int, Positions]  # by replayed message, the records that had a verdict the first time


class ScoringHandler:
    def __init__(self, settings: Settings, serving: Callable[[], ServedModels]) -> None:
        self.filters: dict[str, AlertFilter] = {}  # applied in this order; the key names the stage in metrics
        self.observers = Observers(settings.group)
        self._alerts = AdaptiveWriter(settings, settings.alert_topic)
        self._dead_letters = DeadLetterWriter(settings)
        self.writers = [*self._alerts.writers, self._dead_letters]
        self._settings = settings
        self._serving = serving
        self._writer = AlertWriter(settings)
        self._candidates = CandidateSender(settings, self._writer, self._filter)
        self._scored = metrics.FLOWS.labels("scored", "")
        self._decoder = functools.lru_cache(2)(
            lambda columns: Decoder(settings, columns, Converter(settings, with_halves=not columns))
        )

    def warm(self, model: Model) -> None:
        """Have the writer prepare a version's reasons before its first batch. Called on another thread."""
        self._writer.encode(trial_table(model).with_columns(score=1.0, attack=True, class_index=1), model)

    def assigned(self, assignment: Assignment) -> None:
        self._alerts.connect()
        self.observers.connect()

    def handle(self, batch: Batch) -> int:
        """Takes as many messages as unpack to MAX_UNPACKED_BYTES, so that commits go on however much they hold."""
        if not batch.messages:
            return 0
        serving = self._serving()  # read once: a swap takes effect between two batches
        try:
            results = [self._score(batch.messages, serving)]
        except Exception as error:
            results = self._isolate(batch.messages, serving, error)
        for scored in results:
            self._send(scored, serving)
        taken = sum(len(scored.messages) for scored in results)
        metrics.BATCH_SIZE.observe(taken)
        metrics.LATENCY.observe(max(0.0, time.time() - batch.timestamp))
        return taken

    def drain(self) -> list[OutputRecord]:
        return self._candidates.drain() + self.observers.drain()

    def revoked(self) -> None:
        self._candidates.forget()
        self.observers.forget()

    def _score(self, messages: MessageTable, serving: ServedModels) -> ScoredMessages:
        """The results for the first of `messages`: at least one, and nearly always all."""
        decoder = self._decoder(tuple(serving.model.columns))
        decoded = decoder.decode(messages.values, MAX_UNPACKED_BYTES)
        while len(decoded.postponed):
            first = int(decoded.postponed.min())
            in_order = first + len(decoded.postponed) == len(messages)
            messages = messages.take(slice(first))
            if in_order:
                break
            # It read plain messages beyond those that it postponed, and an offset cannot be committed around a gap.
            decoded = decoder.decode(messages.values, MAX_UNPACKED_BYTES)
        flows, skipped = decoded.flows, decoded.skipped
        scored_before = {row: decode_scored(header) for row, header in messages.first_headers(SCORED).items()}
        if scored_before:
            flows = _without(flows, scored_before)
            skipped = skipped | {"already_scored": decoded.flows.height - flows.height}
        verdicts = serving.model.score_features(features := serving.model.features(flows))
        alerts, held = (
            ([], {}) if self._shortlists(serving) else self._alert(messages, flows, verdicts, features, serving)
        )
        return ScoredMessages(messages, flows, verdicts, alerts, held, skipped, decoded.rejected, scored_before)

    def _shortlists(self, serving: ServedModels) -> bool:
        """A table model's records have no hosts or times to choose by, and no history in which to find them again."""
        return self._settings.emit == "notable" and serving.model.reads_flows

    def _alert(
        self, messages: MessageTable, flows: pl.DataFrame, verdicts: Verdicts, features: Matrix, serving: ServedModels
    ) -> tuple[list[bytes], dict[str, int]]:
        """The documents to write, and how many attack verdicts each stage held back."""
        rows, held = self._filter(ScoredRows(flows, verdicts, features, verdicts.attack.nonzero()[0]), serving)
        alerts, more = [], dict[str, Values]()
        if self._settings.emit == "all":
            rows, stages = ScoredRows(flows, verdicts, features), np.full(flows.height, None)
            for stage, stopped in held.items():
                stages[stopped] = stage
            more["held"] = stages.tolist()
        if rows:
            more |= messages.places(rows.array("message")) | {"index": rows.array("index")}
            alerts = self._writer.encode_rows(rows, more, serving.model)
        return alerts, {stage: len(stopped) for stage, stopped in held.items()}

    def _filter(self, attacks: ScoredRows, serving: ServedModels) -> tuple[ScoredRows, dict[str, Positions]]:
        """The attack verdicts that no stage holds back, and the rows of the batch that each stage does."""
        held = {}
        for stage, holds_back in self.filters.items():
            if attacks and np.count_nonzero(holding := holds_back(attacks, serving)):
                held[stage], attacks = attacks.positions[holding], attacks.only(~holding)
        return attacks, held

    def _isolate(self, messages: MessageTable, serving: ServedModels, error: Exception) -> list[ScoredMessages]:
        """Halve a batch that raised until the messages at fault stand alone. The results are in order, with no gap."""
        try:
            self._score_sound_flow(serving.model)
            nothing = self._score(messages.take(slice(0)), serving)
        except Exception:
            raise HandlerBroken("even a sound flow cannot be scored") from error
        results: list[ScoredMessages] = []
        waiting = [messages]  # the next is last
        while waiting:
            part = waiting.pop()
            try:
                results.append(self._score(part, serving))
                if len(results[-1].messages) < len(part):
                    break
            except Exception as cause:
                if len(part) > 1:
                    waiting += [part.take(slice(len(part) // 2, None)), part.take(slice(len(part) // 2))]
                else:
                    rejected = Rejected(0, "scoring_error", f"{type(cause).__name__}: {cause}")
                    results.append(replace(nothing, messages=part, rejected=[rejected]))
        failures = sum(it.reason == "scoring_error" for scored in results for it in scored.rejected)
        log.error("%d of %d messages could not be scored", failures, len(messages), exc_info=error)
        return results

    def _score_sound_flow(self, model: Model) -> None:
        flows = Decoder(FormatSettings.model_validate({})).decode([SOUND_FLOW]).flows if model.reads_flows else None
        self._writer.encode(add_verdicts(trial_table(model) if flows is None else flows, model), model)

    def _send(self, scored: ScoredMessages, serving: ServedModels) -> None:
        if scored.flows.height:  # first: if an observer raises, no alert has gone out
            self.observers.add(scored.flows, scored.verdicts.attack, serving)
        if scored.alerts:
            self._alerts.send(scored.alerts)
        if self._shortlists(serving):
            self._candidates.add(scored.messages, scored.flows, scored.verdicts, serving)
        if scored.rejected:
            self._send_dead_letters(scored)
        self._scored.inc(scored.flows.height)
        metrics.ATTACKS.inc(int(np.count_nonzero(scored.verdicts.attack)))
        metrics.ALERTS.inc(len(scored.alerts))
        for reason, count in scored.skipped.items():
            metrics.FLOWS.labels("skipped", reason).inc(count)
        for stage, count in scored.held.items():
            metrics.HELD.labels(stage).inc(count)

    def _send_dead_letters(self, scored: ScoredMessages) -> None:
        rows, indexes = (scored.flows[name].to_numpy() for name in ("message", "index"))  # sorted by message
        for row, reason, detail in scored.rejected:
            done = [
                *indexes[rows.searchsorted(row) : rows.searchsorted(row, "right")],
                *scored.scored_before.get(row, ()),
            ]
            self._dead_letters.send_letter(scored.messages.message(row), reason, detail, encode_scored(done))


def _without(flows: pl.DataFrame, records: dict[int, Positions]) -> pl.DataFrame:
    """`records` has, by message, the indexes to leave out."""
    unwanted = np.concatenate([row << 32 | indexes for row, indexes in records.items()])
    return flows.filter(~np.isin(flows["message"].to_numpy() << 32 | flows["index"].to_numpy(), unwanted))
