"""A deployment of its own on a real broker and a real Redis: topics, settings and worker processes.

Tests, the benchmarks and the fault campaign all drive the product through it.
"""

import contextlib
import hashlib
import json
import math
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from datetime import UTC, datetime
from pathlib import Path

import psutil
from kafka import KafkaAdminClient

from flowwarden.control import decisions
from flowwarden.control.registry import Registry
from flowwarden.control.registry.history import ACTIVATIONS, VERSIONS, Activation, Published
from flowwarden.kafka.groups import group_positions
from flowwarden.kafka.reader import read_messages
from flowwarden.kafka.topics import ensure_topics, scoring_topics
from flowwarden.kafka.writer import write_batches
from flowwarden.metrics import metric_sum
from flowwarden.settings import Settings
from flowwarden.stack import Stack
from flowwarden.stack.daemon import free_port

FLOWWARDEN = [sys.executable, "-m", "flowwarden"]
LEARNING_TIMEOUT = 400  # a worker learns at low priority, so a busy machine makes it many times slower


def wait_until(condition, timeout=90, interval=0.1, message=None):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(message() if callable(message) else message or f"{condition} stayed false")
        time.sleep(interval)
    return value


@contextlib.contextmanager
def throwaway_stack(folder, kafka_properties=None):
    """Servers that the caller may stop and start, and whose data nobody needs afterwards."""
    stack = Stack(folder)
    try:
        stack.start_redis()
        stack.start_kafka(kafka_properties)
        yield stack
    finally:
        stack.down(signal.SIGKILL)


def administrator(settings):
    """An admin client from another library than the product's, for a listener that needs no sign-in."""
    return contextlib.closing(KafkaAdminClient(bootstrap_servers=list(settings.kafka)))


def environment(values):
    def text(value):
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLOWWARDEN_")}
    return inherited | {f"FLOWWARDEN_{name.upper()}": text(value) for name, value in values.items()}


class WorkerProcess:
    def __init__(self, command, values, log):
        self.http = f"127.0.0.1:{free_port()}"
        self._log = log
        with log.open("wb") as output:
            variables = environment({"http": self.http} | values)
            self.process = subprocess.Popen(command, env=variables, stdout=output, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        """(status, text), with status 0 while nothing listens."""
        try:
            with urllib.request.urlopen(f"http://{self.http}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name, **labels):
        return metric_sum(self.get("/metrics")[1], name, **labels)

    def wait_until(self, condition, timeout=90):
        def alive_and_true():
            assert self.process.poll() is None, f"the worker exited:\n{self.log}"
            return condition()

        return wait_until(alive_and_true, timeout, message=lambda: f"timed out; the worker's log:\n{self.log}")

    def ready(self):
        self.wait_until(lambda: self.get("/readyz")[0] == 200)
        return self

    def serving(self, version):
        self.wait_until(lambda: self.metric("flowwarden_model_info", role="active", version=version))
        return self

    def fill_disk(self, state_dir):
        """Its next copy of a model version fails with ENOSPC."""
        state_dir.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (state_dir / f"{self.process.pid}.partial").symlink_to("/dev/full")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(90)

    def kill(self):
        if self.process.poll() is None:
            for process in psutil.Process(self.process.pid).children(recursive=True):
                process.kill()
            self.stop(signal.SIGKILL)


class Deployment:
    """Change `values` before the first use to change the settings of everything in it."""

    def __init__(self, stack, folder, **values):
        name = f"t{uuid.uuid4().hex[:8]}"
        self.stack = stack
        self.folder = Path(folder)
        self.workers = []
        self.values = {
            **stack.addresses,
            "group": name,
            "flow_topics": f"{name}-flows",
            "alert_topic": f"{name}-alerts",
            "incident_topic": f"{name}-incidents",
            "dead_letter_topic": f"{name}-dead",
            "decision_topic": f"{name}-decisions",
            "state_dir": str(self.folder / "state"),
            "partitions": 4,
            "session_timeout": 6,
            "emit": "attacks",
            **values,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
        if self.stack.kafka.process():
            with administrator(self.settings) as admin:
                if ours := [topic for topic in admin.list_topics() if topic.startswith(self.values["group"])]:
                    admin.delete_topics(ours)

    @property
    def settings(self):
        return Settings(**self.values)

    def run(self, *arguments, check=True, stdin=None, **values):
        """Run a flowwarden command against this deployment."""
        command = [*FLOWWARDEN, *map(str, arguments)]
        done = subprocess.run(
            command, env=environment(self.values | values), input=stdin, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def worker(self, *arguments, prelude=None, source=None, **values):
        """Start a worker. `prelude` is Python that runs in it first, to plant a fault.

        `source` is another checkout to run it from.
        """
        command = [*FLOWWARDEN, "worker", *arguments]
        if prelude:
            command[1:3] = ["-c", f"{prelude}\nfrom flowwarden.commands import main\nmain()"]
        if source:
            command = ["env", f"PYTHONPATH={source}/streams:{source}/model", *command]
        log = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(WorkerProcess(command, self.values | values, log))
        return self.workers[-1]

    def activate(self, model, **values):
        with Registry(Settings(**self.values | values)) as registry:
            assert registry.activate(registry.publish(model))
        return model.version

    def activate_on_full_disk(self, model, workers, folder):
        """The workers try to copy a version when it is published and when it is activated. Both fail."""
        with Registry(Settings(**self.values | {"state_dir": self.folder / "operator"})) as registry:
            for step in registry.publish, lambda it: registry.activate(it.version):
                for worker in workers:
                    worker.fill_disk(folder)
                step(model)
                for worker in workers:
                    worker.wait_until(lambda it=worker: f"in {folder}: No space left on device" in it.log)
        for worker in workers:
            worker.serving(model.version)
        return model.version

    def activate_corrupt(self, model):
        """Put a version on record as active, with damaged bytes in Redis and a good copy nowhere."""
        content, now = model.to_bytes(), datetime.now(UTC)
        Registry(self.settings).store.put(model.version, content[:-8] + bytes(byte ^ 1 for byte in content[-8:]))
        published = Published(hashlib.sha256(content).hexdigest(), len(content), now, "test")
        decisions.record(self.settings, VERSIONS, model.version, published)
        decisions.record(
            self.settings, ACTIVATIONS, uuid.uuid4().hex, Activation("activate", model.version, now, "test")
        )

    def create_topics(self):
        ensure_topics(self.settings, scoring_topics(self.settings))

    def produce(self, messages, run=100, **options):
        """Write to the flow topic: `run` messages to each partition in turn. `options` are librdkafka's."""
        self.create_topics()
        write_batches(self.settings, self.settings.flow_topics[0], [messages], run, options)

    def messages(self, topic):
        """Yield every committed confluent-kafka message now on a topic."""
        return read_messages(self.settings, topic, missing_ok=True)

    def documents(self, topic):
        return [json.loads(message.value()) for message in self.messages(topic) if message.value()]

    def alerts(self):
        return self.documents(self.settings.alert_topic)

    def dead_letters(self):
        return list(self.messages(self.settings.dead_letter_topic))

    def lag(self, group=None, topic=None):
        """Messages of a topic (the flow topic) that a group (the scoring group) has not committed."""
        topic = topic or self.settings.flow_topics[0]
        positions = group_positions(self.settings, group or self.settings.group, [topic])
        return sum(it.lag if it.reachable else math.inf for it in positions)

    def drained(self, group=None, topic=None, timeout=120):
        def logs():
            return f"lag stayed at {self.lag(group, topic)}:\n" + "\n".join(worker.log for worker in self.workers)

        wait_until(lambda: self.lag(group, topic) == 0, timeout, 0.25, logs)
