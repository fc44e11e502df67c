"""TLS, SASL and ACLs on real servers, through every client that we use."""

import json
import random
import re
import subprocess
import time
import urllib.request
import uuid
from contextlib import closing

import click
import numpy as np
import psutil
import pytest
import redis
from click.testing import CliRunner
from confluent_kafka import KafkaException
from kafka.errors import KafkaError
from kafka.protocol.consumer import FetchRequest

from flowwarden.commands import main
from flowwarden.control.cache import redis_client
from flowwarden.doctor import broker, cache, topics
from flowwarden.errors import Unavailable, UserError
from flowwarden.kafka import clients, tokens
from flowwarden.kafka.dead_letters import read_letters
from flowwarden.kafka.fetching import Cursor, FetcherUnsupported, LibrdkafkaFetcher, NativeFetcher
from flowwarden.kafka.fetching.connection import Connection
from flowwarden.kafka.fetching.requests import FETCH_VERSION
from flowwarden.kafka.fetching.responses import read_response
from flowwarden.kafka.groups import group_positions
from flowwarden.kafka.reader import read_messages
from flowwarden.kafka.topics import Topic, ensure_topics, topic_ids
from flowwarden.kafka.writer import write_batches
from flowwarden.settings import Settings
from flowwarden.stack.daemon import LOOPBACK, free_port
from testkit.agents import RunningAgent
from testkit.brokers import create_on
from testkit.harness import FLOWWARDEN, Deployment, administrator, environment, wait_until
from testkit.office import numbered_messages, toy_model
from testkit.secure_stack import KEY_PASSWORD, PASSWORD, REDIS_PASSWORD, SecureStack, allow
from testkit.slow_link import slow_link
from testkit.token_endpoint import token, token_endpoint

CLIENT_SECRET = "client-secret-4"
WRONG = "not-the-password"
SCRATCH = "flowwarden-scratch-"  # topics that the documented rights cover


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    servers = SecureStack(tmp_path_factory.mktemp("secure"))
    try:
        servers.up()
        yield servers
    finally:
        servers.down()


def assert_no_secret(text):
    for secret in (PASSWORD, REDIS_PASSWORD, KEY_PASSWORD, CLIENT_SECRET, WRONG):
        assert secret not in text and json.dumps(secret)[1:-1] not in text


def failures(findings):
    return [finding.message for finding in findings if finding.level == "fail"]


def round_trip(secure, values):
    """What the writer writes comes back through the reader, and through both fetchers."""
    settings, topic = Settings(**values), f"{SCRATCH}{uuid.uuid4().hex}"
    ensure_topics(settings, [Topic(topic, 1)])
    both = [b"first", b"second"]
    write_batches(settings, topic, [both], options={"enable.idempotence": False})
    assert [message.value() for message in read_messages(settings, topic)] == both
    with clients.admin(settings) as admin:
        ids = topic_ids(admin, [topic])
    for kind in (NativeFetcher, LibrdkafkaFetcher):
        with closing(kind(settings, {(topic, 0): Cursor(0)}, ids)) as fetcher:
            values = []
            while len(values) < 2:
                values += [message.value for message in wait_until(lambda: fetcher.next_batch(1)).messages]
            assert values == both


@pytest.mark.parametrize("way", ["TLS", "MUTUAL", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "CLEAR"])
def test_every_kafka_client_signs_in(secure, way):
    round_trip(secure, secure.kafka_values(way))


@pytest.mark.parametrize("kept", ["encrypted", "with the certificate"])
def test_a_client_key_may_be_encrypted_or_share_a_file(secure, kept):
    def key(server):
        if kept == "encrypted":
            return {f"{server}_key": secure.pem["encrypted_key"], f"{server}_key_password": KEY_PASSWORD}
        return {f"{server}_key": None, f"{server}_cert": secure.pem["client_and_key"]}

    round_trip(secure, secure.kafka_values("MUTUAL") | key("kafka"))
    assert redis_client(Settings(**secure.redis_values() | key("redis"))).ping()


def test_an_encrypted_key_without_its_password_is_an_error_and_not_a_prompt(secure):
    with pytest.raises(UserError, match="an encrypted key needs redis_key_password"):
        redis_client(Settings(**secure.redis_values() | {"redis_key": secure.pem["encrypted_key"]}))


def test_every_client_trusts_the_systems_authorities_by_default(secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.pem["ca"]))
    round_trip(secure, secure.kafka_values("TLS") | {"kafka_ca": None})
    assert redis_client(Settings(**secure.redis_values() | {"redis_ca": None})).ping()


def scratch_site(secure, tmp_path, name=""):
    """A deployment that the documented rights cover, as the administrator sees it."""
    group = f"{SCRATCH}{name}{uuid.uuid4().hex[:6]}"
    names = ["flow_topics", "alert_topic", "incident_topic", "dead_letter_topic", "decision_topic"]
    return Deployment(secure, tmp_path, group=group, partitions=1, **{it: f"{group}-{it}" for it in names})


def trickle(site, agent, seconds, meanwhile=lambda: None):
    """Messages all through some sessions' lifetimes. Each must arrive, in order.

    Sessions of a few seconds can end in the middle of a commit, whose messages then come again.
    """
    sent = [b"%d" % number for number in range(seconds * 2)]
    for value in sent:
        site.produce([value], **{"enable.idempotence": False})
        time.sleep(0.5)
        meanwhile()
    agent.drained()
    assert list(dict.fromkeys(agent.handler.values)) == sent


def test_the_native_fetcher_signs_in_again_before_its_session_ends(secure, tmp_path, caplog):
    caplog.set_level("INFO", "flowwarden")
    with scratch_site(secure, tmp_path) as site:
        site.create_topics()
        with RunningAgent(site, **secure.kafka_values("BRIEF")) as agent:
            trickle(site, agent, 5)
    assert "cannot fetch" not in caplog.text and "through librdkafka" not in caplog.text


def test_oauth_tokens_come_from_an_endpoint_and_are_renewed(secure, tmp_path, caplog):
    caplog.set_level("INFO", "flowwarden")
    with token_endpoint("flowwarden", CLIENT_SECRET, 4) as (url, granted), scratch_site(secure, tmp_path) as site:
        values = secure.kafka_values("OAUTH") | {"kafka_token_url": url, "kafka_username": "flowwarden"}
        values |= {"kafka_token_scope": "kafka", "kafka_token_extensions": "logicalCluster=one"}
        site.create_topics()
        with RunningAgent(site, **values, kafka_password=CLIENT_SECRET) as agent:
            trickle(site, agent, 6)
        assert granted[0] == {"grant_type": ["client_credentials"], "scope": ["kafka"]}
        assert "fetches through librdkafka" in caplog.text
        (message,) = failures(broker.check_connection(Settings(**values, kafka_password=WRONG)))
    assert f"no token from {url}" in message
    assert_no_secret(message + caplog.text)


def test_oauth_tokens_come_from_a_command_and_are_renewed(secure, tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "REFRESH_INTERVAL", 0.5)
    monkeypatch.setattr(tokens, "ASSUMED_LIFETIME", 2.5)

    def values(name, content):
        (tmp_path / "new").write_text(content)
        (tmp_path / "new").replace(tmp_path / name)
        return secure.kafka_values("OAUTH") | {"kafka_token_command": f"cat {tmp_path / name}"}

    with scratch_site(secure, tmp_path) as site:
        site.create_topics()
        with RunningAgent(site, **values("good", token("flowwarden", 5))) as agent:
            trickle(site, agent, 6, lambda: values("good", token("flowwarden", 5)))
    (message,) = failures(broker.check_connection(Settings(**values("expired", token("flowwarden", -600)))))
    assert "refuses our token" in message
    with pytest.raises(Unavailable, match="must print one token"):
        clients.producer(Settings(**values("empty", "")))


def test_topics_fit_a_managed_services_policy_and_the_doctor_foretells_it(secure, tmp_path):
    if not secure.has_policy:
        pytest.skip("this Java has no compiler for the broker's policy")
    with scratch_site(secure, tmp_path, "managed-") as site:
        settings, large = site.settings, random.Random(0).randbytes(1 << 16) * 160
        results = list(topics.check_topics(settings))
        assert not failures(results)
        assert any("max.message.bytes is 8388608" in result.message for result in results)
        refused = failures(topics.check_topics(settings.model_copy(update={"partitions": 33})))
        assert refused and all("at most 32 partitions" in message for message in refused)

        create_on(settings, settings.flow_topics[0], [[1]], {"max.message.bytes": str(8 << 20)})
        site.produce([*numbered_messages(50), large], **{"compression.type": "zstd"})
        site.worker(emit="all").ready()
        site.drained()
        assert len(site.alerts()) == 50 and len(site.dead_letters()) > 1  # 10 MB, which gzip cannot shrink
        assert [letter.value for letter in read_letters(settings)] == [large]
        assert not failures(topics.check_topics(settings))  # so compaction was kept


def fetch_nothing(settings):
    host, port = settings.kafka[0].split(":")
    with closing(Connection(settings, host, int(port))) as connection:
        connection.send(FetchRequest(version=FETCH_VERSION, max_wait_ms=0, min_bytes=0, topics=[]))
        room = np.zeros(1000, np.uint8)
        return read_response(room, 0, connection.receive_into(room.data))


KAFKA_MISTAKES = {
    "another authority": ("TLS", lambda s: {"kafka_ca": s.pem["other_ca"]}, "not trusted.*FLOWWARDEN_KAFKA_CA"),
    "no authority": ("PLAIN", lambda s: {"kafka_ca": None}, "not trusted.*FLOWWARDEN_KAFKA_CA"),
    "another name": ("TLS", lambda s: {"kafka": f"localhost:{s.secure_ports['TLS']}"}, "Use a name that the cert"),
    "no certificate": ("MUTUAL", lambda s: {"kafka_cert": None, "kafka_key": None}, "Set FLOWWARDEN_KAFKA_CERT"),
    "wrong password": ("SCRAM-SHA-256", lambda s: {"kafka_password": WRONG}, "invalid credentials.*PASSWORD_FILE"),
    "wrong mechanism": ("CLEAR", lambda s: {"kafka_sasl": "SCRAM-SHA-256"}, "SCRAM-SHA-512. Set FLOWWARDEN_KAFKA_SASL"),
    "no TLS": ("TLS", lambda s: {"kafka_tls": False, "kafka_ca": None}, "whether it needs FLOWWARDEN_KAFKA_TLS"),
    "no SASL": ("TLS", lambda s: {"kafka": s.kafka_values("PLAIN")["kafka"]}, "it needs .*FLOWWARDEN_KAFKA_SASL"),
    "TLS to a plain port": ("TLS", lambda s: {"kafka": s.addresses["kafka"]}, "does not speak TLS"),
}


@pytest.mark.parametrize("mistake", KAFKA_MISTAKES)
def test_no_kafka_client_connects_after_a_mistake_and_the_error_names_it(secure, mistake, caplog):
    way, change, advice = KAFKA_MISTAKES[mistake]
    assert fetch_nothing(Settings(**secure.kafka_values(way))).partitions == []
    settings = Settings(**secure.kafka_values(way) | change(secure))
    with pytest.raises(Unavailable, match=advice) as refusal, clients.admin(settings) as admin:
        admin.list_topics()
    # The diagnosis above refused first; the clients must refuse by themselves too.
    producer = clients.producer(settings, {"enable.idempotence": False})
    with pytest.raises(KafkaException):
        producer.list_topics(timeout=0.5)
    producer.poll(0)
    with pytest.raises((OSError, KafkaError, FetcherUnsupported)) as own:
        fetch_nothing(settings)
    assert_no_secret(f"{refusal.value} {own.value} {caplog.text}")


REDIS_MISTAKES = {
    "another authority": (lambda s: {"redis_ca": s.pem["other_ca"]}, "verify failed.*FLOWWARDEN_REDIS_CA"),
    "another name": (lambda s: {"redis": s.redis_values()["redis"].replace(LOOPBACK, "localhost")}, "mismatch.*a name"),
    "no certificate": (lambda s: {"redis_cert": None, "redis_key": None}, "needs FLOWWARDEN_REDIS_CERT"),
    "wrong password": (lambda s: {"redis_password": WRONG}, "FLOWWARDEN_REDIS_PASSWORD_FILE"),
    "other keys": (lambda s: {"decision_topic": "other"}, r"Allow the keys and channels other:\*"),
}


@pytest.mark.parametrize("mistake", REDIS_MISTAKES)
def test_redis_is_not_used_after_a_mistake_and_the_doctor_names_it(secure, mistake):
    change, advice = REDIS_MISTAKES[mistake]
    (message,) = failures(cache.check_redis(Settings(**secure.redis_values() | change(secure))))
    assert re.search(advice, message), message
    assert_no_secret(message)


def test_the_documented_rights_reach_nothing_else(secure):
    settings = Settings(**secure.kafka_values("PLAIN") | secure.redis_values())
    with pytest.raises(Unavailable, match="TOPIC_AUTHORIZATION_FAILED"):
        ensure_topics(settings, [Topic("payroll")])
    ensure_topics(Settings(**secure.addresses), [Topic(settings.dead_letter_topic)])
    with pytest.raises(clients.AccessDenied, match="GROUP_AUTHORIZATION_FAILED"):
        group_positions(settings, "payroll", [settings.dead_letter_topic])
    with pytest.raises(redis.exceptions.NoPermissionError):
        redis_client(settings).get("payroll")
    with pytest.raises(redis.exceptions.NoPermissionError):
        redis_client(settings).flushall()


def test_asking_about_a_topic_does_not_have_the_broker_create_it(secure):
    settings = Settings(**secure.addresses)
    clients.producer(settings).list_topics(SCRATCH + "asked", timeout=30)
    clients.producer(settings, {"allow.auto.create.topics": True}).list_topics(SCRATCH + "control", timeout=30)
    with administrator(settings) as admin:
        wait_until(lambda: SCRATCH + "control" in admin.list_topics())
        assert SCRATCH + "asked" not in admin.list_topics()


def test_waiting_for_a_broker_leaks_no_socket(secure):
    settings, before = Settings(kafka=f"{LOOPBACK}:{secure.secure_ports['CLOSED']}"), psutil.Process().num_fds()
    for _ in range(3):
        with pytest.raises(Unavailable, match="cannot connect"):
            ensure_topics(settings, [])
    assert psutil.Process().num_fds() <= before


def test_the_doctor_names_each_right_that_is_missing(secure):
    with administrator(Settings(**secure.addresses)) as admin:
        admin.create_acls(
            [
                allow("onlooker", "Group", "flowwarden", "literal", "Describe"),
                allow("onlooker", "Topic", "new", "literal", "Read"),
            ]
        )
    stranger, onlooker = (
        Settings(**secure.kafka_values("PLAIN") | {"kafka_username": name, "flow_topics": "new"})
        for name in ("stranger", "onlooker")
    )
    found = "\n".join(failures(topics.check_topics(stranger)))
    for advice in ("on new. Allow Read on", "on alerts. Allow Write on", "on incidents. Allow Read and Write"):
        assert advice in found
    wait_until(lambda: "new does not exist, and we may not create it" in str(failures(topics.check_topics(onlooker))))
    for settings in (stranger, onlooker):
        transactions, group = failures(broker.check_group(settings))
        assert "Allow Write on the transactional ids that start with flowwarden-" in transactions
        groups = "flowwarden or flowwarden-hosts or flowwarden-findings or flowwarden-candidates"
        assert f"may not join {groups}. Allow Read" in group


@pytest.mark.parametrize("delay", [0, 0.3])
def test_the_doctor_finds_a_broker_that_advertises_a_dead_address(secure, delay):
    with slow_link(secure.secure_ports["ASTRAY"], delay) as address:
        (message,) = failures(broker.check_connection(Settings(kafka=address)))
    assert f"a broker calls itself {LOOPBACK}:{secure.secure_ports['CLOSED']}," in message
    assert "advertised.listeners" in message


def test_the_doctor_passes_a_slow_broker_and_names_its_advertised_address(secure):
    with slow_link(secure.ports["kafka"], 0.3) as address:
        (result,) = broker.check_connection(Settings(kafka=address))
    assert (result.level, result.message) == ("ok", f"connected to {secure.addresses['kafka']} (no TLS)")


def test_a_worker_the_console_and_the_commands_run_with_the_documented_rights(secure, tmp_path):
    for name, secret in {"kafka": PASSWORD, "redis": REDIS_PASSWORD}.items():
        (tmp_path / name).write_text(f"{secret}\n")
    from_files = {f"{name}_password_file": tmp_path / name for name in ("kafka", "redis")}
    # The administrator's view, with the default names that the rights are written for.
    names = ["group", "flow_topics", "alert_topic", "incident_topic", "dead_letter_topic", "decision_topic"]
    with Deployment(secure, tmp_path, **{name: getattr(Settings(), name) for name in names}) as site:

        def signed_in(way, **changes):
            values = site.values | secure.kafka_values(way) | secure.redis_values() | from_files | changes
            return {name: value for name, value in values.items() if not name.endswith("password")}

        as_worker, as_operator = signed_in("SCRAM-SHA-512"), signed_in("PLAIN", kafka_username="operator")
        said = []
        redis_admin = redis_client(site.settings)
        redis_admin.acl_log_reset()
        earlier = len(secure.kafka.log.read_text())

        def run(*arguments, values=as_operator):
            result = CliRunner().invoke(main, list(map(str, arguments)), env=environment(values))
            assert result.exit_code == 0, (result.output, result.exception)
            said.append(result.output)
            return result.stdout

        assert "a worker will create flows" in run("doctor", values=as_worker)
        worker = site.worker(**as_worker).ready()
        toy_model().save(tmp_path / "model")
        version = run("model", "publish", tmp_path / "model", "--activate").strip()
        worker.serving(version)
        run("suppress", "add", "--port", 1, "--note", "a test")
        (tmp_path / "flows.jsonl").write_bytes(b"\n".join(numbered_messages(6000)))
        run("replay", tmp_path / "flows.jsonl")
        site.produce([b"not a flow"])
        site.drained()
        worker.wait_until(lambda: site.documents("incidents"))

        alerts = [json.loads(line) for line in run("alerts", "--no-follow").splitlines()]
        assert alerts and {alert["rule"]["version"] for alert in alerts} == {version}
        assert run("alerts", "--incidents", "--no-follow")
        assert run("history", alerts[0]["source"]["ip"], "--flagged")
        assert "not a flow" in run("dead-letters", "list")
        run("dead-letters", "replay")
        run("feedback", "wrong", alerts[0]["event"]["id"])
        assert [it["version"] for it in json.loads(run("status", "--json"))["workers"]] == [version]
        report = run("doctor", values=as_worker)
        assert f"version {version} is active" in report
        with administrator(site.settings) as admin:
            made = {topic for topic in admin.list_topics() if not topic.startswith(("__", SCRATCH))}
        assert set(re.search("topics +found (.*)", report)[1].split(", ")) == made
        said += console_pages(as_operator, tmp_path)
        assert version in said[-1]

        assert listening(worker.process) == {LOOPBACK}
        said.append(worker.get("/metrics")[1])
        assert worker.stop() == 0
        assert not re.search(r"(?i)authoriz|permission|\"level\": \"(error|critical)\"", worker.log), worker.log
        # The product rides out some refusals in silence, so ask the servers. INFO and the cluster are optional.
        assert {entry["object"] for entry in redis_admin.acl_log()} <= {"info"}
        denied = re.findall(r"is Denied .* on resource = (\S+)", secure.kafka.log.read_text()[earlier:])
        assert set(denied) <= {"Cluster:LITERAL:kafka-cluster"}
        assert_no_secret("\n".join([*said, worker.log]))


def console_pages(values, tmp_path):
    """Its log, and what its overview answers."""
    address, log = f"{LOOPBACK}:{free_port()}", tmp_path / "console.log"
    with log.open("wb") as output:
        console = subprocess.Popen([*FLOWWARDEN, "ui"], env=environment(values | {"console": address}), stderr=output)
    try:
        wait_until(lambda: console.poll() is not None or "the console is at" in log.read_text())
        assert console.poll() is None, log.read_text()
        token = log.read_text().partition("?token=")[2].split()[0]
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        request = urllib.request.Request(f"http://{address}/api/overview", b"{}", headers)
        with urllib.request.urlopen(request, timeout=30) as response:
            return [log.read_text(), response.read().decode()]
    finally:
        console.kill()
        console.wait()


def listening(process):
    return {
        link.laddr.ip for link in psutil.Process(process.pid).net_connections() if link.status == psutil.CONN_LISTEN
    }


def test_a_worker_with_a_wrong_password_says_so_and_is_not_ready(secure, tmp_path):
    with Deployment(secure, tmp_path) as site:
        worker = site.worker(**secure.kafka_values("PLAIN") | {"kafka_password": WRONG})
        worker.wait_until(lambda: "Invalid username or password" in worker.log)
        assert worker.get("/readyz")[0] == 503
        assert_no_secret(worker.log)


def server_commands(command=main, words=()):
    """Each command that can reach a server and ends by itself, with a value for all that it requires."""
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from server_commands(command.get_command(None, name), (*words, name))
    elif "kafka" in [parameter.name for parameter in command.params] and words[0] not in ("worker", "ui", "notify"):
        values = {"files": "flows.jsonl", "path": "model", "address": "10.0.0.1"}
        options = {"alerts": ["--no-follow"], "suppress add": ["--port", "1"], "incidents": ["--suppressions"]}
        line = [*words, *options.get(" ".join(words), [])]
        for needed in filter(lambda parameter: parameter.required, command.params):
            line += [*needed.opts[: isinstance(needed, click.Option)], values.get(needed.name, "0123456789ab")]
        yield line


REFUSALS = {
    "Kafka password": ("CLEAR", {"kafka_password": WRONG}, "PASSWORD_FILE"),
    "Kafka rights": ("PLAIN", {"kafka_username": "stranger"}, "denies us|lack rights|may not read it"),
    "Redis password": ("CLEAR", {"redis_password": WRONG}, None),  # most commands do without Redis
}


@pytest.mark.parametrize("refused", REFUSALS)
def test_every_command_explains_a_refusal_and_quotes_no_secret(secure, refused, tmp_path, monkeypatch, caplog):
    way, change, advice = REFUSALS[refused]
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO")
    toy_model().save(tmp_path / "model")
    (tmp_path / "flows.jsonl").write_bytes(b"\n".join(numbered_messages(5)))
    names = ["flow_topics", "alert_topic", "incident_topic", "dead_letter_topic", "decision_topic"]
    values = secure.kafka_values(way) | secure.redis_values() | {name: SCRATCH + name for name in names}
    values |= {"redis_key": secure.pem["encrypted_key"], "redis_key_password": KEY_PASSWORD, "state_dir": tmp_path}
    lines = [line for line in server_commands() if line[0] != "learn"]  # it reaches Kafka as `feedback export` does
    assert len(lines) > 20
    for line in lines:
        result = CliRunner().invoke(main, line, env=environment(values | change), catch_exceptions=False)
        assert not advice or (result.exit_code == 1 and re.search(advice, result.output)), (line, result.output)
        assert_no_secret(result.output)
    assert_no_secret(caplog.text)
