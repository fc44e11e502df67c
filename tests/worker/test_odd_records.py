"""Whatever an accepted record holds, every stage takes it, and each document that comes of it fits a Kafka message."""

import gzip
import json

import msgspec
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flowwarden.control.feedback import flow_table, label_for
from flowwarden.documents.ocsf import to_ocsf
from flowwarden.documents.reading import parse
from flowwarden.documents.terminal import line
from flowwarden.formats import Decoder, flow_lines
from flowwarden.incidents import find_incidents
from flowwarden.learning import samples
from flowwarden.learning.sampler import Sampler
from flowwarden.scoring.alerts import AlertWriter
from flowwarden.scoring.notable.candidate import encode_candidate
from flowwarden.scoring.notable.selection import Selection
from flowwarden.scoring.notable.shortlist import Shortlist
from flowwarden.scoring.rows import ScoredRows
from flowwarden.scoring.serving import ServedModels
from flowwarden.scoring.texts import MAX_TEXT_BYTES
from flowwarden.scoring.verdicts import add_verdicts
from flowwarden.settings import Settings
from flowwarden.suppressions.rules import SuppressionForm
from flowwarden.suppressions.suppressor import Suppressor, subject_of
from flowwarden.worker.exporters import ExporterMonitor
from testkit.alert_samples import placed, probes
from testkit.odd_records import changed, odd_fields

SETTINGS = Settings(sites="*")
SWEEP = flow_lines(probes(120, lambda n: {"dst_ip": f"198.51.100.{n + 1}", "dst_port": 23})).splitlines()
WRITERS = [AlertWriter(Settings(alert_schema=schema)) for schema in ("ecs", "ocsf")]
STORED = {"a": msgspec.to_builtins(SuppressionForm("a test", source="192.0.2.0/24").parse("me"))}
MAX_DOCUMENT_BYTES = 900_000


def through_every_stage(messages, model, sites):
    decoded = Decoder(SETTINGS).decode(messages)
    assert decoded.flows.height + sum(decoded.skipped.values()) + len(decoded.rejected) == len(messages)
    verdicts, served = add_verdicts(decoded.flows, model), ServedModels(model, trusted=False)
    sampler, suppressor = Sampler(SETTINGS), Suppressor(lambda: STORED)
    assert len(suppressor.hold(ScoredRows.of(verdicts), served)) == verdicts.height
    listed, inside, held = Shortlist(SETTINGS).choose(placed(verdicts))
    selection = Selection(SETTINGS, {}, 0)
    for offset, candidate in enumerate(map(encode_candidate, WRITERS[0].encode(listed, model), inside.tolist())):
        selection.take(candidate, offset, 0)
    decided = selection.decide(SETTINGS.alert_delay)
    assert len(decided.alerts) + decided.held.total() + sum(held.values()) == verdicts.height
    for observer in (sampler, ExporterMonitor(900)):
        observer.observe(verdicts, served)
    assert samples.decode_flows(sampler.take()).height == verdicts.height

    incidents = find_incidents([verdicts], Settings(sites=sites), trusted=True)
    encoded = [msgspec.json.encode(it) for incident in incidents for it in (incident, to_ocsf(incident))]
    for writer in WRITERS:
        alerts = writer.encode(placed(verdicts), model)
        assert len(alerts) == verdicts.height
        encoded += [alerts[0], max(alerts, key=len), alerts[-1]]
    for raw in encoded:
        assert len(raw) < MAX_DOCUMENT_BYTES
        document = parse(raw)
        assert line(raw) and suppressor.covering([subject_of(document)])
        flows = label_for(document, "wrong").flows
        assert flow_table(flows).height == len(flows)
    return incidents


@settings(max_examples=40)
@given(st.lists(st.tuples(odd_fields, st.sampled_from([1, 120])), min_size=1, max_size=3), st.sampled_from(["", "*"]))
@example([({"exporter": "edge"}, 120)], "")  # one sweep twice: without a name, and with one
def test_odd_records_go_through_every_stage(wary, changes, sites):
    """Each change comes once, and again as a whole sweep unless that is too large to be quick."""
    messages = list(SWEEP)
    for fields, count in changes:
        messages += [changed(message, **fields) for message in SWEEP[: count if len(str(fields)) < 20_000 else 2]]
    assert through_every_stage(messages, wary, sites)


def test_a_sweep_that_is_sent_twice_under_a_huge_exporter_name(wary):
    assert through_every_stage([changed(it, exporter=name * 20_000) for name in "\x01é" for it in SWEEP], wary, "")


def test_huge_texts_are_shortened_and_stop_no_worker(deployment, wary):
    zeek = {"ts": 1740992401.25, "id.orig_h": "10.0.0.5", "id.orig_p": 40_000, "id.resp_h": "203.0.113.9"}
    zeek |= {"id.resp_p": 23, "proto": "tcp", "orig_pkts": 1, "orig_ip_bytes": 40, "resp_pkts": 0, "resp_ip_bytes": 0}
    uids = ["C" * 1_100_000 + ending for ending in "ab"]
    latin_1 = changed(SWEEP[0], exporter="é" * 360_000).decode().encode("latin-1")
    deployment.activate(wary)
    deployment.produce([*(gzip.compress(json.dumps(zeek | {"uid": uid}).encode()) for uid in uids), latin_1])
    deployment.worker()
    deployment.drained()
    first, second, third = sorted(deployment.alerts(), key=lambda alert: alert["flowwarden"]["origin"]["offset"])
    texts = [first["flowwarden"]["origin"]["id"], second["flowwarden"]["origin"]["id"], third["observer"]["name"]]
    assert texts[0].startswith("C" * 400) and len(set(texts)) == 3
    assert max(len(text.encode()) for text in texts) <= MAX_TEXT_BYTES
