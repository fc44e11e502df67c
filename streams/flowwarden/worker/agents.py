"""The Faust agents: one for each consumer group, with one event for each batch.

Faust's own consumer costs about 80 µs a record, and acknowledges events whose agent raised. So an agent's channel
takes whole batches from a `GroupReader`, and takes the next only once the agent has handled the last.

Fetching and committing block, so each agent has a thread and an event loop to itself. A batch is then fetched and
handled on one thread: at everyday rates, handing it to another would add a sixth to its cost.
"""

import asyncio
import threading
from collections.abc import AsyncIterable, Sequence
from concurrent.futures import Future

import faust

from flowwarden.kafka.fetching import Batch
from flowwarden.kafka.group_reader import GroupReader


class _App(faust.App):
    class BootStrategy(faust.App.BootStrategy):
        enable_kafka = False  # each `GroupReader` is a member of its group, through librdkafka
        enable_web = False
        enable_sensors = False

    async def on_first_start(self) -> None:
        """Faust would make folders here for its tables, which a full disk would prevent."""

    async def on_started(self) -> None:
        """Faust would wait here for its tables to recover, and we have none."""


async def run_agents(readers: Sequence[GroupReader], stopping: threading.Event) -> None:
    """Until `stopping` is set; then they commit and leave their groups. An error commits nothing."""
    await asyncio.gather(*(asyncio.wrap_future(_start_agent(reader, stopping)) for reader in readers))


def _start_agent(reader: GroupReader, stopping: threading.Event) -> Future[None]:
    ended = Future[None]()

    class Batches(faust.Channel):
        async def __anext__(self) -> Batch:
            while not stopping.is_set():
                if batch := reader.next_batch():
                    return batch
                await asyncio.sleep(0)
            raise StopAsyncIteration

    async def handle_batches(batches: AsyncIterable[Batch]) -> None:
        try:
            async for batch in batches:
                reader.handle(batch)
            reader.close()
            ended.set_result(None)
        except BaseException as error:  # a panic in polars is no Exception
            ended.set_exception(error)
        await asyncio.Future()  # or Faust would restart the agent, and it would carry on without this batch

    async def serve() -> None:
        try:
            app = _App(reader.group)
            app.agent(Batches(app), name=reader.group)(handle_batches)
            await app.start()
        except Exception as error:
            ended.set_exception(error)
        await asyncio.Future()  # until the process ends

    threading.Thread(target=asyncio.run, args=(serve(),), name=reader.group, daemon=True).start()
    return ended
