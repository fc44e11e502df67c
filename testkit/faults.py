"""The fault campaign: flows through seeded faults on real brokers, then a check that nothing was lost."""

import contextlib
import functools
import gzip
import json
import random
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import msgspec

from flowwarden.control.cache import redis_client
from flowwarden.kafka.groups import group_positions
from testkit.brokers import QUICK_FAILOVER, create_on, cut_log, delete_topic, two_brokers
from testkit.harness import Deployment, throwaway_stack, wait_until
from testkit.odd_records import changed
from testkit.office import numbered_messages, toy_model

SESSION = 4
MAX_WORKERS = 3
CLEAN_SHARE = 0.2  # of the faults: first only those after which nothing may repeat
RELEASE = "ec5b326"  # 0.1.0, which a rolling upgrade starts from
FLOW_REPLICAS = [[1, 2], [2, 1], [1], [2]]  # so the last partition depends on the second broker
PATIENT = {"retries": 1_000_000, "message.timeout.ms": 300_000}  # an exporter that outwaits every fault
FIRST_ODD_ID = 10**9
COMMIT_EARLY = """
import flowwarden.kafka.writer as writer
writer.OPTIONS |= {"linger.ms": 30_000, "batch.size": 1 << 30, "batch.num.messages": 1_000_000}
writer.TopicWriter.flush = lambda self: None
"""


class Origin(msgspec.Struct):
    id: str


class OwnFields(msgspec.Struct):
    origin: Origin


class EventFields(msgspec.Struct):
    id: str


class Verdict(msgspec.Struct):
    event: EventFields
    flowwarden: OwnFields


class FaultCampaign:
    def __init__(self, deployment, seed, prelude=None, second=None):
        self.deployment = deployment
        self.second = second
        self.stack = deployment.stack
        self.random = random.Random(seed)
        self.prelude = prelude
        self.running = []
        self.bad = []
        self.odd = []
        self.problems = []
        self.model = toy_model()
        self.versions = 0
        self.latest = None  # the last message of the share that is being sent
        self.swap_model()

    def join(self):
        if len(self.running) == MAX_WORKERS:
            self.sigterm()
        self.running.append(self.deployment.worker(prelude=self.prelude).ready())

    def sigterm(self, worker=None):
        worker = worker or self._take()
        if (status := worker.stop()) != 0:
            self.problems.append(f"a worker that was asked to stop exited with {status}:\n{worker.log}")

    def sigkill(self):
        self._take().stop(signal.SIGKILL)

    def sigstop(self):
        worker = self.random.choice(self.running)
        worker.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION + 2)
        worker.process.send_signal(signal.SIGCONT)

    def restart_broker(self):
        self.stack.kafka.stop(self.random.choice([signal.SIGTERM, signal.SIGKILL]))
        self.stack.start_kafka(QUICK_FAILOVER)

    def restart_redis(self):
        self.stack.redis.stop(signal.SIGKILL)
        self.stack.start_redis()

    def flush_redis(self):
        redis_client(self.deployment.settings).flushall()

    def swap_model(self):
        version = self.deployment.activate(self._new_version())
        for worker in self.running:
            worker.serving(version)

    def corrupt_model(self):
        self.deployment.activate_corrupt(self._new_version())

    def bad_messages(self):
        bad = [
            b"{%d" % self.random.getrandbits(64),
            b"\xff" + self.random.randbytes(200),
            b'{"src_ip": %d}' % len(self.bad),
        ]
        self.deployment.produce(bad, run=1, **PATIENT)
        self.bad += bad

    def odd_records(self):
        oddities = [
            {"exporter": "é" * 400_000},
            {"exporter": "\x01" * 170_000, "label": "x" * 10_000},
            {"src_packets": 2**40, "src_bytes": 2**50, "duration": 1e6},
            {"dst_ip": None, "protocol": 255},
        ]
        flow = changed(self.latest, src_ip=f"192.0.2.{len(self.odd) % 250 + 1}")
        odd = [changed(flow, id=str(FIRST_ODD_ID + n), **it) for n, it in enumerate(oddities, len(self.odd))]
        self.deployment.produce(map(gzip.compress, odd), run=1, **PATIENT)
        self.odd += odd

    def full_disk(self):
        folder = self.deployment.settings.state_dir / self.deployment.settings.decision_topic
        self.deployment.activate_on_full_disk(self._new_version(), self.running, folder)

    def one_broker_down(self):
        self.second.stop(self.random.choice([signal.SIGTERM, signal.SIGKILL]))
        self._await_lost_partition()
        self.second.start()

    def partition_away(self):
        """The second broker takes connections, and answers nothing."""
        self.second.process().suspend()
        try:
            self._await_lost_partition()
        finally:
            self.second.process().resume()

    def remade_topic(self, messages):
        [topic] = self.deployment.settings.flow_topics
        with self._workers_suspended():
            delete_topic(self.deployment.settings, topic)
            create_on(self.deployment.settings, topic, FLOW_REPLICAS)
            self._feed(messages)

    def truncated_log(self, messages):
        """The second broker loses messages that were scored, and gives their offsets to new ones.

        More are written than can be lost. Were the log to end at the old committed offset, it would show no lag
        before the workers have read it again.
        """
        settings, third = self.deployment.settings, len(messages) // 3
        self._feed(messages[:third], run=10)
        self.deployment.drained(timeout=300)
        last = group_positions(settings, settings.group, settings.flow_topics)[-1]
        with self._workers_suspended():
            self.second.stop()
            cut_log(self.second, last.topic, last.partition, last.end - self.random.randint(1, max(1, third // 8)))
            self.second.start()
            self._feed(messages[third:], run=10)

    CLEAN = (join, sigterm, swap_model, bad_messages, odd_records, full_disk)
    # These destroy messages, so they come once all are committed, and send their share themselves.
    DESTRUCTIVE = (remade_topic, truncated_log)
    ROUGH = (sigkill, sigstop, corrupt_model, flush_redis, restart_redis, restart_broker, one_broker_down)
    ROUGH += (partition_away, *DESTRUCTIVE)

    def inject(self, faults, count, messages):
        """Run `count` faults, each amid its share of the messages. Every kind comes once before any twice."""
        order = []
        while len(order) < count:
            order += self.random.sample(faults, len(faults))
        for number, fault in enumerate(order[:count]):
            while len(self.running) < 2:
                self.join()
            print(f"  {fault.__name__}", file=sys.stderr)
            part = messages[number * len(messages) // count : (number + 1) * len(messages) // count]
            if fault in self.DESTRUCTIVE:
                self.deployment.drained(timeout=300)
                fault(self, part)
            else:
                self.amid(part, functools.partial(fault, self))
            for worker in [worker for worker in self.running if worker.process.poll() is not None]:
                self.problems.append(f"a worker exited by itself:\n{worker.log[-3000:]}")
                self.running.remove(worker)
        self.deployment.drained(timeout=300)

    def amid(self, messages, action):
        self.latest = messages[-1]
        with ThreadPoolExecutor(1) as thread:
            feeding = thread.submit(self._feed, _paced(messages, 3.0))
            time.sleep(self.random.uniform(1.2, 2.2))
            action()
            feeding.result()

    def verdicts(self):
        """For each flow, the `event.id` of every verdict that it got."""
        ids, decode = defaultdict(list), msgspec.json.Decoder(Verdict).decode
        for message in self.deployment.messages(self.deployment.settings.alert_topic):
            verdict = decode(message.value())
            ids[int(verdict.flowwarden.origin.id)].append(verdict.event.id)
        return ids

    def check_incidents(self, messages):
        folder = self.deployment.folder
        (folder / "flows.jsonl").write_bytes(b"\n".join([*messages, *self.odd]))
        self.model.save(folder / "model")
        printed = self.deployment.run("incidents", folder / "flows.jsonl", "--model", folder / "model").stdout
        expected = _behaviours(map(json.loads, printed.splitlines()))

        def streamed():
            return _behaviours(self.deployment.documents(self.deployment.settings.incident_topic))

        try:
            wait_until(lambda: streamed() == expected, 60, 1)
        except TimeoutError:
            self.problems.append(f"incidents differ from the file's: {sorted(streamed() ^ expected)[:10]}")
        return len(expected)

    def _feed(self, messages, run=100):
        self.deployment.produce(messages, run, **PATIENT)

    def _await_lost_partition(self):
        lost = f"{self.deployment.settings.flow_topics[0]}[{len(FLOW_REPLICAS) - 1}]"
        try:
            wait_until(lambda: any(lost in worker.get("/readyz")[1] for worker in self.running), 60)
        except TimeoutError:
            self.problems.append(f"no worker said that it had lost {lost}")

    @contextlib.contextmanager
    def _workers_suspended(self):
        for worker in self.running:
            worker.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for worker in self.running:
                worker.process.send_signal(signal.SIGCONT)

    def _take(self):
        return self.running.pop(self.random.randrange(len(self.running)))

    def _new_version(self):
        # The weights stay, so that the incidents have one right answer.
        self.versions += 1
        return replace(self.model, provenance={"number": self.versions})


KINDS = ["rolling_upgrade", *(fault.__name__ for fault in (*FaultCampaign.CLEAN, *FaultCampaign.ROUGH))]


def _paced(messages, seconds):
    began = time.monotonic()
    for number, message in enumerate(messages):
        if number % 50 == 0:
            time.sleep(max(0, began + seconds * number / len(messages) - time.monotonic()))
        yield message


def _behaviours(documents):
    final = {document["event"]["id"]: document for document in documents}.values()
    return {
        (
            it["event"]["id"],
            it["event"]["start"],
            it["event"]["end"],
            ours["behaviour"],
            ours["flows"],
            ours["peer_count"],
        )
        for it in final
        if (ours := it["flowwarden"])["behaviour"] != "model_verdicts" and "withdrawn" not in ours
    }


def run(folder, flows, faults, seed=0, kinds=None):
    """Returns the problems found, and figures of the run. `kinds` names the only faults to use."""
    messages = numbered_messages(flows)
    clean, rough = (
        [fault for fault in group if kinds is None or fault.__name__ in kinds]
        for group in (FaultCampaign.CLEAN, FaultCampaign.ROUGH)
    )
    clean_faults = (
        min(max(len(clean), round(faults * CLEAN_SHARE)), faults) if clean and rough else faults * bool(clean)
    )
    clean_flows = flows * clean_faults // faults
    with two_brokers(folder) as (stack, second):
        problems = rolling_upgrade(stack, folder, seed) if kinds is None or "rolling_upgrade" in kinds else []
        second.start()
        with _deployment(stack, folder) as deployment:
            create_on(deployment.settings, deployment.settings.flow_topics[0], FLOW_REPLICAS)
            campaign = FaultCampaign(deployment, seed, second=second)
            campaign.inject(clean, clean_faults, messages[:clean_flows])
            _check_no_repeats(campaign)
            # A short run has no time to repeat the clean kinds.
            mixed = [*rough, *clean] if faults - clean_faults >= len(rough) + len(clean) else rough
            campaign.inject(mixed, faults - clean_faults, messages[clean_flows:])
            figures = _check_delivery(campaign, flows) | {"incidents": campaign.check_incidents(messages)}
    return problems + campaign.problems, figures


def rolling_upgrade(stack, folder, seed, flows=9000):
    """Replace two workers of the release, one at a time and under load. Returns the problems found.

    It has a deployment of its own, since the incidents of two versions have no one right answer.
    """
    (release := folder / "upgrade/release").mkdir(parents=True)
    command = ["git", "-C", Path(__file__).parents[1], "archive", RELEASE, "streams", "model"]
    archive = subprocess.run(command, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
    print("  rolling_upgrade", file=sys.stderr)
    messages, third = numbered_messages(flows), flows // 3
    with _deployment(stack, release.parent) as deployment:
        campaign = FaultCampaign(deployment, seed)
        campaign.running = [deployment.worker(source=release) for _ in range(2)]
        for worker in campaign.running:
            worker.ready()
            assert "partition_stalled" not in worker.get("/metrics")[1], "this is not the release"

        def replace_oldest():
            campaign.join()
            campaign.sigterm(campaign.running.pop(0))

        for number, action in enumerate([replace_oldest, campaign.swap_model, replace_oldest]):
            campaign.amid(messages[number * third : (number + 1) * third], action)
        deployment.drained()
        _check_no_repeats(campaign)
        _check_delivery(campaign, 3 * third)
    return [f"in the rolling upgrade, {problem}" for problem in campaign.problems]


def run_committing_early(folder, flows=6000):
    """The same check, on workers that commit without waiting for the broker: it must find the loss."""
    with throwaway_stack(folder / "stack") as stack, _deployment(stack, folder) as deployment:
        campaign = FaultCampaign(deployment, 0, COMMIT_EARLY)
        campaign.inject([FaultCampaign.sigkill], 1, numbered_messages(flows))
        for worker in campaign.running:
            worker.kill()
        figures = _check_delivery(campaign, flows)
    return campaign.problems, figures


def _check_no_repeats(campaign):
    if repeats := sum(len(ids) - 1 for ids in campaign.verdicts().values()):
        campaign.problems.append(f"clean stops and rebalances repeated {repeats} verdicts")


def _check_delivery(campaign, flows):
    verdicts = campaign.verdicts()
    letters = Counter(letter.value() for letter in campaign.deployment.dead_letters())
    counts = {
        "flows have no verdict": flows + len(campaign.odd) - len(verdicts),
        "flows have verdicts under different ids": sum(len(set(ids)) > 1 for ids in verdicts.values()),
        "flows share an id with another": len(verdicts) - len({ids[0] for ids in verdicts.values()}),
        "bad messages have no dead letter": len(set(campaign.bad) - letters.keys()),
        "good messages were dead-lettered": len(letters.keys() - set(campaign.bad)),
    }
    campaign.problems += [f"{count} {what}" for what, count in counts.items() if count]
    repeats = sum(len(ids) - 1 for ids in verdicts.values())
    return {"flows with a verdict": len(verdicts), "repeated verdicts": repeats, "dead letters": len(letters)}


def _deployment(stack, folder):
    return Deployment(stack, folder, emit="all", session_timeout=SESSION)
