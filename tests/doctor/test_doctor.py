"""The doctor passes a sound deployment, changes nothing, and says what to do about each fault."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from flowwarden.commands import main
from flowwarden.control.cache import redis_client
from flowwarden.control.registry import Registry
from flowwarden.doctor import broker, cache, examine, host, topics, traffic
from flowwarden.errors import Unavailable, UserError
from flowwarden.kafka.topics import Topic, ensure_topics
from flowwarden.settings import Settings
from flowwarden.stack import Stack
from flowwarden.stack.daemon import LOOPBACK, free_port
from flowwarden.worker.incidents.topics import host_state_topic
from flowwarden_model.model import Model
from flowwarden_model.network.architectures import Architecture
from flowwarden_model.network.folded import FoldedNetwork
from flowwarden_model.recipes import TableRecipe
from flowwarden_model.tables.encodings import Number
from testkit.harness import Deployment, administrator, environment, throwaway_stack
from testkit.office import numbered_messages, toy_model


def doctor(values, *arguments):
    return CliRunner().invoke(main, ["doctor", *arguments], env=environment(values), catch_exceptions=False)


def assert_one(findings, level, pattern):
    messages = [finding.message for finding in findings if finding.level == level]
    assert len(messages) == 1 and re.search(pattern, messages[0]), messages


def activate(deployment, model):
    with Registry(deployment.settings) as registry:
        registry.activate(registry.publish(model))
        return registry.cache


def test_a_new_deployment_passes_and_is_left_as_it_was(deployment):
    result = doctor(deployment.values)
    assert result.exit_code == 0, result.output
    assert "a worker will create" in result.output and "the shipped model" in result.output
    assert re.search(r"warn +traffic +no flows", result.output)
    settings = deployment.settings
    with administrator(settings) as admin:
        assert not [topic for topic in admin.list_topics() if topic.startswith(settings.group)]
    assert not redis_client(settings).keys(f"{settings.group}*")
    assert not settings.state_dir.exists()


def test_a_deployment_in_use_passes_every_check(deployment):
    deployment.produce(numbered_messages(50))
    activate(deployment, model := toy_model())
    result = doctor(deployment.values, "--json")
    found = {finding["subject"]: finding for finding in json.loads(result.stdout)}
    assert (result.exit_code, {finding["level"] for finding in found.values()}) == (0, {"ok"}), result.output
    assert set(found) == {"settings", "disk", "device", "redis", "kafka", "topics", "group", "model", "traffic", "home"}
    assert model.version in found["model"]["message"]
    assert "messages to read 50" in found["group"]["message"]


def test_with_no_servers_it_fails_and_says_how_to_start_them(tmp_path):
    closed = f"{LOOPBACK}:{free_port()}"
    result = doctor({"kafka": closed, "redis": f"redis://:hunter2@{closed}", "state_dir": tmp_path})
    assert result.exit_code == 1
    for server in ("kafka", "redis"):
        assert re.search(f"fail +{server} .*{closed}.*FLOWWARDEN_{server.upper()}.*flowwarden stack up", result.output)
    assert "not checked" in result.output and "hunter2" not in result.output


def test_one_broker_with_the_replication_factors_of_three_fails_once_and_is_told_them(tmp_path, monkeypatch):
    monkeypatch.setattr(broker, "COORDINATOR_TIMEOUT", 1)
    factors = {"offsets.topic.replication.factor": 3, "transaction.state.log.replication.factor": 3}
    with throwaway_stack(tmp_path / "stack", factors) as stack, Deployment(stack, tmp_path) as deployment:
        assert_one(examine(deployment.settings), "fail", "will not start one.*" + ".*".join(factors))


def test_a_group_without_a_coordinator(deployment, monkeypatch):
    def time_out(*_):
        raise Unavailable("timed out")

    monkeypatch.setattr(broker, "group_members", time_out)
    assert_one(examine(deployment.settings), "fail", "no broker answers as the coordinator.*offsets.topic.replication")


def test_one_dead_address_among_the_brokers_is_only_a_warning(deployment):
    closed = f"{LOOPBACK}:{free_port()}"
    deployment.values["kafka"] += f",{closed}"
    findings = [finding for finding in examine(deployment.settings) if finding.subject == "kafka"]
    assert [finding.level for finding in findings] == ["warn", "ok"] and closed in findings[0].message


@pytest.mark.parametrize(
    ("setting", "partitions", "configs", "level", "advice"),
    [
        ("incident_topic", 1, {"max.message.bytes": "200000"}, "fail", "can write more.* max.message.bytes=1000000"),
        ("dead_letter_topic", 1, {"cleanup.policy": "compact"}, "fail", "cleanup.policy=delete"),
        ("decision_topic", 1, {"cleanup.policy": "compact,delete"}, "fail", "will lose .* cleanup.policy=compact"),
        ("decision_topic", 2, {"cleanup.policy": "compact"}, "fail", "has 2 partitions. Create it again with 1"),
        ("alert_topic", 1, {"min.insync.replicas": "2"}, "fail", "asks for 2.* min.insync.replicas=1"),
    ],
)
def test_a_topic_that_someone_else_made_wrongly(deployment, setting, partitions, configs, level, advice):
    settings = deployment.settings
    ensure_topics(settings, [Topic(getattr(settings, setting), partitions, configs)])
    deployment.create_topics()
    assert_one(topics.check_topics(settings), level, f"{getattr(settings, setting)}.*{advice}")


def test_the_incident_agents_topics_are_checked_only_if_it_runs(deployment):
    settings = deployment.settings
    ensure_topics(settings, [Topic(host_state_topic(settings))])
    findings = list(topics.check_topics(settings))
    assert_one(findings, "fail", f"{host_state_topic(settings)} will lose .* cleanup.policy=compact")
    (without,) = topics.check_topics(Settings(**deployment.values, incidents=False))
    assert without.level == "ok" and "incident" not in without.message


def test_a_model_whose_columns_the_traffic_lacks(deployment):
    network = FoldedNetwork(
        (np.ones((2, 1), np.float32), np.ones((2, 2), np.float32)),
        (np.zeros(2, np.float32),) * 2,
        Architecture(widths=(2,)),
    )
    activate(deployment, model := Model(network, TableRecipe((Number("srv_serror_rate", (0.0, 1.0)),))))
    deployment.produce(numbered_messages(5))
    assert_one(traffic.check_model(deployment.settings), "fail", f"srv_serror_rate.*{model.version}.*activate one")


def test_traffic_in_no_known_format(deployment):
    deployment.produce([b"hello, is this thing on"])
    assert_one(traffic.check_model(deployment.settings), "fail", "none of the newest .* a supported format")
    deployment.produce(numbered_messages(5))
    assert_one(traffic.check_model(deployment.settings), "warn", "1 of the newest .*flowwarden dead-letters")


def test_an_active_version_that_is_nowhere_to_be_had(deployment, tmp_path):
    cache = activate(deployment, model := toy_model())
    cache.redis.delete(cache.key("model", model.version))
    with pytest.raises(UserError, match=f"{model.version} is neither in Redis nor .*flowwarden model rollback"):
        list(traffic.check_model(Settings(**deployment.values | {"state_dir": tmp_path / "another host"})))


@pytest.mark.parametrize(
    ("options", "level", "advice"),
    [
        (["--appendonly", "no"], "warn", "appendonly yes"),
        (["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"], "warn", "noeviction"),
        (["--requirepass", "hunter2"], "fail", "FLOWWARDEN_REDIS_PASSWORD_FILE"),
        (["--replicaof", LOOPBACK, str(free_port())], "fail", "This is a replica"),
    ],
)
def test_a_redis_that_would_let_us_down(tmp_path, options, level, advice):
    servers = Stack(tmp_path)
    servers.start_redis(options)
    try:
        assert_one(cache.check_redis(Settings(**servers.addresses)), level, advice)
    finally:
        servers.down()


def test_a_state_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert_one(host.check_state_folder(Settings(state_dir=tmp_path / "file/state")), "fail", "FLOWWARDEN_STATE_DIR")


def test_a_device_that_is_not_there():
    assert_one(host.check_device(Settings(device="cuda:99")), "fail", "cuda:99 .*FLOWWARDEN_DEVICE")


def test_unencrypted_servers_on_other_hosts_are_a_warning():
    assert_one(host.check_exposure(Settings(kafka="localhost,192.0.2.1:9092")), "warn", "FLOWWARDEN_KAFKA_TLS")
    assert_one(host.check_exposure(Settings(redis="redis://cache.example.org")), "warn", "rediss://")
