"""Starts a worker's parts in order, and runs them until it is told to stop or one of them fails."""

import asyncio
import gc
import logging
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from flowwarden.errors import Unavailable
from flowwarden.kafka.topics import ensure_topics
from flowwarden.settings import Settings
from flowwarden.worker import endpoints
from flowwarden.worker.agents import run_agents
from flowwarden.worker.health import COMPILER, Health
from flowwarden.worker.pipeline import Pipeline
from flowwarden.worker.reporter import StatusReporter
from flowwarden.worker.topics import worker_topics
from flowwarden.worker.warm_up import warm_up

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stopping = threading.Event()
        self._pipeline = Pipeline(settings)
        self._health = Health(settings)

    async def run(self) -> None:
        """Returns after a clean drain. On the first error it raises at once, and the caller must end the process."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        endpoints.serve(self._settings, self._health)
        await asyncio.gather(self._in_thread(self._health.watch), self._serve())

    async def _serve(self) -> None:
        await self._in_thread(self._connect)
        self._health.waiting_for = COMPILER
        await self._in_thread(lambda _: warm_up())
        self._health.waiting_for = "the active model version"
        reporter = StatusReporter(self._settings, self._pipeline, self._health)
        await asyncio.gather(self._score(), self._in_thread(self._pipeline.watcher.run), self._in_thread(reporter.run))
        log.info("stopped")

    def _connect(self, stopping: threading.Event) -> None:
        reported = None
        while not stopping.is_set():
            try:
                ensure_topics(self._settings, worker_topics(self._settings))
                return self._pipeline.decisions.start()
            except Unavailable as error:
                if reported != (reported := str(error)):
                    log.error("%s", error)
                stopping.wait(1)
        return None

    async def _score(self) -> None:
        while self._pipeline.watcher.serving is None:
            if self._stopping.is_set():
                return
            await asyncio.sleep(0.02)
        for reader in self._pipeline.readers:
            reader.open()
        for name, work in self._pipeline.background.items():
            threading.Thread(target=work, args=(self._stopping,), name=name, daemon=True).start()
        gc.freeze()  # or a full collection would pause scoring to walk every object that start-up made
        self._health.readers = self._pipeline.readers
        self._health.waiting_for = None
        await run_agents(self._pipeline.readers, self._stopping)

    def _in_thread(self, work: Callable[[threading.Event], None]) -> asyncio.Future[None]:
        return asyncio.wrap_future(ThreadPoolExecutor(1).submit(work, self._stopping))
