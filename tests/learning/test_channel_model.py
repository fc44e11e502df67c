"""The site's own channel model."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import msgspec
import numpy as np
import polars as pl
import psutil
import pytest
from click.testing import CliRunner

from flowwarden.commands import main
from flowwarden.control import feedback
from flowwarden.control.decisions import DecisionFeed
from flowwarden.control.registry import Registry
from flowwarden.control.registry.history import LearnedFrom
from flowwarden.control.registry.lines import CHANNELS
from flowwarden.errors import UserError
from flowwarden.formats import flow_lines
from flowwarden.incidents.detector import Detector
from flowwarden.learning.channels import LabelledSeries, examples, fine_tuning, site_model
from flowwarden.scoring.models import open_channel_model
from flowwarden.settings import Settings
from flowwarden.worker.learning.channel_leader import ChannelLeader
from testkit.attack_traffic import Traffic, mixed
from testkit.harness import LEARNING_TIMEOUT
from testkit.office import toy_model

POLLER, IMPLANT = "10.0.9.4", "10.0.9.5"


def site(seed=0, calls=200, days=0, server="203.0.113.7"):
    traffic = Traffic(seed)
    poller = traffic.beacon(POLLER, server, 8443, count=calls, period=90, jitter=0.1)
    times = np.cumsum(traffic.random.uniform(10, 30, 150))
    implant = traffic.sessions(times, IMPLANT, "198.18.0.9", 443, 900, 1500, 0.05)
    return mixed(poller, implant).with_columns(pl.col("start") + timedelta(days=days))


def detector(flows, model=None):
    found = Detector(Settings(), model)
    found.observe(flows)
    found.incidents()
    return found


def beacons(documents):
    return {it["source"]["ip"]: it for it in documents if it["rule"]["name"] == "beaconing"}


def found_in(flows, model=None):
    return set(beacons(detector(flows, model).final_documents()))


def label(document, beacon):
    return LabelledSeries(document["event"]["id"], beacon, document["flowwarden"]["channel"]["features"])


def test_fine_tuning_starts_from_the_very_model(monkeypatch):
    shipped, series = open_channel_model(), examples.attacks(50, np.random.default_rng(0))
    monkeypatch.setattr(fine_tuning, "optimise", lambda *_: None)
    ones = np.ones(series.height)
    same = fine_tuning.fine_tuned(shipped, series, ones, ones, 0)
    assert same.score(series).score == pytest.approx(shipped.score(series).score, abs=1e-4)


def test_labels_that_contradict_each_other_keep_a_model_from_activation(monkeypatch):
    monkeypatch.setattr(site_model, "ROUNDS", 1)
    for name in ("ORDINARY", "BEACONS", "TEST_BEACONS"):
        monkeypatch.setattr(site_model, name, 300)
    judged = detector(site())
    poller = beacons(judged.final_documents())[POLLER]
    labels = [label(poller, True), label(poller, False), LabelledSeries("of another release", True, {"calls": 9})]
    _, report = site_model.learn_channel_model(judged.tracker, labels)
    assert (report.series, report.in_incidents, report.labels, report.labels_agreed) == (1, 1, 2, 1)
    assert "contradicts" in report.objection
    assert "too few" in site_model.ChannelReport(0, 0, 0, 0, 0, 0, recall=0.8, shipped_recall=0.9).objection


def test_learn_writes_a_channel_model_too(monkeypatch, tmp_path, shipped):
    learned = SimpleNamespace(model=shipped, set_aside=pl.DataFrame())  # the flow model has tests of its own
    monkeypatch.setattr("flowwarden.learning.fitting.fit", lambda *_: learned)
    monkeypatch.setattr("flowwarden.learning.fitting.summarise", lambda *_: [])
    for name in ("ORDINARY", "BEACONS", "TEST_BEACONS"):
        monkeypatch.setattr(site_model, name, 300)
    monkeypatch.chdir(tmp_path)
    updater = Traffic().beacon("10.0.9.6", "192.0.2.9", 443, count=20, period=1800, jitter=0)
    (tmp_path / "flows.jsonl").write_bytes(flow_lines(mixed(site(), updater)))
    command = ["learn", "flows.jsonl", "--out", "site", "--channels-out"]
    for clash in ("site", "flows.jsonl"):
        assert "--channels-out" in CliRunner().invoke(main, [*command, clash]).stderr
    done = CliRunner().invoke(main, [*command, "channels"])
    assert done.stdout == f"{shipped.version}\n", done.output
    report = open_channel_model(tmp_path / "channels").provenance["report"]
    assert (report["series"], report["in_incidents"]) == (1, 2)


def test_a_document_with_odd_features_is_refused():
    document = beacons(detector(site()).final_documents())[POLLER]
    document["flowwarden"]["channel"]["features"]["gap"] = "soon"
    with pytest.raises(UserError, match="channel"):
        feedback.label_for(document, "wrong")


def test_a_poller_marked_wrong_stops_its_incidents_and_another_beacon_is_still_found(deployment):
    def standing():
        latest = {it["event"]["id"]: it for it in deployment.documents(deployment.settings.incident_topic)}
        return beacons(it for it in latest.values() if "withdrawn" not in it["flowwarden"])

    worker = deployment.worker()
    deployment.produce(flow_lines(site()).splitlines())
    worker.wait_until(lambda: standing().keys() == {POLLER, IMPLANT})
    poller = standing()[POLLER]
    marked = msgspec.structs.replace(feedback.label_for(poller, "wrong"), at=datetime.now(UTC) - timedelta(hours=1))
    with DecisionFeed(deployment.settings) as feed:
        registry = Registry(deployment.settings, feed)
        leader = ChannelLeader(deployment.settings, registry)
        assert leader.due() is None
        feedback.store(deployment.settings, feed, {poller["event"]["id"]: marked})
        worker.wait_until(lambda: standing().keys() == {IMPLANT}, LEARNING_TIMEOUT)
        model = registry.load(registry.history(CHANNELS).active)
        assert "libtorch" not in " ".join(it.path for it in psutil.Process(worker.process.pid).memory_maps())
        worker.kill()

        # A new leader repeats nothing, learns again with the next flow model, and waits for a round of marking to end.
        assert leader.due() is None
        registry.publish(toy_model(), learned=LearnedFrom(deployment.settings.group))
        assert leader.due()
        feedback.store(deployment.settings, feed, {poller["event"]["id"]: feedback.label_for(poller, "right")})
        assert leader.due() is None

    # The same program in its first half hour, all day, and at another address on the next day.
    for flows in (site(1, calls=20), site(2, calls=500), mixed(site(3), site(4, days=1, server="192.0.2.80"))):
        assert found_in(flows) == {POLLER, IMPLANT}
        assert found_in(flows, model) == {IMPLANT}
