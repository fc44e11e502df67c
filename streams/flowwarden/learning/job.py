"""Learns from the sample topic in a process of its own, so that a worker never holds torch or waits for it."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from flowwarden.errors import UserError
from flowwarden.settings import Settings
from flowwarden_model.model import Model

LONGEST = 1800  # seconds


class Job:
    def __init__(self, settings: Settings, offset: int) -> None:
        command, pipe = [sys.executable, "-P", "-m", "flowwarden.learning.from_sample"], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
        # The settings hold secrets, which a command line would show to other users.
        self._output = ThreadPoolExecutor(1).submit(
            self._process.communicate, pickle.dumps((settings, offset)), LONGEST
        )

    @property
    def done(self) -> bool:
        return self._output.done()

    def result(self) -> tuple[Model, str]:
        """The model, and an account of how it was learned."""
        try:
            content, said = self._output.result()
        except subprocess.TimeoutExpired:
            self.stop()
            raise UserError(f"learning took over {LONGEST} seconds") from None
        last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
        if status := self._process.returncode:
            raise UserError(last_line or f"the learning process ended with status {status}; was it out of memory?")
        return Model.from_bytes(content), last_line

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
