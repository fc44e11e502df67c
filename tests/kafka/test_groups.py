import contextlib
from concurrent.futures import ThreadPoolExecutor

from flowwarden.kafka import clients
from flowwarden.kafka.groups import Position, PositionReader, group_positions, store_offsets
from testkit.harness import Deployment, throwaway_stack


def test_positions_are_read_while_a_new_broker_becomes_a_coordinator(tmp_path):
    """For a moment it names itself as a group's coordinator, and then answers NOT_COORDINATOR."""
    slow = {"offsets.topic.num.partitions": 400}  # which draws that moment out
    with throwaway_stack(tmp_path / "stack", slow) as stack, Deployment(stack, tmp_path, partitions=1) as deployment:
        settings, [topic] = deployment.settings, deployment.settings.flow_topics
        deployment.produce([b"one", b"two"], **{"enable.idempotence": False})
        with ThreadPoolExecutor(32) as threads:
            answers = list(threads.map(lambda number: group_positions(settings, f"g{number}", [topic]), range(200)))
        assert answers == [[Position(topic, 0, None, 0, 2)]] * 200
        store_offsets(settings, "g0", topic, {0: 1})
        assert group_positions(settings, "g0", [topic]) == [Position(topic, 0, 1, 0, 2)]


def test_a_reader_follows_a_group_on_the_same_connections(deployment, monkeypatch):
    settings, [topic] = deployment.settings, deployment.settings.flow_topics
    deployment.produce([b"one"])
    opened, open_consumer = [], clients.consumer
    monkeypatch.setattr(clients, "consumer", lambda *it: opened.append(open_consumer(*it)) or opened[-1])
    with contextlib.closing(PositionReader(settings, settings.group)) as reader:
        [behind] = [position for position in reader.read([topic]) if position.lag]
        store_offsets(settings, settings.group, topic, {behind.partition: 1})
        assert Position(topic, behind.partition, 1, 0, 1) in reader.read([topic])
        assert len(opened) == 1

        reader.close()
        assert Position(topic, behind.partition, 1, 0, 1) in reader.read([topic])
