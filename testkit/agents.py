"""A group reader on a thread of the test's own process, which starts much faster than a worker."""

import threading
import uuid

from flowwarden.kafka.group_reader import GroupReader
from flowwarden.settings import Settings
from testkit.harness import wait_until


class RecordingHandler:
    def __init__(self):
        self.messages = []
        self.assignments = []

    @property
    def values(self):
        return [message.value for message in self.messages]

    def assigned(self, assignment):
        self.assignments.append(assignment)

    def handle(self, batch):
        self.messages += batch.messages

    def drain(self):
        return []

    def revoked(self):
        pass


class RunningAgent:
    """Reads a deployment's flow topic within a `with` block."""

    def __init__(self, deployment, handler=None, group=None, **values):
        self.group = group or f"{deployment.values['group']}-{uuid.uuid4().hex[:6]}"
        self.handler = handler or RecordingHandler()
        settings = Settings(**deployment.values | {"commit_interval": 0.05} | values)
        self.reader = GroupReader(settings, self.group, settings.flow_topics, self.handler)
        self._deployment = deployment
        self._stopping, self._running, self._idle = threading.Event(), threading.Event(), threading.Event()
        self._error = None

    def __enter__(self):
        self._stopping.clear()
        self._running.set()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join(60)

    def pause(self):
        self._running.clear()
        self._idle.wait()

    def resume(self):
        self._running.set()

    def wait_until(self, condition, timeout=90):
        def alive_and_true():
            if self._error:
                raise self._error
            return condition()

        return wait_until(alive_and_true, timeout, 0.05)

    def drained(self):
        self.wait_until(lambda: self._deployment.lag(self.group) == 0)

    def _run(self):
        try:
            self.reader.open()
            while not self._stopping.is_set():
                if not self._running.is_set():
                    self._idle.set()
                    self._running.wait(0.05)
                    continue
                self._idle.clear()
                if batch := self.reader.next_batch():
                    self.reader.handle(batch)
            self.reader.close()
        except Exception as error:
            self._error = error
            self._idle.set()
