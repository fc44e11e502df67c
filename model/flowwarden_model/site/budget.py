"""Sets a threshold so that normal flows stay within an alert budget."""

import numpy as np

from flowwarden_model.site.space import Vector

_TAIL = 10


def threshold_within(scores: Vector, weights: Vector, budget: float) -> float:
    """The lowest score that a new flow like these exceeds with a chance of `budget` at most."""
    order = np.argsort(-scores)
    scores, weights = scores[order], weights[order]
    # The new flow counts as one more of them, and may be the highest.
    allowed = budget * (len(scores) + 1) - 1
    if allowed >= 0:
        above = np.cumsum(weights / weights.mean())
        return float(scores[min(np.searchsorted(above, allowed, side="right"), len(scores) - 1)])
    # Too few flows to show a share this small: follow the tail of their log odds, taken to fall off exponentially.
    odds = np.log(scores[: _TAIL + 1]) - np.log1p(-scores[: _TAIL + 1])
    further = (odds - odds[-1]).mean() * np.log(len(odds) / (allowed + 1))
    return max(float(scores[0]), float(1 / (1 + np.exp(-odds[-1] - further))))
