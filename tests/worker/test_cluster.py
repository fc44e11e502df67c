"""Two real brokers, of which the second stops, loses the end of its log, and dies."""

import contextlib
import json
import signal
import threading

import kafka
import pytest
from confluent_kafka import TopicPartition
from kafka.admin import ConfigResource

from flowwarden.kafka import checkpoint, clients
from flowwarden.kafka.topics import Topic, ensure_topics
from testkit.agents import RunningAgent
from testkit.brokers import create_on, cut_log, pin_topics, two_brokers
from testkit.harness import Deployment, administrator, wait_until
from testkit.office import flow_id, numbered_messages

FETCHERS = ("auto", "librdkafka")
IMPATIENT = """
import flowwarden.kafka.writer as writer, flowwarden.worker.health as health
health.PARTITION_GRACE, writer.OPTIONS["retries"] = 3, 2
"""


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with two_brokers(folder) as both:
        yield both


@pytest.fixture
def site(brokers, tmp_path):
    brokers[1].start()
    with Deployment(brokers[0], tmp_path, emit="all", incidents=False, learning=False) as deployment:
        yield deployment


def new_topic(settings, name):
    """Its replicas, and how many of them it needs."""
    ensure_topics(settings, [Topic(name := f"{settings.group}-{name}", 1)])
    with clients.admin(settings) as admin:
        replicas = admin.list_topics(name, 10).topics[name].partitions[0].replicas
    with administrator(settings) as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")["topic"][name]
    return len(replicas), int(configs["min.insync.replicas"]["value"])


def test_workers_outlast_a_stopped_broker_and_say_what_it_costs(brokers, site, tmp_path):
    second, messages, settings = brokers[1], numbered_messages(900), site.settings
    assert new_topic(settings, "on-two") == (2, 1)
    [flows] = settings.flow_topics
    site.values["partitions"] = 3
    create_on(settings, flows, [[1], [2], [2]])
    pin_topics(settings, [1])
    # A second deployment, whose alert topic needs both replicas, as flowwarden 0.1.0 made it.
    with Deployment(site.stack, tmp_path / "strict", emit="all", incidents=False, learning=False) as strict:
        strict.folder.mkdir()
        create_on(settings, strict.settings.alert_topic, [[1, 2]], {"min.insync.replicas": "2"})
        pin_topics(strict.settings, [1])
        blocked = strict.worker(prelude=IMPATIENT, stall_timeout=8)
        worker = site.worker(stall_timeout=8).ready()
        site.produce(messages[:300])
        site.drained()
        blocked.ready()

        second.stop()
        site.produce(messages[300:400])  # to partition 0
        strict.produce(messages[:100])
        worker.wait_until(lambda: worker.get("/readyz") == (503, f"no leader answers for {flows}[1], {flows}[2]\n"))
        blocked.wait_until(lambda: "Not enough in-sync replicas" in blocked.get("/readyz")[1])
        assert new_topic(settings, "on-one") == (1, 1)
        status = json.loads(site.run("status", "--json").stdout)
        assert any(f"no leader answers for {flows}:1,2" in problem for problem in status["problems"])
        assert "no leader answers" in status["workers"][0]["state"]

        def stalled(process, partition):
            return process.metric("flowwarden_partition_stalled_seconds", partition=str(partition))

        worker.wait_until(lambda: stalled(worker, 1) > 10)  # which is past the stall timeout
        blocked.wait_until(lambda: stalled(blocked, 0) > 10)
        assert stalled(worker, 0) < 5 and worker.metric("flowwarden_flows_total") == 400
        assert (worker.metric("flowwarden_ready"), blocked.metric("flowwarden_lag_messages")) == (0, 100)
        assert worker.get("/healthz")[0] == blocked.get("/healthz")[0] == 200
        assert len(worker.log.splitlines()) < 25, worker.log

        second.start()
        site.produce(messages[400:])
        site.drained()
        strict.drained()
        worker.ready()
        blocked.ready()
        assert sorted(map(flow_id, site.alerts())) == list(range(900))
        assert set(map(flow_id, strict.alerts())) == set(range(100))


def test_a_truncated_log_is_read_again_from_where_it_diverges(brokers, site):
    second, settings = brokers[1], site.settings
    [topic] = settings.flow_topics
    create_on(settings, topic, [[2], [2]])
    pin_topics(settings, [1])
    old, new = ([b"%s %d" % (age, number) for number in range(count)] for age, count in ((b"old", 2000), (b"new", 350)))
    site.produce(old, run=1000, **{"batch.num.messages": 100})
    running, stopped = ([RunningAgent(site, fetcher=name, session_timeout=60) for name in FETCHERS] for _ in range(2))
    with contextlib.ExitStack() as agents:
        for agent in stopped:
            with agent:
                agent.drained()
        for agent in map(agents.enter_context, running):
            agent.drained()
            agent.pause()
        second.stop()
        ends = [cut_log(second, topic, partition, 800) for partition in (0, 1)]
        second.start()
        site.produce(new, run=300)  # past the old end on one partition, and short of it on the other
        for agent in [*running, *map(agents.enter_context, stopped)]:
            agent.resume()
            agent.wait_until(lambda agent=agent: len(agent.handler.messages) >= 2350)
            agent.drained()
            assert sorted(agent.handler.values) == sorted(old + new)
            starts = [assignment.starts for assignment in agent.handler.assignments]
            assert all(any(it[topic, number] == end for it in starts) for number, end in enumerate(ends))


def test_commits_go_on_when_their_coordinator_leaves_and_no_thread_is_left_behind(brokers, site):
    settings, offsets_topic = site.settings, "__consumer_offsets"
    create_on(settings, topic := settings.flow_topics[0], [[1]])

    def coordinate_on(*replicas):
        with administrator(settings) as admin:
            admin.alter_partition_reassignments({kafka.TopicPartition(offsets_topic, 0): list(replicas)})

            def elected():
                admin.elect_leaders(0, {offsets_topic: [0]}, raise_errors=False)
                return admin.describe_topics([offsets_topic])[0]["partitions"][0]["leader_id"] == replicas[0]

            wait_until(elected)

    def commit(offset):
        with contextlib.suppress(checkpoint.NotCommitted):
            commits.commit([TopicPartition(topic, 0, offset)], [], membership)
            return commits.wait()

    def commit_threads():
        return {thread for thread in threading.enumerate() if thread.name.startswith("commit")}

    coordinate_on(2, 1)
    with contextlib.closing(clients.consumer(settings, {})) as consumer:
        membership = consumer.consumer_group_metadata()
    others, committed = commit_threads(), []
    commits = checkpoint.Checkpoint(settings, settings.group, [], committed.append)
    wait_until(lambda: commit(0))
    brokers[1].stop()
    wait_until(lambda: len(commits.connect().list_topics(timeout=30).brokers) == 1)
    # The first try nearly always hangs in librdkafka. It need not: a connection may change state meanwhile.
    wait_until(lambda: commit(1))
    assert committed[-1] == {(topic, 0): 1}
    wait_until(lambda: len(commit_threads() - others) == 1, message="the thread of the hung transaction is still there")
    coordinate_on(1)


def test_both_fetchers_follow_their_partitions_to_a_new_leader(brokers, site):
    messages = numbered_messages(1200)
    create_on(site.settings, site.settings.flow_topics[0], [[1, 2], [2, 1], [1, 2], [2, 1]])
    pin_topics(site.settings, [1])
    site.produce(messages[:600], run=50)
    with RunningAgent(site) as native, RunningAgent(site, fetcher="librdkafka") as librdkafka:
        native.drained()
        librdkafka.drained()
        brokers[1].stop(signal.SIGKILL)
        site.produce(messages[600:], run=50)
        for agent in (native, librdkafka):
            agent.drained()
            assert sorted(agent.handler.values) == sorted(messages)
