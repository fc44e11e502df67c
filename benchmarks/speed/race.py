"""Runs one contender over a filled topic, and measures it from outside: the same way for ours and for a peer."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil
from confluent_kafka import TopicPartition

from flowwarden.kafka import clients
from flowwarden.kafka.topics import Topic, ensure_topics
from flowwarden.worker.process import THREAD_LIMITS
from testkit.harness import WorkerProcess

ROOT = Path(__file__).parents[2]
PEERS = ROOT / "benchmarks/speed/peers"
RESULTS = ROOT / "results"
WARM_UP = 0.05  # share of the alerts before the clock starts, which leaves out imports and joining the group
SETTLE = 3  # seconds, on the clock, in which our worker notices the lull and reviews all that it remembers
TIMEOUT = 900
ONE_THREAD = dict.fromkeys(THREAD_LIMITS, "1")


@dataclass(frozen=True)
class Result:
    per_cpu_second: float
    per_second: float
    peak_megabytes: float


@dataclass(frozen=True)
class Contender:
    start: Callable  # given the workload, a group and an alert topic, returns a WorkerProcess
    settle: float = 0
    part: float = 1  # of the topic: a slow contender is stopped early


def cpu_seconds(process):
    tree = [process, *process.children(recursive=True)]
    return sum(times.user + times.system for times in map(psutil.Process.cpu_times, tree))


def peak_megabytes(process):
    """The largest that each process of the tree has been, added up."""
    statuses = (Path(f"/proc/{member.pid}/status").read_text() for member in [process, *process.children(True)])
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024


def peer_python(package):
    """An environment of the peer's own, with the same numpy, numba and polars as ours."""
    folder = RESULTS / "peers" / package.partition("=")[0].partition("[")[0]
    if not (done := folder / package).exists():
        uv = [Path(sys.executable).with_name("uv"), "--quiet"]
        same = [
            f"{name}=={__import__(name).__version__}" for name in ("numpy", "polars", "numba", "msgspec", "safetensors")
        ]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder, package, *same], check=True)
        done.touch()
    return folder / "bin/python"


def ours(**settings):
    def start(workload, group, alerts):
        names = {"group": group, "alert_topic": alerts, "incident_topic": f"{group}-incidents"}
        return workload.deployment.worker(**names, **settings)

    return Contender(start, SETTLE)


def peer(script, package=None, part=1, **options):
    def start(workload, group, alerts):
        deployment = workload.deployment
        job = {"kafka": deployment.values["kafka"], "flows": deployment.settings.flow_topics[0], "group": group}
        job |= {"alerts": alerts, "model": str(workload.model_path), "format": workload.format, **options}
        variables = {
            "JOB": json.dumps(job),
            "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "model", ROOT / "streams"))),
        }
        variables |= ONE_THREAD
        python = peer_python(package) if package else sys.executable
        command = ["env", "-C", deployment.folder, *map("=".join, variables.items()), python, PEERS / script]
        deployment.workers.append(WorkerProcess(command, {}, deployment.folder / f"{group}.log"))
        return deployment.workers[-1]

    return Contender(start, part=part)


def race(workload, contender):
    """Raises unless the contender alerts on just the flows that deserve it."""
    deployment, due = workload.deployment, len(workload.places)
    group = f"{deployment.values['group']}-{uuid.uuid4().hex[:6]}"
    alerts = f"{group}-alerts"
    ensure_topics(deployment.settings, [Topic(alerts, 1)])
    watcher = clients.consumer(deployment.settings, {})
    running = contender.start(workload, group, alerts)
    process = psutil.Process(running.process.pid)

    def when_alerts_reach(share):
        deadline = time.monotonic() + TIMEOUT
        while (written := watcher.get_watermark_offsets(TopicPartition(alerts, 0), 30)[1]) < due * share:
            assert running.process.poll() is None and time.monotonic() < deadline, (written, due, running.log)
            time.sleep(0.01)
        return written, time.monotonic(), cpu_seconds(process)

    try:
        first, began, cpu_before = when_alerts_reach(contender.part * WARM_UP)
        last, ended, _ = when_alerts_reach(contender.part)
        time.sleep(contender.settle)
        cpu, peak = cpu_seconds(process) - cpu_before, peak_megabytes(process)
    finally:
        running.kill()
        watcher.close()
    _check(workload, deployment.messages(alerts))
    flows = workload.flows * (last - first) / due
    return Result(flows / cpu, flows / (ended - began), peak)


def _check(workload, alerts):
    origins = (json.loads(message.value())["flowwarden"]["origin"] for message in alerts)
    places = sorted((origin["partition"], origin["offset"]) for origin in origins)
    reached = dict(places)
    expected = sorted(place for place in workload.places if place[1] <= reached.get(place[0], -1))
    assert places == expected, f"the alerts differ at {sorted(set(places) ^ set(expected))[:5]}"
