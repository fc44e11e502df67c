"""What an operator feels: latency, idle cost, start-up, model swaps, scaling and a long backlog.

python -m benchmarks.speed.operation [commands] [latency] [swap] [scaling] [backlog] [--flows 1000000]
"""

import contextlib
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka import OFFSET_END, TopicPartition
from kafka.protocol.producer import ProduceRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

from benchmarks.parts import parse
from benchmarks.speed.race import cpu_seconds, peak_megabytes
from benchmarks.speed.workloads import messages_and_flows, own_stack
from flowwarden.control.registry import Registry
from flowwarden.kafka import clients
from flowwarden.kafka.fetching.connection import Connection
from flowwarden.kafka.groups import group_members
from flowwarden.scoring.models import open_model
from testkit import records
from testkit.harness import FLOWWARDEN, Deployment, wait_until
from testkit.office import flagging

SECONDS, WARM_UP = 30, 5  # of each steady load, and how many of them are left out
RATES = 5000, 200_000  # a broker that shares two cores takes in little more than 300,000 flows a second
LINGER, MAX_RUN = 0.005, 1000  # a record batch closes after so many seconds or records, and so fits the broker's limit
# Notes the time that each batch takes, and its model.
TIMING = """
import time, flowwarden.worker.scoring as scoring
handle, notes = scoring.ScoringHandler.handle, open({path!r}, "w", buffering=1)
def timed(self, batch):
    version, began = self._serving().model.version, time.time()
    taken = handle(self, batch)
    print(version, began, time.time(), file=notes)
    return taken
scoring.ScoringHandler.handle = timed
"""


def commands(*_):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "flows.json").write_bytes(records.file_bytes("zeek", records.flows_for("zeek", 1000)))
        for title, arguments in (("--help", ["--help"]), ("score on 1,000 flows", ["score", file])):
            times = []
            for _ in range(7):
                began = time.monotonic()
                subprocess.run([*FLOWWARDEN, *arguments], capture_output=True, check=True)
                times.append(time.monotonic() - began)
            print(f"{title}: {statistics.median(times):.2f} s")


@contextlib.contextmanager
def _serving(stack, count):
    """A deployment with a model active that flags 1% of the messages."""
    messages, flows = messages_and_flows("goflow2", count)
    model = flagging(open_model(None, "cpu"), flows, 0.01)
    with tempfile.TemporaryDirectory() as folder, Deployment(stack, folder) as deployment:
        deployment.activate(model)
        deployment.create_topics()
        yield deployment, model, messages


def _pace(rate):
    """The records in a batch, and the seconds from one batch to the next."""
    run = min(round(rate * LINGER), MAX_RUN)
    return run, run / rate


def _record_batches(messages, run):
    """Made beforehand and sent over and over, so that producing takes little from the cores that we share."""
    batches = []
    for first in range(0, 50_000, run):
        builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 30)
        for delta, message in enumerate(messages[first : first + run]):
            builder.append(delta, None, None, message, [])
        batches.append(bytes(builder.build()))
    return batches


def _feed(settings, batches, interval, seconds, began):
    """Each tick's records go to the next partition. A record is due at a known time, so it needs no stamp."""
    host, port = settings.kafka[0].split(":")
    connection = Connection(settings, host, int(port))
    for tick in range(round(seconds / interval)):
        data = [(settings.flow_topics[0], [(tick % settings.partitions, batches[tick % len(batches)])])]
        time.sleep(max(0, began + tick * interval - time.time()))
        connection.send(ProduceRequest(version=7, acks=0, timeout_ms=1000, topic_data=data))
    assert time.time() < began + seconds + 0.1, "the broker could not take the flows in as fast as they were due"
    time.sleep(1)


@contextlib.contextmanager
def _load(deployment, messages, rate, seconds=SECONDS):
    """Yields when the load begins."""
    run, interval = _pace(rate)
    batches, began = _record_batches(messages, run), time.time() + 1
    arguments = (deployment.settings, batches, interval, seconds, began)
    feeder = multiprocessing.get_context("fork").Process(target=_feed, args=arguments)
    feeder.start()
    try:
        yield began
    finally:
        feeder.join()
    assert feeder.exitcode == 0, "the load was not produced in full"


def _latencies(stack, count, rate, emit="attacks"):
    """Seconds from when a flow was due to be produced until a subscriber has its alert."""
    with _serving(stack, count) as (deployment, _, messages):
        settings, worker = deployment.settings, deployment.worker(emit=emit).ready()
        subscriber = clients.consumer(settings, {"fetch.wait.max.ms": 100})
        subscriber.assign([TopicPartition(settings.alert_topic, n, OFFSET_END) for n in range(settings.partitions)])
        process, arrivals = psutil.Process(worker.process.pid), []

        def listen(until):
            while time.time() < until:
                if alert := subscriber.poll(0.01):
                    arrivals.append((time.time(), alert.value()))
            return cpu_seconds(process)

        with _load(deployment, messages, rate) as began:
            before, after, _ = (listen(began + seconds) for seconds in (WARM_UP, SECONDS, SECONDS + 1))
        subscriber.close()
    load = f"{(after - before) / (SECONDS - WARM_UP):.1%} of a core"
    if emit == "notable":  # whose alerts wait on purpose
        return print(f"at {rate:,} flows/s with notable alerts: {load}")
    (run, interval), latencies = _pace(rate), []
    for arrived, alert in arrivals:
        origin = json.loads(alert)["flowwarden"]["origin"]
        due = (origin["offset"] // run * settings.partitions + origin["partition"]) * interval
        if due > WARM_UP:
            latencies.append(arrived - began - due)
    middle, high = np.quantile(latencies, [0.5, 0.99]) * 1000
    print(f"latency at {rate:,} flows/s: p50 {middle:.0f} ms, p99 {high:.0f} ms; {load}")
    return None


def latency(stack, count):
    for rate in RATES:
        _latencies(stack, count, rate)
    _latencies(stack, count, 5000, "notable")
    with _serving(stack, count) as (deployment, *_):
        process = psutil.Process(deployment.worker().ready().process.pid)
        time.sleep(3)
        before = cpu_seconds(process)
        time.sleep(20)
        print(f"idle: {(cpu_seconds(process) - before) / 20:.1%} of a core, {peak_megabytes(process):.0f} MB")


def swap(stack, count, rate=20_000):
    with _serving(stack, count) as (deployment, model, messages):
        notes = deployment.folder / "batches"
        deployment.worker(prelude=TIMING.format(path=str(notes))).ready()
        recorded = {}
        with Registry(deployment.settings) as registry:
            published = [registry.publish(replace(model, provenance={"number": number})) for number in range(9)]
            with _load(deployment, messages, rate, seconds=20):
                time.sleep(3)
                for version in published:
                    registry.activate(version)
                    recorded[version] = registry.history().events[-1].at.timestamp()
                    time.sleep(1.1)
        versions, starts, ends = zip(*map(str.split, notes.read_text().splitlines()), strict=True)
    starts, ends = np.array(starts, float), np.array(ends, float)
    firsts = [versions.index(version) for version in recorded]
    delays = starts[firsts] - list(recorded.values())
    # The version is loaded during the batches just before the first with it.
    took = ends - starts
    slowest = np.array([took[last - 2 : last + 1].max() for last in range(2, len(took))])
    pauses = slowest[np.array(firsts) - 2] - np.median(slowest)
    print(
        f"model swap at {rate:,} flows/s: serving after {delays.max() * 1000:.0f} ms at most; the slowest batch takes "
        f"{np.median(pauses) * 1000:.1f} ms more (median of {len(firsts)}), {pauses.max() * 1000:.1f} at most"
    )


def _drain(stack, count, workers=1, repeats=1, compression="none"):
    """Flows are written while the workers are stopped, so that all have joined and none has read ahead."""
    with _serving(stack, count) as (deployment, _, messages):
        deployment.values["session_timeout"] = 280
        running = [deployment.worker() for _ in range(workers)]
        settings = deployment.settings
        even = [settings.partitions // workers] * workers
        wait_until(lambda: list(map(len, group_members(settings, settings.group).values())) == even)
        time.sleep(2)
        processes = [psutil.Process(worker.process.pid) for worker in running]
        for process in processes:
            process.suspend()
        for _ in range(repeats):
            deployment.produce(messages, 1000, **{"compression.type": compression})
        before = sum(map(cpu_seconds, processes))
        for process in processes:
            process.resume()
        deployment.drained(timeout=600)
        cpu, peak = sum(map(cpu_seconds, processes)) - before, max(map(peak_megabytes, processes))
        origins = (alert["flowwarden"]["origin"] for alert in deployment.alerts())
        return cpu / count / repeats, peak, sorted((origin["partition"], origin["offset"]) for origin in origins)


def scaling(stack, count):
    runs = {workers: _drain(stack, count, workers, repeats=3) for workers in (1, 2, 4)}
    for workers, (cpu, _, alerts) in runs.items():
        assert alerts == runs[1][2], f"{workers} workers gave other alerts than one"
        print(f"{workers} workers: {cpu * 1e6:.2f} CPU-µs a flow ({cpu / runs[1][0] - 1:+.0%}), the same alerts")


def backlog(stack, count):
    for repeats in (1, 10):
        _, peak, _ = _drain(stack, count, repeats=repeats, compression="lz4")
        print(f"backlog of {count * repeats:,} flows: {peak:.0f} MB at the peak")


def main():
    options = parse(__doc__, commands, latency, swap, backlog, scaling, flows=1_000_000)
    with own_stack() as stack:
        for part in options.parts:
            part(stack, options.flows)


if __name__ == "__main__":
    main()
