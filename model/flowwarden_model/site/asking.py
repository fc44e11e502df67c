"""Chooses the flows whose labels would teach most."""

import heapq

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden_model.flow_features import flow_features
from flowwarden_model.model import Model
from flowwarden_model.site.baseline import weighted
from flowwarden_model.site.space import Cells, Vector, closeness, place, thin

MOST_ASKED = 5000
_REACH = 0.45  # how far one label is taken to speak for its neighbours
_TEMPER = 0.75
_FLOOR = 0.01


def choose(flows: pl.DataFrame, model: Model, count: int, seed: int = 0) -> NDArray[np.intp]:
    """Row numbers, best first. Each stands for the most suspect flows that no earlier choice is like."""
    random = np.random.default_rng(seed)
    points = place(flow_features(flows))
    cells = Cells.group(points)
    worth = cells.total(weighted(flows).get_column("weight").to_numpy()) ** _TEMPER * _interest(
        model.score(flows[cells.first]).score, model.threshold
    )
    kept, worth = thin(worth, MOST_ASKED, random)
    rows = cells.first[kept]
    chosen = rows[_cover(points[rows], worth, count)]
    # Only when every kind of flow has been chosen does one come twice.
    others = random.permutation(np.delete(np.arange(flows.height), chosen))
    return np.concatenate([chosen, others])[:count]


def _interest(scores: Vector, threshold: float) -> Vector:
    """Never nothing: a model that learned an attack as normal gives it a low score, and only a label can tell."""
    interest: Vector = _FLOOR + np.minimum(scores / np.clip(2 * threshold, 1e-9, 1), 1) ** 2
    return interest


def _cover(points: NDArray[np.float32], worth: Vector, count: int) -> list[int]:
    """Greedy facility location. Gains only fall, so a stale one is recomputed only when it reaches the top."""
    covered = np.zeros(len(points), np.float32)
    queue = [(-np.inf, candidate) for candidate in range(len(points))]
    columns = np.asfortranarray(points)
    chosen: list[int] = []
    while queue and len(chosen) < count:
        _, candidate = heapq.heappop(queue)
        near = closeness(points[candidate : candidate + 1], columns, _REACH)[0]
        gain = float(np.maximum(near - covered, 0) @ worth)
        if queue and -gain > queue[0][0]:
            heapq.heappush(queue, (-gain, candidate))
        else:
            chosen.append(candidate)
            np.maximum(covered, near, out=covered)
    return chosen
