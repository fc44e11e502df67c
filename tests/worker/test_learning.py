"""Workers learn a site by themselves, on the real broker."""

import json
from dataclasses import replace
from datetime import timedelta

import polars as pl

from flowwarden.control.cache import Cache
from flowwarden.control.registry import Registry
from flowwarden.control.registry.history import LearnedFrom
from flowwarden.control.status import StatusBoard
from flowwarden.files import FlowFiles
from flowwarden.flow.table import FLOW_SCHEMA
from flowwarden.formats import flow_lines
from flowwarden.kafka.reader import read_messages
from flowwarden.learning.samples import decode_counts
from flowwarden.worker.topics import sample_topic
from testkit.attack_traffic import Traffic, mixed
from testkit.harness import LEARNING_TIMEOUT, wait_until
from testkit.office import flagging_udp, toy_model

HOUR = 3600


def send(deployment, *tables):
    deployment.produce(flow_lines(mixed(*tables)).splitlines(), run=500)
    deployment.drained()


def send_until_sampled(deployment, flows):
    def sampled():
        messages = read_messages(deployment.settings, sample_topic(deployment.settings), missing_ok=True)
        return sum(count for message in messages for _, count, _ in decode_counts(message.key()).slots)

    before = sampled()
    send(deployment, flows)
    wait_until(lambda: sampled() - before > 0.99 * flows.height, 120)


def state(deployment):
    return str(StatusBoard(Cache(deployment.settings), deployment.settings.group).learning())


def sources(documents):
    return [document.get("source", {}).get("ip") for document in documents]


def later(flows, days):
    return flows.with_columns(pl.col("start") + timedelta(days=days))


def test_a_home_networks_attacks_are_reported_before_learning_and_it_is_quiet_after(deployment, data):
    home = FlowFiles([data / "data/ctu-zeek/2023-02-20.conn.log.labeled.gz"], deployment.settings).table()
    home, traffic = home.select(FLOW_SCHEMA.names()), Traffic()

    def attacks(source, days):
        flows = mixed(traffic.port_scan(source, ports=200), traffic.guessing(source, count=40))
        return later(flows.with_columns(pl.col("start") - pl.col("start").min() + home["start"].median()), days)

    def incident_sources():
        return sources(deployment.documents(deployment.settings.incident_topic))

    worker = deployment.worker().ready()
    send(deployment, home, attacks("10.9.9.1", 0))
    before = sources(deployment.alerts())
    assert before.count("10.9.9.1") >= 200
    worker.wait_until(lambda: "10.9.9.1" in incident_sources())
    worker.wait_until(lambda: 0.6 < worker.metric("flowwarden_learning_progress", need="time") < 0.8)
    assert worker.metric("flowwarden_learning") == 1 and "Learning the site" in worker.log

    send(deployment, later(home[::4], 1))
    worker.wait_until(lambda: worker.metric("flowwarden_learning") == 0, LEARNING_TIMEOUT)
    earlier = {alert["event"]["id"] for alert in deployment.alerts()}
    send(deployment, later(home, 2), attacks("10.9.9.2", 2))
    after = sources(alert for alert in deployment.alerts() if alert["event"]["id"] not in earlier)
    assert after.count("10.9.9.2") > 120 and len(after) - after.count("10.9.9.2") < home.height / 400
    worker.wait_until(lambda: "10.9.9.2" in incident_sources())


def test_one_of_two_workers_learns_and_an_infection_does_not_become_normal(deployment, data):
    flows = FlowFiles([data / "data/iot-23/34-1.conn.log.labeled.gz"], deployment.settings).table()
    workers = [deployment.worker(), deployment.worker()]
    # Two quiet hours come last and make the day whole, so learning waits for the rest however the partitions are read.
    quiet = (pl.col("start") + pl.duration(seconds=pl.col("duration").fill_null(0))).dt.hour().is_in([1, 2])
    unlabelled = flows.select(FLOW_SCHEMA.names()).with_columns(label=None)
    send_until_sampled(deployment, unlabelled.filter(~quiet))
    send(deployment, unlabelled.filter(quiet))
    with Registry(deployment.settings) as registry:
        version = workers[0].wait_until(lambda: registry.history().active, LEARNING_TIMEOUT)
        assert list(registry.versions()) == [version]
        model = registry.load(version)
    assert sum(worker.serving(version).log.count("learned the site model") for worker in workers) == 1
    flagged = {label: model.score(rows).attack.mean() for (label,), rows in flows.group_by("label")}
    assert min(flagged["C&C"], flagged["DDoS"]) > 0.9, flagged
    # The TCP flows that this capture calls benign are mostly SYN floods and calls to its botnet's server.
    assert model.score(flows.filter(label="benign", protocol=17)).attack.mean() < 0.01


def test_drift_is_shown_and_a_fresh_model_is_offered_but_not_activated(deployment, tmp_path):
    deployment.values |= {"learning_span": 3000, "learning_flows": 1000}
    version = deployment.activate(replace(toy_model(), threshold=0.0, provenance={"method": "learn", "budget": 0.01}))
    worker = deployment.worker()
    send_until_sampled(deployment, Traffic().browsers(1000, 3600))
    worker.wait_until(lambda: "is on offer" in state(deployment), LEARNING_TIMEOUT)
    assert wait_until(lambda: worker.metric("flowwarden_drift_ratio")) == 100
    asked = [json.loads(line) for line in deployment.run("ask", "-n", 20).stdout.splitlines()]
    labels = "\n".join(json.dumps(flow | {"label": "benign"}) for flow in asked)
    learned = deployment.run("learn", "--labels", "-", "--feedback", "--out", tmp_path / "model", stdin=labels)
    assert "Took 2,000 flows as normal" in learned.stderr and "of 20 labelled benign" in learned.stderr
    with Registry(deployment.settings) as registry:
        assert registry.history().active == version and len(registry.versions()) == 2
    assert len(deployment.alerts()) == 2000


def test_a_fresh_model_is_tried_in_shadow_activated_and_rolled_back_when_it_breaks_the_budget(deployment):
    deployment.values |= {"learning_flows": 500}
    worker, traffic = deployment.worker(), Traffic()
    with Registry(deployment.settings) as registry:

        def publish(model):
            model = replace(model, provenance={"method": "learn", "budget": 0.01})
            return registry.publish(model, "as if learned", LearnedFrom(deployment.settings.group, None))

        silent = publish(replace(toy_model(), threshold=1.0))
        worker.serving(silent)
        fresh = publish(flagging_udp())
        worker.wait_until(lambda: registry.history().shadow == fresh)
        assert registry.history().active == silent

        send_until_sampled(deployment, traffic.browsers(600, 6 * HOUR).filter(protocol=6))
        worker.wait_until(lambda: registry.history().active == fresh, LEARNING_TIMEOUT)
        send(deployment, later(traffic.browsers(600, 12 * HOUR), 1))  # now half of the flows are lookups
        worker.wait_until(lambda: registry.history().active == silent, LEARNING_TIMEOUT)
        events = [it for it in registry.history().events if it.version]
    steps = [("activate", silent), ("shadow", fresh), ("activate", fresh), ("rollback", silent)]
    assert [(it.action, it.version) for it in events] == steps and {it.by for it in events} == {"learning"}
    assert "passed its trial" in worker.log and f"rolling back {fresh}" in worker.log
