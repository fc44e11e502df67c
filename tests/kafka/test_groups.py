import contextlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from flowwarden.errors import Unavailable
from flowwarden.kafka import clients
from flowwarden.kafka.groups import COORDINATOR_TIMEOUT, Position, PositionReader, group_positions, store_offsets
from flowwarden.worker.incidents.barrier import ReviewBarrier
from testkit.harness import Deployment, throwaway_stack


def test_positions_are_read_while_a_new_broker_becomes_a_coordinator(tmp_path):
    """For a moment it names itself as a group's coordinator, and then answers NOT_COORDINATOR."""
    slow = {"offsets.topic.num.partitions": 100}  # which draws that moment out
    with throwaway_stack(tmp_path / "stack", slow) as stack, Deployment(stack, tmp_path, partitions=1) as deployment:
        settings, [topic] = deployment.settings, deployment.settings.flow_topics
        deployment.produce([b"one", b"two"], **{"enable.idempotence": False})
        with ThreadPoolExecutor(32) as threads:
            answers = list(threads.map(lambda number: group_positions(settings, f"g{number}", [topic]), range(200)))
        assert answers == [[Position(topic, 0, None, 0, 2)]] * 200
        store_offsets(settings, "g0", topic, {0: 1})
        assert group_positions(settings, "g0", [topic]) == [Position(topic, 0, 1, 0, 2)]


@pytest.fixture
def coordinator(monkeypatch):
    """Answers NOT_COORDINATOR until `ready_at`, on a clock that only the retries' sleeping moves."""
    state, committed = SimpleNamespace(now=0, ready_at=0), clients.committed

    def sleep(seconds):
        state.now += seconds

    def answer(*question):
        if state.now < state.ready_at:
            raise KafkaException(KafkaError(KafkaError.NOT_COORDINATOR))
        return committed(*question)

    monkeypatch.setattr(clients, "time", SimpleNamespace(monotonic=lambda: state.now, sleep=sleep))
    monkeypatch.setattr(clients, "committed", answer)
    return state


def test_a_command_waits_a_minute_for_a_coordinator(deployment, coordinator):
    settings, [topic] = deployment.settings, deployment.settings.flow_topics
    deployment.produce([b"one"])
    coordinator.ready_at = 59
    assert sum(position.lag for position in group_positions(settings, settings.group, [topic])) == 1

    coordinator.ready_at = coordinator.now + 70
    with pytest.raises(Unavailable, match="NOT_COORDINATOR"):
        group_positions(settings, settings.group, [topic])


def test_the_review_barrier_does_not_hold_up_its_agent_for_a_coordinator(deployment, coordinator):
    deployment.create_topics()
    deployment.lag()  # which waits for the real one
    coordinator.ready_at = (before := coordinator.now) + 1
    with contextlib.closing(ReviewBarrier(deployment.settings)) as barrier:
        barrier.advance(100, {}, urgent=True)
        assert (barrier.passed, coordinator.now) == (0, before)

        coordinator.ready_at = 0
        barrier.advance(101, {}, urgent=True)
        assert barrier.passed == 101


def test_a_reader_follows_a_group_on_the_same_connections(deployment, monkeypatch):
    settings, [topic] = deployment.settings, deployment.settings.flow_topics
    deployment.produce([b"one"])
    opened, open_consumer = [], clients.consumer
    monkeypatch.setattr(clients, "consumer", lambda *it: opened.append(open_consumer(*it)) or opened[-1])
    with contextlib.closing(PositionReader(settings, settings.group, COORDINATOR_TIMEOUT)) as reader:
        [behind] = [position for position in reader.read([topic]) if position.lag]
        store_offsets(settings, settings.group, topic, {behind.partition: 1})
        assert Position(topic, behind.partition, 1, 0, 1) in reader.read([topic])
        assert len(opened) == 1

        reader.close()
        assert Position(topic, behind.partition, 1, 0, 1) in reader.read([topic])
