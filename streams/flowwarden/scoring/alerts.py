"""Verdicts as JSON documents, a batch at a time."""

import functools
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.documents.columns import JSON, MISSING, Cells, Mask, Values
from flowwarden.documents.community_id import DIGITS, community_ids
from flowwarden.documents.ends import name_ends, read_addresses
from flowwarden.documents.event_id import ID_LENGTH, arrays_of, code_of, event_ids, integers, scaled, stable_values
from flowwarden.documents.ocsf import to_ocsf
from flowwarden.documents.template import Rendered, Template
from flowwarden.flow.networks import DIRECTIONS, Home, keys_of
from flowwarden.names.directory import Directory
from flowwarden.scoring.alert_fields import ALERT, CLAUSES, CONTENT, ORIGINS, PROTOCOLS, alert_document, column
from flowwarden.scoring.distinct import distinct_rows
from flowwarden.scoring.noise import noise_of
from flowwarden.scoring.reasons import Reasons, quoted_of_flows
from flowwarden.scoring.rows import ScoredRows
from flowwarden.scoring.texts import all_shortened
from flowwarden.settings import Settings
from flowwarden_model.compiled import loop
from flowwarden_model.ensemble import DISAGREE
from flowwarden_model.flows.features import QUOTED_COLUMNS
from flowwarden_model.flows.headers import BYTES, BYTES_BACK, PACKETS, PACKETS_BACK, SECONDS
from flowwarden_model.model import Model

Records = NDArray[np.void]
Numbers = NDArray[np.float64]

_NUMBERS = (*QUOTED_COLUMNS, "src_port", "dst_port", "icmp_type", "icmp_code", "sampling_rate")
_PROTOCOL, _FLAGS, _SOURCE_PORT, _DESTINATION_PORT, _ICMP_TYPE, _ICMP_CODE, _SAMPLING = range(
    SECONDS + 1, len(_NUMBERS)
)
_NO_DIRECTION = len(DIRECTIONS)
_FIRST_TIME, _LAST_TIME = np.array(["0001", "9999"], "M8[us]").view(np.int64).tolist()  # what a datetime can hold


class AlertWriter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._home = Home(settings.home_networks)
        self._directory = Directory(settings)
        self._reasons = functools.lru_cache(4)(Reasons)
        self._templates = functools.lru_cache(8)(self._make_templates)

    def encode(self, verdicts: pl.DataFrame, model: Model) -> list[bytes]:
        """One JSON document for each row of a table from `add_verdicts`, whose columns say where each record was."""
        return self._of_table(verdicts, model, b"").each() if verdicts.height else []

    def lines(self, verdicts: pl.DataFrame, model: Model) -> bytes:
        return self._of_table(verdicts, model, b"\n").text if verdicts.height else b""

    def encode_rows(self, rows: ScoredRows, more: Mapping[str, Values], model: Model) -> list[bytes]:
        """`more` has the columns of one of ORIGINS, and may name the stage by which each row was `held`."""
        return self._rendered(rows, more, model, b"").each()

    def _of_table(self, verdicts: pl.DataFrame, model: Model, ending: bytes) -> Rendered:
        present = verdicts.columns
        origin = next((names for names in ORIGINS if names[0] in present), ())
        given = (verdicts.get_column(name) for name in (*origin, "held") if name in present)
        more = {it.name: it.to_list() if column(it.name).kind == JSON else integers(it) for it in given}
        return self._rendered(ScoredRows.of(verdicts), more, model, ending)

    def _make_templates(self, model: Model, origin: tuple[str, ...], ending: bytes) -> tuple[Template, Template]:
        """Of the document, and of what a flow's `event.id` hashes."""
        document = alert_document(model, origin)
        if self._directory and model.reads_flows:
            self._directory.add_columns(document)
        if self._settings.alert_schema == "ocsf":
            document = to_ocsf(document)
        return Template(document, ALERT, ending), Template(list(map(column, (*origin, *CONTENT))), ALERT)

    def _rendered(self, rows: ScoredRows, more: Mapping[str, Values], model: Model, ending: bytes) -> Rendered:
        origin = next((names for names in ORIGINS if names[0] in more), ())
        document, hashed = self._templates(model, origin, ending)
        cells, (score, attack, classes) = Cells(ALERT, len(rows)), rows.verdicts
        known = {**more, "score": score.tolist(), "risk": np.rint(score * 1000), "attack": attack, "class": classes}
        if model.reads_flows:
            numbers, headers = rows.numbers(_NUMBERS), rows.headers()
            self._describe_flows(cells, rows, known, numbers, headers.copy())
            self._explain(cells, rows, model, (headers, numbers))
            arrays = hashed.render(cells)
        else:
            cells.put(known)
            self._explain(cells, rows, model)
            content = (stable_values(rows.table().get_column(name)) for name in sorted(model.columns))
            arrays = arrays_of([*map(more.__getitem__, origin), *content])
        cells.put_plain("event_id", event_ids(arrays), ID_LENGTH)
        _judge(cells.records, time.time_ns() // 1000)
        return document.render(cells)

    def _explain(
        self, cells: Cells, rows: ScoredRows, model: Model, flows: tuple[Records, Numbers] | None = None
    ) -> None:
        """The second opinion and the reason, which are worked out for attack verdicts only."""
        attacks: Mask | slice = slice(None)
        if np.count_nonzero(attack := rows.verdicts.attack) < len(rows):
            attacks, rows = attack, rows.only(attack)
            flows = flows and (flows[0][attack], flows[1].compress(attack, axis=1))
        if not rows:
            return
        x = rows.features(model)
        distinct, copy_of = distinct_rows(x)  # a flood repeats a few rows
        x = x.T.take(distinct, axis=1).T
        if model.network is not None and model.ensemble is not None:
            cells.records["opinion"][attacks] = model.ensemble.opinion(x)[copy_of]
        if self._settings.reasons:
            reasons = self._reasons(model)
            named = reasons.top_fields(x, rows.verdicts.class_index[distinct])[0].take(copy_of, axis=0)
            quoted = quoted_of_flows(*flows, named) if flows else reasons.quoted(rows.table(), named)
            phrases, positions = reasons.clauses(named, quoted)
            for field, spans in zip(CLAUSES, cells.spans(phrases)[positions.T], strict=True):
                cells.records[field][attacks] = spans

    def _describe_flows(
        self, cells: Cells, rows: ScoredRows, known: dict[str, Any], numbers: Numbers, headers: Records
    ) -> None:
        """Puts `known` in the cells, with what only a flow has."""
        known["start"] = rows.array("start").astype("M8[us]", copy=False).view(np.int64)  # NaT has the bits of MISSING
        known |= {name: texts for name in ("src_ip", "dst_ip") if (texts := rows.listed(name))}
        known |= {name: all_shortened(texts) for name in ("exporter", "id") if (texts := rows.listed(name))}
        cells.put(known)
        alerts, denied = cells.records, np.array(rows.listed("denied") or np.zeros(len(rows)), np.bool_)
        name_ends(headers, numbers)
        addresses = read_addresses(cells.text(), np.array([alerts["src_ip"], alerts["dst_ip"]]), headers)
        halves = addresses.high.ravel(), addresses.low.ravel()
        digits, complete = community_ids(headers, addresses, numbers[_ICMP_CODE])
        cells.put_plain("community_id", digits, DIGITS)
        at_home = self._home.holds_numbers(*halves).reshape(2, -1)
        _describe(alerts, headers, numbers, addresses.known, at_home, denied, complete)
        if self._directory:
            cells.put(self._directory.columns(np.where(addresses.known, keys_of(*halves).reshape(2, -1), b"")))


@loop
def _describe(
    alerts: Records, headers: Records, numbers: Numbers, addressed: Mask, at_home: Mask, denied: Mask, hashed: Mask
) -> None:
    """`addressed` and `at_home` have a row for the clients and one for the servers."""
    for row in range(len(alerts)):
        alert, header = alerts[row], headers[row]
        alert["src_port"], alert["dst_port"] = (
            code_of(numbers[_SOURCE_PORT, row]),
            code_of(numbers[_DESTINATION_PORT, row]),
        )
        alert["src_bytes"], alert["dst_bytes"] = code_of(numbers[BYTES, row]), code_of(numbers[BYTES_BACK, row])
        alert["src_packets"], alert["dst_packets"] = code_of(numbers[PACKETS, row]), code_of(numbers[PACKETS_BACK, row])
        alert["protocol"], alert["tcp_flags"] = code_of(numbers[_PROTOCOL, row]), code_of(numbers[_FLAGS, row])
        alert["icmp_type"], alert["icmp_code"] = code_of(numbers[_ICMP_TYPE, row]), code_of(numbers[_ICMP_CODE, row])
        alert["sampling_rate"] = code_of(numbers[_SAMPLING, row])
        alert["duration"], alert["nanoseconds"] = scaled(numbers[SECONDS, row], 1e6), scaled(numbers[SECONDS, row], 1e9)
        if _FIRST_TIME <= alert["start"] < _LAST_TIME:
            alert["known_start"] = alert["start"]

        sender = alert["src_ip"], alert["src_port"], alert["src_bytes"], alert["src_packets"]
        receiver = alert["dst_ip"], alert["dst_port"], alert["dst_bytes"], alert["dst_packets"]
        client, server = (receiver, sender) if header["reply"] else (sender, receiver)
        alert["client_ip"], alert["client_port"], alert["client_bytes"], alert["client_packets"] = client
        alert["server_ip"], alert["server_port"], alert["server_bytes"], alert["server_packets"] = server
        alert["reply"], alert["transport"] = header["reply"], header["protocol"]
        alert["headline"] = alert["attack"] * PROTOCOLS + header["protocol"]
        both = addressed[0, row] and addressed[1, row]
        alert["direction"] = at_home[0, row] * 2 + at_home[1, row] if both else _NO_DIRECTION
        if not hashed[row]:
            alert["community_id"] = MISSING
        ends = at_home[0, row] or not addressed[0, row], at_home[1, row] or not addressed[1, row]
        _, alert["probe"] = noise_of(header, numbers, row, denied[row], ends[0], ends[1])


@loop
def _judge(alerts: Records, now: int) -> None:
    for row in range(len(alerts)):
        alert = alerts[row]
        alert["timestamp"] = now if alert["known_start"] == MISSING else alert["known_start"]
        alert["raised"] = alert["attack"] == 1 and alert["held"] == MISSING
        alert["queued"] = alert["attack"] == 1 and alert["opinion"] != DISAGREE and alert["probe"] != 1
