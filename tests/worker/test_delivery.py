"""Nothing is lost, on a real broker."""

import gzip
import json
import random
import signal
import threading
import time
from collections import Counter, defaultdict

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from flowwarden.kafka.dead_letters import PREFIX
from flowwarden.kafka.groups import group_positions
from flowwarden.kafka.topics import Topic, ensure_topics
from testkit.harness import wait_until
from testkit.office import flow_id, numbered_flows, numbered_messages, toy_model

SLOW = """
import time, flowwarden.worker.scoring as scoring
from flowwarden_model.model import Model
features = Model.features
Model.features = lambda *arguments: time.sleep(0.05) or features(*arguments)
"""


def raising(condition):
    return f"""
import sys
from flowwarden_model.model import Model
features = Model.features
def faulty(model, flows):
    # Not while the model is tried out, before it serves.
    callers = sys._getframe(1).f_globals["__name__"], sys._getframe(2).f_globals["__name__"]
    if (callers[0].endswith(".worker.scoring") or callers[1].endswith(".verdicts")) and ({condition}):
        raise RuntimeError("planted fault")
    return features(model, flows)
Model.features = faulty
"""


def notes(letter):
    return {name.removeprefix(PREFIX): value.decode() for name, value in letter.headers()}


def committed(deployment):
    settings = deployment.settings
    return sum(place.committed or 0 for place in group_positions(settings, settings.group, settings.flow_topics))


def test_a_worker_killed_mid_stream_loses_no_alert(deployment):
    model, count = toy_model(), 30_000
    deployment.activate(model)
    deployment.produce(numbered_messages(count))
    first = deployment.worker(prelude=SLOW, batch_size=200, session_timeout=3)
    first.wait_until(lambda: committed(deployment) > 0)
    first.stop(signal.SIGKILL)
    assert deployment.lag() > 0, "the kill came too late to prove anything"

    deployment.worker()
    deployment.drained()

    ids = defaultdict(set)
    for alert in deployment.alerts():
        ids[flow_id(alert)].add(alert["event"]["id"])
    assert sorted(ids) == model.score(numbered_flows(count)).attack.nonzero()[0].tolist()
    assert all(len(repeats) == 1 for repeats in ids.values())


@pytest.mark.parametrize("condition", ["True", "flows['id'].null_count() < flows.height"])
def test_a_scorer_that_always_raises_commits_nothing(deployment, condition):
    deployment.produce(numbered_messages(200))
    worker = deployment.worker(prelude=raising(condition))
    assert worker.process.wait(120) == 1
    assert "planted fault" in worker.log
    assert committed(deployment) == 0
    assert deployment.dead_letters() == []


def test_rows_that_make_the_scorer_raise_cost_only_themselves(deployment):
    messages = numbered_messages(502)
    deployment.produce(messages[500:], run=2)  # a batch with nothing else in it
    deployment.worker(prelude=raising("flows['id'].is_in(['123', '500', '501']).any()"), emit="all")
    deployment.drained()
    deployment.produce(messages[:500])
    deployment.drained()
    assert sorted(map(flow_id, deployment.alerts())) == [number for number in range(500) if number != 123]
    letters = sorted((letter.value(), notes(letter)["reason"]) for letter in deployment.dead_letters())
    assert letters == sorted((messages[number], "scoring_error") for number in (123, 500, 501))


def test_bad_messages_are_dead_lettered_whole_and_can_be_replayed(deployment):
    good = numbered_messages(40)
    wrong_type = json.dumps(json.loads(good[0]) | {"src_bytes": {"many": 1}}).encode()
    largest = random.Random(0).randbytes(1_048_400)  # just fits the flow topic, and leaves no room for a reason
    bad = [b"", None, b"\x00\xff\xfe\x01", wrong_type, good[1][:60], b"[1, 2]", largest]
    messages = good[:20] + bad + good[20:]
    deployment.produce(messages, run=len(messages), **{"batch.num.messages": 1})
    worker = deployment.worker(emit="all")
    deployment.drained()

    assert sorted(map(flow_id, deployment.alerts())) == list(range(40))
    letters = deployment.dead_letters()
    assert Counter(letter.value() for letter in letters) == Counter(bad)
    for letter in letters:
        note = notes(letter)
        assert note["reason"] and note["detail"]
        assert (note["topic"], note["partition"]) == (deployment.settings.flow_topics[0], "0")
        assert messages[int(note["offset"])] == letter.value()
    assert worker.metric("flowwarden_flows_total", outcome="dead_lettered") == len(bad)
    assert worker.metric("flowwarden_flows_total") == len(messages)

    listed = [json.loads(line) for line in deployment.run("dead-letters", "list").stdout.splitlines()]
    assert sorted(letter["offset"] for letter in listed) == list(range(20, 27))
    assert wrong_type.decode() in [letter.get("message") for letter in listed]
    assert worker.stop() == 0
    assert "7 dead letters replayed" in deployment.run("dead-letters", "replay").stderr
    assert "0 dead letters replayed" in deployment.run("dead-letters", "replay").stderr
    on_topic = Counter(message.value() for message in deployment.messages(deployment.settings.flow_topics[0]))
    assert on_topic == Counter(messages + bad)


def test_a_model_swap_under_load_misses_no_flow(deployment):
    models, messages = [toy_model(0), toy_model(1)], numbered_messages(20_000)
    deployment.activate(models[0])
    worker = deployment.worker(emit="all").ready()
    swapped = threading.Event()

    def paced():
        for number, message in enumerate(messages):
            if not swapped.is_set():
                time.sleep(0.001 if number < 15_000 else 1)
            yield message

    feeder = threading.Thread(target=deployment.produce, args=(paced(),))
    feeder.start()
    try:
        worker.wait_until(lambda: worker.metric("flowwarden_flows_total"))
        worker.serving(deployment.activate(models[1]))
    finally:
        swapped.set()
        feeder.join()
    deployment.drained()

    alerts = deployment.alerts()
    assert sorted(map(flow_id, alerts)) == list(range(len(messages)))
    scores = {model.version: model.score(numbered_flows(len(messages))).score for model in models}
    assert {alert["rule"]["version"] for alert in alerts} == scores.keys()
    assert all(alert["flowwarden"]["score"] == scores[alert["rule"]["version"]][flow_id(alert)] for alert in alerts)


def test_clean_stops_and_rebalances_repeat_nothing(deployment):
    count = 40_000
    deployment.produce(numbered_messages(count))
    slow = {"prelude": SLOW, "batch_size": 50, "emit": "all"}
    first = deployment.worker(**slow).ready()
    second = deployment.worker(**slow)
    second.wait_until(lambda: second.metric("flowwarden_flows_total"))
    assert first.stop() == second.stop() == 0
    assert deployment.lag() > 0
    deployment.worker(emit="all")
    deployment.drained()
    assert sorted(map(flow_id, deployment.alerts())) == list(range(count))


def test_an_alert_topic_that_refuses_writes_stops_commits_and_says_why(deployment):
    ensure_topics(deployment.settings, [Topic(deployment.settings.alert_topic, 1, {"max.message.bytes": "100"})])
    deployment.produce(numbered_messages(100))
    worker = deployment.worker(emit="all")
    assert worker.process.wait(120) == 1
    assert "refuses writes" in worker.log
    assert "too large" in worker.log
    assert committed(deployment) == 0


def test_a_transaction_that_never_ends_is_given_up(deployment):
    hanging_once = """
import time, flowwarden.kafka.checkpoint as checkpoint
transact, checkpoint.TIMEOUT = checkpoint.Checkpoint._transact, 4
def hang(self, producer, offsets, records, membership):
    checkpoint.Checkpoint._transact = transact
    producer.begin_transaction()
    producer.send_offsets_to_transaction(offsets, membership)
    time.sleep(1000)
checkpoint.Checkpoint._transact = hang
"""
    deployment.produce(numbered_messages(100))
    worker = deployment.worker(prelude=hanging_once, emit="all", incidents=False)
    deployment.drained()
    assert "the transaction did not end" in worker.log
    assert set(map(flow_id, deployment.alerts())) == set(range(100))


def test_messages_that_expand_are_scored_and_committed_a_part_at_a_time(deployment):
    lines = numbered_messages(4040)
    messages = [gzip.compress(b"\n".join(lines[first : first + 100])) for first in range(0, 4000, 100)]
    messages = [it for pair in zip(messages, lines[4000:], strict=True) for it in pair]  # and plain ones between
    deployment.produce(messages, run=1000, **{"linger.ms": 1000})
    worker = deployment.worker(prelude=f"{SLOW}scoring.MAX_UNPACKED_BYTES = 10_000", emit="all", commit_interval=0.05)
    assert worker.wait_until(lambda: committed(deployment)) < len(messages)
    deployment.drained()
    assert sorted(map(flow_id, deployment.alerts())) == list(range(4040))


def test_records_lost_to_retention_and_a_silent_exporter_raise_alarms(deployment):
    settings, messages = deployment.settings, numbered_messages(300)
    deployment.produce(messages[:100], run=1000)
    first = deployment.worker()
    deployment.drained()
    assert first.stop() == 0
    deployment.produce(messages[100:], run=1000)
    admin = AdminClient({"bootstrap.servers": settings.kafka[0]})
    for deletion in admin.delete_records([TopicPartition(settings.flow_topics[0], 0, 250)]).values():
        deletion.result()
    assert "retention deleted 150 messages" in deployment.run("status").stdout

    worker = deployment.worker(silence_timeout=2)
    deployment.drained()
    assert worker.metric("flowwarden_expired_messages_total") == 150
    assert worker.metric("flowwarden_flows_total") == 50
    assert "retention deleted 150 messages" in worker.log

    wait_until(lambda: "'demo' has sent nothing" in worker.log)
    assert worker.metric("flowwarden_exporter_silent", exporter="demo")
