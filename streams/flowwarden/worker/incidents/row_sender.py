"""The scoring agent's side: verdicts in, rows for the host topic out."""

import functools
import time

import polars as pl

from flowwarden import metrics
from flowwarden.flow.table import FLOW_SCHEMA
from flowwarden.hosts.extraction import RowExtractor
from flowwarden.hosts.rows import SECOND
from flowwarden.incidents import messages
from flowwarden.incidents.row_batches import RowBatcher
from flowwarden.kafka.checkpoint import OutputRecord
from flowwarden.scoring.serving import ServedModels
from flowwarden.settings import Settings
from flowwarden.worker.incidents.topics import host_partitions, host_topic


class RowSender:
    def __init__(self, settings: Settings) -> None:
        self._topic = host_topic(settings)
        self._extractor = RowExtractor(settings)
        self._partitions = functools.cache(lambda: host_partitions(settings))
        self._batcher: RowBatcher | None = None

    def connect(self) -> None:
        self._partitions()

    def observe(self, verdicts: pl.DataFrame, serving: ServedModels) -> None:
        if not serving.model.reads_flows:
            return
        if verdicts["start"].has_nulls():  # some exporters send no times, and then arrival is the best there is
            now = pl.lit(int(time.time() * SECOND)).cast(FLOW_SCHEMA["start"])
            verdicts = verdicts.with_columns(pl.col("start").fill_null(now))
        extracted = self._extractor.extract(verdicts, serving.trusted)
        metrics.SHED.labels("no_address_or_time").inc(extracted.unusable)
        self._batcher = self._batcher or RowBatcher(self._partitions())
        self._batcher.add(extracted)

    def drain(self) -> list[OutputRecord]:
        batches = self._batcher.take() if self._batcher else []
        return [OutputRecord(self._topic, messages.encode(batch), b"%d" % number, number) for number, batch in batches]

    def forget(self) -> None:
        self._batcher = None
