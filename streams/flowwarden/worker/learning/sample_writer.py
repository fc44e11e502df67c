"""Writes this worker's share of the site's sample.

The sample is no part of a commit: one that is repeated or lost in a crash still describes the same network.
"""

import logging
import threading

from flowwarden.errors import UserError
from flowwarden.kafka.writer import TopicWriter
from flowwarden.learning.sampler import INTERVAL, Sampler
from flowwarden.settings import Settings
from flowwarden.worker.topics import sample_topic

RETRY_SECONDS = 30

log = logging.getLogger(__name__)


class SampleWriter:
    def __init__(self, settings: Settings, sampler: Sampler) -> None:
        self._sampler = sampler
        # Uncompressed: some managed services refuse zstd, and gzip would cost a worker more than the sampling does.
        # Not idempotent: a repeat does no harm, and such a producer spins while large messages wait for their turn.
        self._writer = TopicWriter(settings, sample_topic(settings), {"enable.idempotence": False})

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(INTERVAL):
            try:
                for key, value in self._sampler.take():
                    self._writer.send([value], key=key)
                self._writer.flush()
            except UserError as error:
                log.warning("some of the site's sample is lost, and scoring goes on: %s", error)
                stopping.wait(RETRY_SECONDS)
