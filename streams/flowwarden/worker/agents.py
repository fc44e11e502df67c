"""The Faust app: one agent for each consumer group, with one event for each batch.

Faust's own consumer costs about 80 µs a record, and acknowledges events whose agent raised. So a `GroupReader`
fetches, whole batches go on a channel, and a batch counts as handled only once its agent says so.
"""

import asyncio
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import faust

from flowwarden.kafka.fetching import Batch
from flowwarden.kafka.group_reader import GroupReader
from flowwarden.settings import Settings

Outcomes = queue.SimpleQueue[Exception | None]
Inbox = asyncio.Queue[tuple[Batch, Outcomes]]


class _App(faust.App):
    class BootStrategy(faust.App.BootStrategy):
        enable_kafka = False  # each `GroupReader` is a member of its group, through librdkafka
        enable_web = False
        enable_sensors = False

    async def on_first_start(self) -> None:
        """Faust would make folders here for its tables, which a full disk would prevent."""

    async def on_started(self) -> None:
        """Faust would wait here for its tables to recover, and we have none."""


class Agents:
    """Build it inside a running event loop."""

    def __init__(self, settings: Settings, readers: Sequence[GroupReader]) -> None:
        self._app = _App(settings.group)
        self._inboxes = {reader: self._add_agent(reader) for reader in readers}

    async def start(self) -> None:
        await self._app.start()
        self._app.flow_control.resume()
        for reader in self._inboxes:
            reader.open()

    async def run(self, stopping: threading.Event) -> None:
        """Feed the agents until `stopping` is set, then commit and leave the groups. An error commits nothing."""
        loop = asyncio.get_running_loop()
        feeding = [
            loop.run_in_executor(ThreadPoolExecutor(1, reader.group), _feed, reader, await inbox, loop, stopping)
            for reader, inbox in self._inboxes.items()
        ]
        await asyncio.gather(*feeding)

    def _add_agent(self, reader: GroupReader) -> asyncio.Future[Inbox]:
        """Once the agent runs, the result is the queue of its channel."""
        inbox = asyncio.get_running_loop().create_future()

        async def handle_batches(batches: faust.StreamT[tuple[Batch, Outcomes]]) -> None:
            inbox.set_result(cast(faust.Channel, batches.channel).queue)
            async for batch, outcomes in batches:
                try:
                    reader.handle(batch)
                    outcomes.put(None)
                except Exception as error:  # Faust would restart the agent and carry on without this batch
                    outcomes.put(error)

        self._app.agent(self._app.channel(), name=reader.group)(handle_batches)
        return inbox


def _feed(reader: GroupReader, inbox: Inbox, loop: asyncio.AbstractEventLoop, stopping: threading.Event) -> None:
    """It has a thread to itself, since fetching and committing block, and wakes the event loop only for a batch."""
    outcomes = Outcomes()
    while not stopping.is_set():
        if batch := reader.next_batch():
            loop.call_soon_threadsafe(inbox.put_nowait, (batch, outcomes))
            if error := outcomes.get():
                raise error
    reader.close()
