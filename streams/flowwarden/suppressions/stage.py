"""Applies the suppressions that are live now to verdicts and to documents."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from flowwarden import metrics
from flowwarden.alerts.ends import client_first
from flowwarden.alerts.template import Document
from flowwarden.decisions import DecisionFeed
from flowwarden.flow import FLOW_SCHEMA
from flowwarden.registry.serving import Serving
from flowwarden.suppressions import rules
from flowwarden.suppressions.index import NONE, Index

if TYPE_CHECKING:
    from flowwarden.worker.parts import Parts

_MATCHED = {name: FLOW_SCHEMA[name] for name in ("src_ip", "dst_ip", "dst_port", "protocol")}
# What a suppression looks at: those four, and the class.
Subject = tuple[str | None, str | None, int | None, int | None, str]
_NEVER = datetime.max.replace(tzinfo=UTC)


def attach(parts: "Parts") -> None:
    parts.holds["suppression"] = Suppressor(parts.decisions).hold


class Suppressor:
    def __init__(self, feed: DecisionFeed) -> None:
        self._feed = feed
        self._built: tuple[Mapping[str, Any] | None, datetime, Index | None] = (None, _NEVER, None)

    def hold(self, verdicts: pl.DataFrame, serving: Serving) -> pl.Series:
        """Which verdicts to hold back. Each is counted against the suppression that hid it."""
        if (index := self._index()) is None:
            return pl.Series(np.zeros(verdicts.height, bool))
        if serving.model.columns:  # such a record is no flow, so only its class can match
            rows = pl.DataFrame(schema=_MATCHED).clear(verdicts.height).hstack([verdicts["class_index"]])
        else:
            rows = client_first(verdicts)
        first = index.first(rows, serving.model.classes)
        hidden = first != NONE
        for position, count in zip(*np.unique(first[hidden], return_counts=True), strict=True):
            metrics.SUPPRESSED.labels(index.ids[position], "alert").inc(int(count))
        return pl.Series(hidden)

    def covering(self, subjects: Sequence[Subject]) -> list[str | None]:
        """For each alert or incident, the id of a suppression that covers it."""
        if not subjects or (index := self._index()) is None:
            return [None] * len(subjects)
        rows = pl.DataFrame([subject[:-1] for subject in subjects], schema=_MATCHED, orient="row")
        first = index.first(rows.with_row_index("class_index"), [subject[-1] for subject in subjects])
        return [None if position == NONE else index.ids[position] for position in first.tolist()]

    def _index(self) -> Index | None:
        stored, now = self._feed.of(rules.KIND), datetime.now(UTC)
        built_from, good_until, index = self._built
        if stored is not built_from or now >= good_until:
            live = {key: rule for key, rule in rules.read(stored).items() if rule.is_live(now)}
            index = Index({key: rule.match for key, rule in live.items()}) if live else None
            self._built = stored, min((rule.expires or _NEVER for rule in live.values()), default=_NEVER), index
        return index


def subject_of(document: Document) -> Subject:
    """An incident's class is its behaviour."""
    source, destination, ours = document.get("source", {}), document.get("destination", {}), document["flowwarden"]
    protocol = document.get("network", {}).get("iana_number")
    return (
        source.get("ip"),
        destination.get("ip"),
        destination.get("port"),
        None if protocol is None else int(protocol),
        ours.get("behaviour") or ours.get("class", ""),
    )
