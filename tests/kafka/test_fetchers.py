"""The contract of a fetcher, on a real broker. tests/worker/test_cluster.py adds truncation and lost leaders."""

import threading

import pytest
from confluent_kafka import TopicPartition
from prometheus_client import REGISTRY

from flowwarden.kafka import clients
from flowwarden.kafka.dead_letters import read_letters
from flowwarden.kafka.fetching import Message, connection
from flowwarden.kafka.fetching.salvage import step_over
from flowwarden.kafka.writer import TopicWriter
from testkit.agents import RecordingHandler, RunningAgent
from testkit.brokers import batch_positions, delete_topic, flip_bits, segment
from testkit.harness import Deployment, wait_until


@pytest.fixture(params=["auto", "librdkafka"])
def site(request, stack, tmp_path, caplog):
    caplog.set_level("INFO", "flowwarden")
    with Deployment(stack, tmp_path, partitions=1, fetcher=request.param) as deployment:
        yield deployment
    assert not [it for it in caplog.get_records("call") if "fetches through librdkafka" in it.getMessage()]


def numbered(first, after):
    return [b"message %d" % number for number in range(first, after)]


def test_committed_messages_come_once_in_order_and_whole(site):
    site.values["partitions"] = 2
    [topic], codecs = site.settings.flow_topics, ["none", "gzip", "snappy", "lz4", "zstd"]
    for number, codec in enumerate(codecs):
        options = {"compression.type": codec, "enable.idempotence": False}
        site.produce(numbered(number * 100, number * 100 + 100), run=10, **options)
    exporter = clients.producer(site.settings, {"transactional.id": f"{topic}-exporter"})
    exporter.init_transactions(60)
    for first, commit in ((500, True), (9000, False), (600, True), (9000, False)):
        exporter.begin_transaction()
        for value in numbered(first, first + 100):
            exporter.produce(topic, value, partition=0)
        exporter.flush()
        (exporter.commit_transaction if commit else exporter.abort_transaction)(60)

    class Handler(RecordingHandler):
        marked = ()

        def handle(self, batch):
            super().handle(batch)
            self.marked += tuple(batch.messages.first_headers("mark").values())

    with RunningAgent(site, Handler(), batch_size=32) as agent:
        agent.drained()  # which takes the offsets past the aborted records and markers at the end
    assert sorted(agent.handler.values) == sorted(numbered(0, 700))
    for partition in (0, 1):
        offsets = [message.offset for message in agent.handler.messages if message.partition == partition]
        assert offsets == sorted(offsets)

    writer, headers = TopicWriter(site.settings, topic, {"enable.idempotence": False}), [("mark", b"1"), ("b", None)]
    writer.send([None], key=b"key", headers=headers, partition=1)
    writer.send([b"other"], headers=[("marks", b"2")], partition=1)
    writer.flush()
    with RunningAgent(site, Handler(), agent.group) as successor:
        successor.drained()
    assert successor.handler.messages[0] == Message(topic, 1, 250, None, b"key", headers)
    assert (len(successor.handler.messages), successor.handler.marked) == (2, (b"1",))


def test_expired_messages_are_counted(site):
    [topic] = site.settings.flow_topics

    def expire(before):
        with clients.admin(site.settings) as admin:
            for deletion in admin.delete_records([TopicPartition(topic, 0, before)]).values():
                deletion.result()

    site.produce(numbered(0, 100))
    expire(20)  # before the group began, which is no loss
    with RunningAgent(site) as agent:
        agent.drained()
    site.produce(numbered(100, 300))
    expire(250)
    with RunningAgent(site, agent.handler, agent.group) as agent:
        agent.drained()
    assert agent.handler.values == numbered(20, 100) + numbered(250, 300)
    assert REGISTRY.get_sample_value("flowwarden_expired_messages_total", {"topic": topic}) == 150


def test_a_topic_that_is_made_again_is_read_from_its_start(site):
    [topic] = site.settings.flow_topics
    site.produce(numbered(0, 300))
    with RunningAgent(site, session_timeout=30) as agent:
        agent.drained()
        agent.pause()
        delete_topic(site.settings, topic)
        site.produce(numbered(1000, 1500))
        agent.resume()
        agent.wait_until(lambda: b"message 1000" in agent.handler.values)
        agent.drained()
    assert agent.handler.values == numbered(0, 300) + numbered(1000, 1500)
    assert agent.handler.assignments[-1].starts == {(topic, 0): 0}


def write_damaged_log(site, damaged, byte):
    """Three record batches of ten messages. The result is where each starts in the segment, by its first offset."""
    [topic] = site.settings.flow_topics
    site.create_topics()
    # Only a full batch is sent. A flush would also send a part of one.
    options = {"enable.idempotence": False, "max.in.flight": 1, "linger.ms": 60_000, "batch.num.messages": 10}
    producer = clients.producer(site.settings, options)
    for value in numbered(0, 30):
        producer.produce(topic, value, partition=0)
    while len(producer):
        producer.poll(0.1)
    path = segment(site.stack, topic, 0)
    positions = batch_positions(path)
    assert list(positions) == [0, 10, 20]
    flip_bits(path, positions[damaged] + byte, 0x10)
    return positions


def test_stepping_over_damage_never_hangs(stack, tmp_path):
    """The hang is a race in librdkafka, so it takes many tries at once to show."""
    with Deployment(stack, tmp_path, partitions=1) as site:
        write_damaged_log(site, 10, 70)
        partition, ends = (site.settings.flow_topics[0], 0), []

        def step():
            for _ in range(10):
                ends.append(step_over(site.settings, partition, 10)[0])

        for _ in range(12):
            threading.Thread(target=step, daemon=True).start()
        wait_until(lambda: len(ends) == 120, message=lambda: f"only {len(ends)} tries ended")
    assert set(ends) == {20}


@pytest.mark.parametrize("damaged", [10, 20], ids=["in the middle", "at the end"])
@pytest.mark.parametrize("byte", [24, 70], ids=["its length in offsets", "a value"])
def test_a_damaged_record_batch_is_dead_lettered_and_costs_only_itself(site, byte, damaged):
    positions = write_damaged_log(site, damaged, byte)
    with RunningAgent(site) as agent:
        agent.drained()
        site.produce(numbered(30, 40), **{"enable.idempotence": False})
        agent.drained()
    letters = list(read_letters(site.settings))
    assert {letter.cause.reason for letter in letters} == {"unreadable_batch"}
    handled = {message.offset: message.value for message in agent.handler.messages}
    assert agent.handler.values == [b"message %d" % offset for offset in sorted(handled)]
    missing = sorted(set(range(40)) - handled.keys())
    if site.settings.fetcher == "auto":
        assert missing == list(range(damaged, damaged + 10))
        assert [(letter.cause.offset, len(letter.value)) for letter in letters] == [
            (damaged, positions[20] - positions[10])
        ]
    else:  # which gets a letter for each message, and cannot reach those that a wrong length hides
        assert missing[:10] == list(range(damaged, damaged + 10)) and (byte == 24 or len(missing) == 10)
        assert sorted(letter.cause.offset for letter in letters) == missing


def test_librdkafka_takes_over_where_the_broker_lacks_our_version_of_fetch(deployment, monkeypatch, caplog):
    caplog.set_level("INFO", "flowwarden")
    monkeypatch.setattr(connection, "FETCH_VERSION", 99)
    deployment.produce(numbered(0, 100))
    with RunningAgent(deployment) as agent:
        agent.drained()
    assert agent.handler.values == numbered(0, 100)
    assert "fetches through librdkafka" in caplog.text and "version 99 of Fetch" in caplog.text
