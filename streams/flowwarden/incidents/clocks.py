"""How far each exporter has come in event time."""

import statistics
from collections import deque
from collections.abc import Sequence

READINGS, FEWEST_READINGS = 15, 3
MOST_EXPORTERS = 10_000


class Clocks:
    """A clock is the median of an exporter's latest start times, so a stray timestamp does not move it."""

    def __init__(self) -> None:
        self._readings: dict[str | None, deque[int]] = {}
        self._times: dict[str | None, int] = {}

    def read(self, readings: Sequence[tuple[str | None, int]]) -> None:
        if len(self._readings) > MOST_EXPORTERS:
            self._readings, self._times = {}, {}
        for exporter, start in readings:
            self._readings.setdefault(exporter, deque(maxlen=READINGS)).append(start)
        for exporter in {exporter for exporter, _ in readings}:
            if len(self._readings[exporter]) >= FEWEST_READINGS:
                self._times[exporter] = statistics.median_low(self._readings[exporter])

    def passed(self, exporter: str | None, moment: float) -> bool:
        return self._times.get(exporter, 0) > moment
