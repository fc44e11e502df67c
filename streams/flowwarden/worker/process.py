"""The worker as a process: one of them, or several on a host."""

import asyncio
import multiprocessing.connection
import os
import signal
import sys
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

from flowwarden.allocation import keep_freed_memory
from flowwarden.settings import Settings
from flowwarden.worker import logs
from flowwarden.worker.children import start_child
from flowwarden.worker.exit import exit_now

# A worker scales by processes. Thread pools inside one cost CPU and gain nothing on batches this small.
THREAD_LIMITS = ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


def run_one(settings: Settings) -> NoReturn:
    for variable in THREAD_LIMITS:
        os.environ.setdefault(variable, "1")
    keep_freed_memory()
    logs.configure(settings.log_format)
    asyncio.run(_work(settings))


async def _work(settings: Settings) -> NoReturn:
    from flowwarden.worker.app import Worker  # numpy and polars read their thread counts when they are imported

    try:
        await Worker(settings).run()
    except Exception as error:
        exit_now(error)
    exit_now()


def run_many(settings: Settings, count: int) -> int:
    """Run `count` workers until one ends or we are signalled, then drain the rest. Returns the exit status."""
    children = [start_worker(_with_own_port(settings, number)) for number in range(count)]

    def drain(*_: object) -> None:
        for child in children:
            child.terminate()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, drain)
    multiprocessing.connection.wait([child.sentinel for child in children])
    drain()
    for child in children:
        child.join()
    return int(any(child.exitcode for child in children))


def start_worker(settings: Settings, log_file: Path | None = None) -> BaseProcess:
    """Start a worker in a process of its own, which drains and ends if this one dies."""
    return start_child(_run_child, settings, log_file)


def _run_child(settings: Settings, log_file: Path | None) -> NoReturn:
    if log_file:
        os.dup2(os.open(log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), sys.stderr.fileno())
    run_one(settings)


def _with_own_port(settings: Settings, number: int) -> Settings:
    host, _, port = settings.http.rpartition(":")
    if "http" not in settings.model_fields_set or int(port) == 0:
        return settings
    return settings.model_copy(update={"http": f"{host}:{int(port) + number}"})
