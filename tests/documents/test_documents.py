import hashlib
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import communityid
import jsonschema
import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flowwarden.control.feedback import flow_table
from flowwarden.documents.columns import JSON, MISSING, TIME, Cells, Column, Joined, layout
from flowwarden.documents.event_id import integers as codes_of
from flowwarden.documents.ocsf import as_ecs
from flowwarden.documents.reading import flows_of, parse
from flowwarden.documents.template import Template
from flowwarden.documents.terminal import line
from flowwarden.documents.vocabulary import EPOCH
from flowwarden.flow.table import FLOW_SCHEMA
from flowwarden.incidents.outlet import encode_incident
from flowwarden.scoring.alerts import AlertWriter
from flowwarden.scoring.rows import ScoredRows
from flowwarden.scoring.serving import ServedModels
from flowwarden.scoring.verdicts import add_verdicts
from flowwarden.settings import Settings
from flowwarden.suppressions.rules import SuppressionForm
from flowwarden.suppressions.suppressor import Suppressor
from flowwarden_model.ensemble import ABSTAIN, AGREE, DISAGREE, Ensemble
from testkit import reference_alerts as same_documents
from testkit.alert_samples import HOSTILE, ONE_WAY, REPLY, START, VARIED, alerts, incidents, placed, table
from testkit.records import flows_for

SCHEMAS = Path(__file__).parents[2] / "docs/schemas"


def validate(document, name):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    jsonschema.validate(document, schema, format_checker=jsonschema.FormatChecker())


def test_an_alert_has_the_flow_in_its_ecs_places(wary):
    flow = {
        "src_ip": "127.0.0.1",
        "src_port": 1234,
        "dst_ip": "10.0.0.1",
        "dst_port": 80,
        "id": "C1",
        "exporter": "edge",
    }
    (alert,) = alerts(table(flow), wary)
    assert alert["@timestamp"] == alert["event"]["start"] == "2025-03-03T09:00:01.250000Z"
    assert alert["message"] == "Suspicious tcp flow from 127.0.0.1 to 10.0.0.1 port 80"
    assert alert["event"]["duration"] == 500_000_000
    assert alert["source"] == {"ip": "127.0.0.1", "port": 1234, "bytes": 40, "packets": 1}
    assert alert["destination"] == {"ip": "10.0.0.1", "port": 80, "bytes": 0, "packets": 0}
    assert alert["network"] == {
        "iana_number": "6",
        "transport": "tcp",
        "direction": "internal",
        "community_id": "1:mgRgpIZSu0KHDp/QrtcWZpkJpMU=",
    }
    assert alert["rule"] == {"version": wary.version}
    assert alert["flowwarden"]["score"] == wary.score(table(flow)).score[0]
    assert alert["flowwarden"]["origin"] == {"topic": "flows", "partition": 3, "offset": 100, "index": 0, "id": "C1"}


def test_the_id_is_the_documented_hash_of_place_and_content_whatever_the_model(wary, shipped):
    values = ["flows", 3, 100, 0, int(START.timestamp() * 1e6), 500_000, "10.0.0.5", 40_000, "203.0.113.9", 2323, 6]
    text = json.dumps([*values, 1, 40, 0, 0, None, None], separators=(",", ":"))
    for model in (wary, shipped):
        first, same_flow_later = alerts(table({}, {}), model)
        assert first["event"]["id"] == hashlib.sha256(text.encode()).hexdigest()[:32] != same_flow_later["event"]["id"]


def test_a_one_way_reply_names_the_client_as_the_source(wary):
    request = ONE_WAY | {"src_ip": "198.51.100.7", "src_port": 50_000, "dst_ip": "10.0.0.80", "dst_port": 80}
    asked, answered = alerts(table(request, REPLY), wary)
    assert answered["source"] == {"ip": "198.51.100.7", "port": 50_000}
    assert answered["destination"] == {"ip": "10.0.0.80", "port": 80, "bytes": 40, "packets": 1}
    assert answered["flowwarden"]["reply"] and "reply" not in asked["flowwarden"]
    assert (answered["message"], answered["network"]) == (asked["message"], asked["network"])


def test_what_is_unknown_is_left_out(wary):
    before = datetime.now(UTC)
    for flows in (table(dict.fromkeys(FLOW_SCHEMA)), table(dict.fromkeys(FLOW_SCHEMA), {})):
        alert = alerts(flows, wary)[0]
        validate(alert, "alert")
        assert set(alert) == {"@timestamp", "ecs", "message", "event", "rule", "flowwarden"}
        assert datetime.fromisoformat(alert["@timestamp"]) >= before


@pytest.mark.parametrize("schema", ["ecs", "ocsf"])
def test_a_document_has_the_same_bytes_in_any_batch(shipped, schema):
    model = replace(shipped, threshold=float(np.median(shipped.score(table(*VARIED)).score)))
    verdicts = placed(add_verdicts(table(*VARIED * 7), model))
    writer = AlertWriter(Settings(alert_schema=schema))
    assert writer.encode(verdicts, model) == [writer.encode(row, model)[0] for row in verdicts.iter_slices(1)]
    assert writer.encode(verdicts.clear(), model) == []


@pytest.mark.parametrize("copies", [1, 100])
def test_rows_picked_from_a_batch_have_the_documents_of_a_table_of_them(shipped, copies):
    model, writer = replace(shipped, threshold=0.0), AlertWriter(Settings())
    flows = pl.concat([table(*VARIED, {"exporter": "é" * 300, "src_bytes": 2**53})] * copies)
    features, kept = model.features(flows), np.arange(flows.height) % 4 != 0
    rows = ScoredRows(flows, model.score_features(features), features).only(kept)
    assert writer.encode_rows(rows, {}, model) == writer.encode(add_verdicts(flows, model).filter(kept), model)


def test_a_class_that_the_model_lacks_is_refused(wary):
    verdicts = add_verdicts(table({}), wary).with_columns(class_index=200)
    with pytest.raises(IndexError):
        AlertWriter(Settings(reasons=False)).encode(verdicts, wary)


def test_benign_and_held_verdicts_are_events_and_not_alerts(wary):
    verdicts = placed(add_verdicts(table({}, {}, {}), wary)).with_columns(
        attack=pl.Series([True, True, False]),
        class_index=pl.Series([1, 1, 0]),
        held=pl.Series([None, "suppression", None]),
    )
    raised, held, benign = map(json.loads, AlertWriter(Settings()).encode(verdicts, wary))
    assert [it["event"]["kind"] for it in (raised, held, benign)] == ["alert", "event", "event"]
    assert (held["flowwarden"]["verdict"], held["flowwarden"]["held"]) == ("attack", "suppression")
    assert (benign["flowwarden"]["verdict"], benign["flowwarden"]["class"]) == ("benign", "benign")
    assert benign["event"]["severity"] == 21 and "reason" not in benign["event"]


@pytest.mark.parametrize(("code", "severity"), [(AGREE, 47), (ABSTAIN, 47), (DISAGREE, 21)])
def test_one_flow_pages_nobody_and_a_probe_from_outside_is_context(shipped, monkeypatch, code, severity):
    monkeypatch.setattr(Ensemble, "opinion", lambda _, x: np.full(len(x), code, np.int8))
    inbound, udp = {"src_ip": "198.51.100.7", "dst_ip": "10.0.0.5"}, {"protocol": 17, "tcp_flags": None}
    session = {"src_packets": 9, "src_bytes": 2000, "dst_packets": 9, "dst_bytes": 4000, "tcp_flags": 27}
    probes = [
        inbound,
        inbound | ONE_WAY,
        inbound | udp,
        inbound | udp | ONE_WAY,
        inbound | {"dst_packets": 1, "dst_bytes": 40, "tcp_flags": 22},
        inbound | ONE_WAY | {"src_port": 443, "dst_port": 50_000, "tcp_flags": 18},  # backscatter
        REPLY,
        ONE_WAY | {"src_port": 3389, "dst_port": 53, "tcp_flags": 20},  # the reset of a probe from port 53
    ]
    others = [{}, udp, {"src_ip": None}, inbound | session, inbound | udp | {"dst_packets": 1, "dst_bytes": 90}]
    written = alerts(table(*probes, *others), replace(shipped, threshold=0.0))
    assert [alert["event"]["severity"] for alert in written] == [21] * len(probes) + [severity] * len(others)
    assert all(alert["flowwarden"]["second_opinion"] for alert in written)


@pytest.mark.parametrize(
    ("ports", "size", "source"),
    [
        ((53, 40_000), 1400, "reflector"),
        ((123, 40_000), 468, "reflector"),
        ((1900, 40_000), 320, "reflector"),
        ((11211, 80), 1400, "reflector"),
        ((0, 0), 1500, "reflector"),
        ((None, None), 1500, "reflector"),
        ((53, 0), 300, "reflector"),
        ((53, 40_000), 200, "receiver"),
        ((443, 40_000), 1400, "receiver"),
    ],
)
def test_the_victim_of_a_reflection_is_not_the_source(wary, ports, size, source):
    ends = {"reflector": "198.51.100.7", "receiver": "10.0.0.5"}
    answer = ONE_WAY | {"src_ip": ends["reflector"], "dst_ip": ends["receiver"], "protocol": 17, "tcp_flags": None}
    flows = table(answer | {"src_port": ports[0], "dst_port": ports[1], "src_bytes": size}, REPLY)
    alert, reply = written = alerts(flows, wary)
    assert (alert["source"]["ip"], reply["source"]["ip"]) == (ends[source], REPLY["dst_ip"])
    assert alert["network"]["direction"] == ("inbound" if source == "reflector" else "outbound")
    assert flow_table(flow for it in written for flow in flows_of(it)).equals(flows)
    for address in ends.values():
        stored = {"a": msgspec.to_builtins(SuppressionForm("a test", source=address).parse("me"))}
        held = Suppressor(stored.copy).hold(ScoredRows.of(add_verdicts(flows, wary)), ServedModels(wary, True))
        assert held[0] == (address == ends[source])


def test_alerts_fit_the_published_schemas_and_ocsf_loses_nothing(shipped):
    model = replace(shipped, threshold=0.0)
    flows = table(*VARIED)
    for ecs, finding in zip(alerts(flows, model), alerts(flows, model, alert_schema="ocsf"), strict=True):
        validate(ecs, "alert")
        validate(finding, "finding")
        assert finding["time"] == START.timestamp() * 1000
        assert as_ecs(finding) == ecs


def test_incidents_fit_the_published_schemas_and_ocsf_loses_nothing(shipped):
    found = incidents(shipped)
    assert set(found) == {"port_scan", "sweep"}
    for incident in found.values():
        validate(incident, "incident")
        encoded = encode_incident(incident, Settings(alert_schema="ocsf"))
        validate(finding := json.loads(encoded), "finding")
        assert finding["finding_info"]["attacks"][0]["technique"]["uid"] == "T1046"
        assert parse(encoded) == incident


def test_the_flow_can_be_had_back_from_its_alert(wary):
    flows = table(*VARIED[:-1])
    assert flow_table(flow for alert in alerts(flows, wary) for flow in flows_of(alert)).equals(flows)


def test_the_benchmarks_peer_writes_the_same_documents(shipped):
    model = replace(shipped, threshold=0.0)
    flows = pl.concat([flows_for("goflow2", 300), flows_for("zeek", 300), table(*VARIED[:4])])
    verdicts = placed(add_verdicts(flows, model))
    ours = AlertWriter(Settings()).encode(verdicts, model)
    assert list(same_documents.documents(verdicts, model)) == ours


def test_a_terminal_line_holds_no_control_character(wary):
    (alert,) = alerts(table({}), wary)
    alert["message"] = HOSTILE
    for message in (json.dumps(alert).encode(), HOSTILE.encode(), b"\xff\x1b", b"[]", b'{"class_uid": 1}'):
        assert line(message).isprintable()
    assert r"\n\x1b[2J\u202e<script>" in line(alert)


ports, octets = st.sampled_from([0, 80, 443, 65_535]), st.sampled_from([0, 3, 8, 13, 128, 129, 135, 139, 145, 255])
ends = st.one_of(
    *(st.tuples(*[st.ip_addresses(network=n)] * 2) for n in ("0.0.0.0/0", "10.0.0.0/31", "2000::/3", "fd00::/126"))
)


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(ends, st.sampled_from([1, 6, 17, 47, 58, 132]), ports, ports, octets, octets, st.booleans()),
        min_size=1,
    )
)
def test_community_ids_are_those_of_the_reference_implementation(wary, rows):
    flows, expected = [], []
    for (source, destination), protocol, source_port, port, kind, code, one_way in rows:
        flow = {"src_ip": str(source), "dst_ip": str(destination), "protocol": protocol} | (ONE_WAY if one_way else {})
        flows.append(flow | {"src_port": source_port, "dst_port": port, "icmp_type": kind, "icmp_code": code})
        pair = {1: (kind, code), 58: (kind, code), 47: ()}.get(protocol, (source_port, port))
        expected.append(
            communityid.CommunityID().calc(communityid.FlowTuple(protocol, source.packed, destination.packed, *pair))
        )
    assert [alert["network"]["community_id"] for alert in alerts(table(*flows), wary)] == expected


def known(**members):
    return {name: value for name, value in members.items() if value not in (None, {}, "")}


texts, integers = st.none() | st.text(min_size=1), st.none() | st.integers(1 - 2**63, 2**63 - 1)


@given(st.lists(st.tuples(texts, integers, st.none() | st.datetimes(timezones=st.just(UTC))), min_size=1))
@example([("null", 10**18, datetime(2000, 2, 29, tzinfo=UTC)), (None, None, None), ("\n" * 99, 2**53 + 1, EPOCH)])
def test_a_template_writes_what_msgspec_would(rows):
    words, numbers, times = zip(*rows, strict=True)
    cells = Cells(fields := layout(["text", "number", "time"]), len(rows))
    stamps = np.array([(it - EPOCH) // timedelta(microseconds=1) if it else MISSING for it in times])
    cells.put({"text": list(words), "number": codes_of(pl.Series(numbers, dtype=pl.Int64)), "time": stamps})
    text, number, time = Column("text", JSON), Column("number"), Column("time", TIME)
    joined = Joined([('"', text), (" and ", number)])
    document = {"inner": {"a": text, "deep": {"b": number}}, "{": "{}", "all": [number, {"c": time}], "joined": joined}
    for (a, b, c), written in zip(rows, Template(document, fields, b"\n").render(cells).each(), strict=True):
        sentence = ('"' + a if a else "") + ("" if b is None else f" and {b}")
        expected = known(inner=known(a=a, deep=known(b=b))) | {"{": "{}", "all": [b, known(c=c) or None]}
        assert written == msgspec.json.encode(expected | known(joined=sentence)) + b"\n"
