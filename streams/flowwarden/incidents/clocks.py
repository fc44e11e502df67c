"""How far each exporter has come in event time."""

import statistics
from collections import deque
from collections.abc import Iterable

READINGS, FEWEST_READINGS = 15, 3
MOST_EXPORTERS = 10_000


class Clocks:
    """A clock is the median of an exporter's latest start times, so a stray timestamp does not move it."""

    def __init__(self) -> None:
        self._readings: dict[str | None, deque[int]] = {}

    def read(self, readings: Iterable[tuple[str | None, int]]) -> None:
        for exporter, start in readings:
            self._readings.setdefault(exporter, deque(maxlen=READINGS)).append(start)
        if len(self._readings) > MOST_EXPORTERS:
            self._readings.clear()

    def passed(self, exporter: str | None, moment: float) -> bool:
        readings = self._readings.get(exporter, ())
        return len(readings) >= FEWEST_READINGS and statistics.median_low(readings) > moment
