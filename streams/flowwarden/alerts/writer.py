"""Verdicts as Elastic Common Schema documents, a batch at a time."""

import functools
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.alerts.community import community_ids
from flowwarden.alerts.ends import client_first
from flowwarden.alerts.identity import event_ids, scaled
from flowwarden.alerts.ocsf import to_ocsf
from flowwarden.alerts.reasons import Reasons
from flowwarden.alerts.template import Document, Piece, Plain, join, optional, pick, render
from flowwarden.alerts.vocabulary import CATEGORY, ECS_VERSION, SEVERITIES, TRANSPORTS
from flowwarden.networks import direction, parse_addresses
from flowwarden.settings import Settings
from flowwarden_model.ensemble import AGREE, DISAGREE, OPINIONS
from flowwarden_model.folded import Matrix
from flowwarden_model.model import Model

# What `event.id` hashes, in order. A change here would give every replayed record a second alert.
_PLACES = (("topic", "partition", "offset", "index"), ("file", "line", "index"))
_CONTENT = (
    *("start", "duration", "src_ip", "src_port", "dst_ip", "dst_port", "protocol"),
    *("src_packets", "src_bytes", "dst_packets", "dst_bytes", "exporter", "id"),
)

_TRANSPORTS = pl.Series([TRANSPORTS.get(number) for number in range(256)])
_LEVELS = np.array(list(SEVERITIES), np.uint8)
_KINDS = pl.Series(["event", "alert"])
_VERDICTS = pl.Series(["benign", "attack"])
_HEADLINES = pl.Series(["Benign", "Suspicious"])
_OPINIONS = pl.Series([*OPINIONS, None])
_NO_OPINION = len(OPINIONS)


class AlertWriter:
    """Takes a table from `verdicts.judge`, with the columns that say where each record was."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reasons = functools.lru_cache(2)(Reasons)

    def encode(self, verdicts: pl.DataFrame, model: Model) -> list[bytes]:
        """One JSON document for each row, in order."""
        return self.lines(verdicts, model).cast(pl.Binary).to_list()

    def lines(self, verdicts: pl.DataFrame, model: Model) -> pl.Series:
        if verdicts.is_empty():
            return pl.Series(dtype=pl.String)
        document = self._document(verdicts, model)
        return render(to_ocsf(document) if self._settings.alert_schema == "ocsf" else document)

    def _document(self, verdicts: pl.DataFrame, model: Model) -> Document:
        attack = verdicts["attack"].to_numpy()
        score = verdicts["score"]
        present = set(verdicts.columns)
        held = verdicts["held"] if "held" in present else None
        alerting = attack if held is None else attack & held.is_null().to_numpy()
        place = next((names for names in _PLACES if names[0] in present), ())
        content = sorted(model.columns) or _CONTENT
        now = datetime.now(UTC)

        opinions, reasons = self._explain(verdicts, attack, model)
        level = 1 + (opinions == AGREE) - (opinions == DISAGREE)
        headline = pick(_HEADLINES, attack)

        document: Document = {
            "@timestamp": now.isoformat().replace("+00:00", "Z"),
            "ecs": {"version": ECS_VERSION},
            "message": Plain(headline + " record"),
            "event": {
                "kind": _pick(_KINDS, alerting),
                "dataset": "flowwarden.alert",
                "category": CATEGORY,
                "type": ["info"],
                "id": Plain(event_ids([verdicts[name] for name in (*place, *content)])),
                "severity": None,
                "risk_score": pl.Series(np.round(score.to_numpy() * 100, 1)),
                "reason": reasons,
            },
            "rule": {"version": model.version},
            "flowwarden": {
                "verdict": _pick(_VERDICTS, attack),
                "score": score,
                "class": pick(pl.Series(model.classes), verdicts["class_index"].to_numpy()),
                "second_opinion": _pick(_OPINIONS, opinions),
                "held": held,
                "origin": {name: verdicts[name] for name in place},
            },
        }
        if not model.columns:
            level += self._describe_flows(document, client_first(verdicts), headline, now)
        document["event"]["severity"] = pl.Series(_LEVELS[level * attack])
        return document

    def _explain(
        self, verdicts: pl.DataFrame, attack: NDArray[np.bool_], model: Model
    ) -> tuple[NDArray[np.int8], pl.Series | None]:
        """The second opinion and the reason, which are worked out for attack verdicts only."""
        opinions = np.full(len(attack), _NO_OPINION, np.int8)
        if not attack.any():
            return opinions, None
        flagged = verdicts if attack.all() else verdicts.filter(attack)
        x = model.features(flagged)
        distinct, copy_of = _distinct_rows(x)  # a flood repeats a few rows
        x = x[distinct]
        if model.network is not None and model.ensemble is not None:
            opinions[attack] = model.ensemble.opinion(x)[copy_of]
        if not self._settings.reasons:
            return opinions, None
        reasons = self._reasons(model)
        named, nearest = reasons.drivers(x, flagged["class_index"].to_numpy()[distinct])
        sentences = reasons.sentences(flagged, named[copy_of], nearest[copy_of])
        if flagged is not verdicts:
            sentences = sentences.extend_constant(None, 1).gather(np.where(attack, attack.cumsum() - 1, len(sentences)))
        return opinions, sentences

    def _describe_flows(
        self, document: Document, flows: pl.DataFrame, headline: pl.Series, now: datetime
    ) -> NDArray[np.bool_]:
        """Add what only a flow has. Returns whether each source is at home, which makes its alert more severe."""
        addresses = parse_addresses(pl.concat([flows["src_ip"], flows["dst_ip"]]))
        sources, destinations = addresses[: flows.height], addresses[flows.height :]
        crossing = direction(sources, destinations, self._settings.home_networks)
        if addresses.null_count():
            crossing = crossing.set(sources.is_null() | destinations.is_null(), None)
        start, protocol, reply = flows["start"], flows["protocol"], flows["reply"]
        transport = _TRANSPORTS[protocol.cast(pl.UInt32)]
        message: list[Piece] = [pl.lit(headline), *optional([" "], transport), " flow"]
        message += optional([" from "], flows["src_ip"]) + optional([" to "], flows["dst_ip"])
        message += optional([" port "], flows["dst_port"])

        document["@timestamp"] = start.fill_null(now) if start.null_count() else start
        document["message"] = pl.select(join(message)).to_series()
        document["event"] |= {
            "start": start,
            "duration": scaled(flows["duration"], 1e9),
        }
        for side, prefix in (("source", "src"), ("destination", "dst")):
            document[side] = {field: flows[f"{prefix}_{field}"] for field in ("ip", "port", "bytes", "packets")}
        document["network"] = {
            "iana_number": Plain(protocol.cast(pl.String)),
            "transport": Plain(transport),
            "direction": Plain(crossing),
            "community_id": Plain(community_ids(flows, addresses)),
        }
        document["observer"] = {"name": flows["exporter"]}
        ours = document["flowwarden"]
        ours["origin"]["id"] = flows["id"]
        ours["reply"] = reply.set(~reply, None) if reply.any() else None
        ours |= {name: flows[name] for name in ("tcp_flags", "icmp_type", "icmp_code", "sampling_rate")}
        return ((crossing == "internal") | (crossing == "outbound")).to_numpy() == 1


def _pick(words: pl.Series, positions: NDArray[np.bool_ | np.int8]) -> Plain:
    return Plain(pick(words, positions))


def _distinct_rows(x: Matrix) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The position of one copy of each distinct row, and which of those each row is."""
    keys = _mixers(x.shape[1]) @ x.T.view(np.uint32)
    _, distinct, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    return distinct, copy_of


@functools.cache
def _mixers(inputs: int) -> NDArray[np.uint64]:
    # Unseeded, so that nobody can craft two rows with one key.
    return np.random.default_rng().integers(0, 2**64, inputs, np.uint64)
