"""A worker that is far behind on its flows applies the rules less often: what they would find is late already."""

# So many messages behind, for so many seconds; and the seconds between two rounds while it lasts.
BACKLOG, PATIENCE, PAUSE = 100_000, 2, 4


class Pace:
    def __init__(self) -> None:
        self._behind_since: float | None = None
        self._last_round = 0.0

    def is_due(self, lag: int, now: float) -> bool:
        if lag < BACKLOG:
            self._behind_since = None
        elif self._behind_since is None:
            self._behind_since = now
        elif now - self._behind_since >= PATIENCE and now - self._last_round < PAUSE:
            return False
        self._last_round = now
        return True
