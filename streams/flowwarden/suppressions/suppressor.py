"""Applies the suppressions that are live now to verdicts and to documents."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from flowwarden import metrics
from flowwarden.documents.columns import Mask
from flowwarden.documents.ends import name_ends
from flowwarden.documents.template import Document
from flowwarden.flow.networks import KEY, address_keys
from flowwarden.scoring.rows import ScoredRows
from flowwarden.scoring.serving import ServedModels
from flowwarden.suppressions import rules
from flowwarden.suppressions.index import NONE, SubjectColumns, SuppressionIndex
from flowwarden_model.flows.headers import COUNTS

# What a suppression looks at: source, destination, port, protocol and class.
Subject = tuple[str | None, str | None, int | None, int | None, str]
_NEVER = datetime.max.replace(tzinfo=UTC)


class Suppressor:
    def __init__(self, stored: Callable[[], Mapping[str, Any]]) -> None:
        """`stored` returns the suppressions in their JSON form: the same object, until one of them changes."""
        self._stored = stored
        self._built: tuple[Mapping[str, Any] | None, datetime, SuppressionIndex | None] = (None, _NEVER, None)

    def hold(self, rows: ScoredRows, serving: ServedModels) -> Mask:
        """Which verdicts to hold back. Each is counted against the suppression that hid it."""
        if (index := self.index()) is None:
            return np.zeros(len(rows), bool)
        model = serving.model
        if not model.reads_flows:  # such a record is no flow, so only its class can match
            keys, port = np.zeros((2, 1), KEY), np.array([NONE])
            protocol = port
        else:
            name_ends(headers := rows.headers(), rows.numbers(COUNTS))
            sent = np.array([address_keys(rows.listed(name) or [None] * len(rows)) for name in ("src_ip", "dst_ip")])
            keys, port, protocol = (
                np.where(headers["reply"], sent[::-1], sent),
                headers["service_port"],
                headers["protocol"],
            )
        first = index.first(SubjectColumns(keys[0], keys[1], port, protocol, rows.verdicts.class_index, model.classes))
        hidden: Mask = first != NONE
        for position, count in Counter(first[hidden].tolist()).items():
            metrics.SUPPRESSED.labels(index.ids[position], "alert").inc(count)
        return hidden

    def covering(self, subjects: Sequence[Subject]) -> list[str | None]:
        """For each alert or incident, the id of a suppression that covers it."""
        if not subjects or (index := self.index()) is None:
            return [None] * len(subjects)
        first = index.first(columns_of(subjects))
        return [None if position == NONE else index.ids[position] for position in first.tolist()]

    def index(self) -> SuppressionIndex | None:
        """Of the live suppressions. It is the same object until one is added, removed or expires."""
        stored, now = self._stored(), datetime.now(UTC)
        built_from, good_until, index = self._built
        if stored is not built_from or now >= good_until:
            live = {key: rule for key, rule in rules.parse_stored(stored).items() if rule.is_live(now)}
            index = SuppressionIndex({key: rule.match for key, rule in live.items()}) if live else None
            self._built = stored, min((rule.expires or _NEVER for rule in live.values()), default=_NEVER), index
        return index


def columns_of(subjects: Sequence[Subject]) -> SubjectColumns:
    sources, destinations, ports, protocols, classes = zip(*subjects, strict=True)
    port, protocol = (np.array([NONE if it is None else it for it in numbers]) for numbers in (ports, protocols))
    return SubjectColumns(
        address_keys(sources), address_keys(destinations), port, protocol, np.arange(len(classes)), classes
    )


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
