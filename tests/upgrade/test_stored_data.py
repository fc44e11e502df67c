"""Today's commands, worker and console, on all that an earlier release stored. record.py says what that is.

These tests use only what users see: commands, topics, HTTP and metrics.
"""

import hashlib
import json
from dataclasses import dataclass
from operator import itemgetter

import pytest
from msgspec.structs import replace

from testkit.console_process import Console
from testkit.harness import LEARNING_TIMEOUT, Deployment, WorkerProcess
from tests.upgrade import interface, traffic
from tests.upgrade.releases import (
    LEARNING,
    RELEASES,
    SUPPRESSED,
    UNSUPPRESSED,
    event_id,
    incident_state,
    own_fields,
    recorded,
    run,
    version_in,
)
from tests.upgrade.storage import Stored, restore

SETTINGS = {"partitions": 2, "incident_quiet": 2, "emit": "attacks", **LEARNING}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def stored(release):
    return Stored.load(release / "stored.msgpack.xz")


@pytest.fixture(scope="module")
def printed(release):
    return recorded(release, "printed")


@dataclass
class Upgraded:
    deployment: Deployment
    worker: WorkerProcess
    console: Console


@pytest.fixture(scope="module")
def upgraded(stack, stored, tmp_path_factory):
    """Shared by several tests, so each must leave the decisions as it found them."""
    with Deployment(stack, tmp_path_factory.mktemp("upgraded"), **SETTINGS) as deployment:
        restore(deployment, stored)
        worker, console = deployment.worker(), Console(deployment)
        worker.ready()
        yield Upgraded(deployment, worker, console)


def assert_holds(now, then, where):
    """All that a release printed is still printed. Objects may have gained fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}: {key} is gone"
            assert_holds(now[key], value, f"{where}: {key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for pair in zip(now, then, strict=True):
            assert_holds(*pair, where)
    else:
        assert now == then, where


def assert_commands_print(printed, settings):
    for command, then in printed.items():
        output = run(settings, *command.split())
        is_one_value = "--json" in command or command.startswith("model show")
        now = [*map(json.loads, [output] if is_one_value else output.splitlines())]
        if command.startswith("dead-letters"):  # partitions are read side by side, in no fixed order
            now, then = (sorted(letters, key=itemgetter("partition", "offset")) for letters in (now, then))
        assert_holds(now, then, command)


def assert_models_export_whole(printed, settings, folder):
    for version in printed["model list --json"][0]:
        run(settings, "model", "export", version["version"], "--out", folder / "exported")
        assert hashlib.sha256((folder / "exported").read_bytes()).hexdigest() == version["sha256"]


def documents(stored, topic):
    return [json.loads(record.value) for record in stored.topics[topic].records]


def latest(incidents):
    return {event_id(incident): incident for incident in incidents}


def incidents_now(deployment):
    return deployment.documents(deployment.values["incident_topic"])


def from_source(address, ecs_documents):
    return [document for document in ecs_documents if document.get("source", {}).get("ip") == address]


def test_the_recording_holds_every_kind_of_record(stored, printed):
    decisions = stored.topics["{}-decisions"].records
    assert {it.key.partition(b"/")[0] for it in decisions} >= {b"version", b"activation", b"label", b"suppression"}
    assert {it.key.partition(b"/")[0] for it in decisions if it.value is None} == {b"label", b"suppression"}
    assert any(b'"pruned":true' in (it.value or b"") for it in decisions)
    history = {(it["action"], it["by"] == "learning") for it in printed["model history --json"][0]}
    assert history == {("activate", True), ("activate", False), ("rollback", False), ("shadow", False)}
    assert {it["of"] for it in printed["feedback list --json"][0]} == {"alert", "incident"}
    for topic in ("{}-alerts", "{}-incidents"):
        assert {"ecs" in document for document in documents(stored, topic)} == {True, False}
    assert {*map(incident_state, latest(documents(stored, "{}-incidents")).values())} == {"open", "update", "close"}
    assert all(topic.records for topic in stored.topics.values())


def test_commands_read_every_decision_and_act_on_it(deployment, stored, printed, tmp_path):
    restore(deployment, replace(stored, files={}))  # as on an operator's machine, where models come from Redis
    settings = deployment.values
    assert_commands_print(printed, settings)
    assert_models_export_whole(printed, settings, tmp_path)

    assert run(settings, "model", "rollback").strip() == version_in("shadow", printed)
    for kind, command in (("suppress", "suppress list --json"), ("feedback", "feedback list --json")):
        first, *others = (it["id"] for it in printed[command][0])
        run(settings, kind, "remove", first)
        assert [it["id"] for it in json.loads(run(settings, *command.split()))] == others

    for topic in ("{}-alerts", "{}-incidents"):
        flags = ["--incidents"] if topic == "{}-incidents" else []
        listed = run(settings, "alerts", "--no-follow", "--json", *flags).encode().splitlines()
        assert sorted(listed) == sorted(record.value for record in stored.topics[topic].records)
        for key in {"ecs" in it: event_id(it) for it in documents(stored, topic)}.values():
            run(settings, "feedback", "wrong", key[:8], "--note", "after the upgrade")
            label = json.loads(run(settings, "feedback", "list", "--json"))[-1]
            assert (label["id"], label["label"], label["note"]) == (key, "benign", "after the upgrade")
            assert label["flows"]

    before = len(list(deployment.messages(settings["flow_topics"])))
    run(settings, "dead-letters", "replay")
    assert len(list(deployment.messages(settings["flow_topics"]))) == before + len(printed["dead-letters list"])
    assert run(settings, "dead-letters", "list") == ""


def test_the_worker_serves_the_same_versions_from_the_committed_offsets(upgraded, stored, printed):
    deployment, worker = upgraded.deployment, upgraded.worker
    worker.serving(version_in("active", printed))
    worker.wait_until(lambda: worker.metric("flowwarden_model_info", role="shadow"))
    assert worker.metric("flowwarden_model_info", role="shadow", version=version_in("shadow", printed))
    deployment.drained()
    committed = sum(offset for topic, _, offset in stored.offsets["{}"] if topic == "{}-flows")
    unread = len(list(deployment.messages(deployment.values["flow_topics"]))) - committed
    assert unread > 0 and worker.metric("flowwarden_flows_total") == unread
    assert worker.metric("flowwarden_flows_total", outcome="scored") == unread


def test_each_open_incident_is_closed_under_its_own_id(upgraded, stored):
    old = documents(stored, "{}-incidents")
    then = latest(old)

    def all_closed():
        now = latest(incidents_now(upgraded.deployment))
        return all(incident_state(now[key]) == "close" for key in then) and now

    now = upgraded.worker.wait_until(all_closed)
    for key, incident in then.items():
        assert "withdrawn" not in own_fields(now[key])
        assert own_fields(now[key])["flows"] >= own_fields(incident)["flows"]
        if incident_state(incident) == "close":
            assert now[key] == incident


def test_a_suppression_still_hides_and_a_removed_one_does_not(upgraded, printed):
    deployment, worker = upgraded.deployment, upgraded.worker
    scans = traffic.port_scan(SUPPRESSED, 1500) + traffic.port_scan(UNSUPPRESSED, 1500)
    run(deployment.values, "replay", "-", stdin=traffic.json_lines(scans))
    deployment.drained()
    worker.wait_until(lambda: "close" in map(incident_state, from_source(UNSUPPRESSED, incidents_now(deployment))))
    alerts = deployment.alerts()
    assert from_source(UNSUPPRESSED, alerts)
    assert not from_source(SUPPRESSED, alerts + incidents_now(deployment))

    then = max(printed["suppress list --json"][0], key=lambda it: it["hidden"])
    assert then["hidden"] and worker.metric("flowwarden_suppressed_total", suppression=then["id"], kind="alert")

    def hidden():
        return next(
            it["hidden"] for it in upgraded.console.call("suppressions")["suppressions"] if it["id"] == then["id"]
        )

    worker.wait_until(lambda: hidden() > then["hidden"])


def test_the_console_shows_every_decision(upgraded, printed):
    overview = upgraded.console.call("overview")
    assert overview["active"] == version_in("active", printed)
    assert overview["labels"] == len(printed["feedback list --json"][0])
    versions = [
        {key: it[key] for key in ("version", "role", "at", "by", "note")} for it in printed["model list --json"][0]
    ]
    assert_holds(overview["versions"], versions[::-1], "versions")
    suppressions = [
        {key: it[key] for key in ("id", "note", "owner", "expires")} | {"live": True}
        for it in printed["suppress list --json"][0]
    ]
    assert_holds(upgraded.console.call("suppressions")["suppressions"], suppressions[::-1], "suppressions")


@pytest.mark.parametrize("kind", ["alerts", "incidents"])
def test_the_console_lists_and_marks_old_documents(upgraded, stored, printed, kind):
    console, old = upgraded.console, latest(documents(stored, "{}-" + kind))
    marks = {label["id"]: label["mark"] for label in printed["feedback list --json"][0]}

    def lines():
        return {line["id"]: line for line in console.call("search", kind=kind, show="all", limit=2000)["lines"]}

    console.wait_until(lambda: old.keys() <= lines().keys())
    listed = lines()
    assert {key: listed[key]["mark"] for key in old} == {key: marks.get(key) for key in old}
    for key in {"ecs" in document: key for key, document in old.items() if key not in marks}.values():
        place = {"kind": kind, "id": key, "partition": listed[key]["partition"], "offset": listed[key]["offset"]}
        assert console.call("detail", **place)["flows"]
        for mark in ("wrong", None):
            console.call("mark", **place, mark=mark)
            assert lines()[key]["mark"] == mark


def test_every_metric_is_still_served(upgraded, release):
    now = interface.metrics(upgraded.worker.get("/metrics")[1])
    for name, then in recorded(release, "interface")["metrics"].items():
        assert name in now and now[name]["type"] == then["type"], name
        if now[name]["labels"]:  # a metric with labels has no series until its first event
            assert set(then["labels"]) <= set(now[name]["labels"]), name


def test_state_dir_refills_an_empty_redis(deployment, stored, printed, tmp_path):
    deployment.values |= SETTINGS
    restore(deployment, replace(stored, redis={}))
    worker = deployment.worker().serving(version_in("active", printed))
    elsewhere = deployment.values | {"state_dir": tmp_path / "another machine"}

    def refilled():
        try:
            assert_models_export_whole(printed, elsewhere, tmp_path)
        except AssertionError:
            return False
        return True

    worker.wait_until(refilled)
    # Only Redis held the counts of what each suppression has hidden.
    uncounted = [{key: it[key] for key in it.keys() - {"hidden"}} for it in printed["suppress list --json"][0]]
    assert_commands_print(printed | {"suppress list --json": [uncounted]}, elsewhere)


def test_a_model_is_learned_from_the_old_sample_alone(deployment, stored, tmp_path):
    deployment.values |= SETTINGS
    topics = {name: stored.topics[name] for name in ("{}-site-sample", "{}-incidents")}
    restore(deployment, Stored(topics, offsets={}, redis={}, files={}))
    worker = deployment.worker().ready()
    worker.wait_until(lambda: worker.metric("flowwarden_learning"))
    worker.wait_until(lambda: "flowwarden_learning 0" in worker.get("/metrics")[1], LEARNING_TIMEOUT)
    assert worker.metric("flowwarden_flows_total") == 0
    (activation,) = json.loads(run(deployment.values, "model", "history", "--json"))
    assert activation["by"] == "learning"

    model = tmp_path / "site.safetensors"
    run(deployment.values, "model", "export", activation["version"], "--out", model)

    def share_flagged(flows):
        return len(run({}, "score", "-", "--model", model, stdin=traffic.json_lines(flows)).splitlines()) / len(flows)

    assert share_flagged(traffic.office(500, 2000, 600)) < 0.1
    assert share_flagged(traffic.port_scan("10.0.9.4", 2000)) > 0.5
