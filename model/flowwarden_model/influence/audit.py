"""Finds the labels that are likely wrong or planted, and decides which of them to set aside."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from flowwarden_model.influence.rows import cooks_distances, deletion_predictions
from flowwarden_model.model import BENIGN

SUSPECT_ABOVE = 0.6
# An attack's name that has no more labels than this keeps them all.
RARE_LABELS = 3
# Quantiles of the gap from a row to its nearest distinct row: within these, two rows are neighbours, or twins.
NEIGHBOUR_QUANTILE, TWIN_QUANTILE = 0.95, 0.5
# One attack label overrules at most this share of the presumed rows, so a wrong click cannot unlearn a common service.
OVERRULED_SHARE, LEAST_OVERRULED = 0.01, 20
MOST_REFERENCE_ROWS = 50_000


@dataclass(frozen=True)
class Audit:
    suspicion: NDArray[np.float64]  # the probability, by the other rows, that a row belongs to the other class
    influence: NDArray[np.float64]  # Cook's distance
    suspect: NDArray[np.bool_]  # the rows to set aside

    @property
    def ranking(self) -> NDArray[np.intp]:
        """The suspect rows, those that bend the model most first; then the rest, by suspicion."""
        return np.lexsort((-np.where(self.suspect, self.influence, self.suspicion), ~self.suspect))


def audit_labels(
    features: NDArray[np.float32], labels: NDArray[Any], presumed: NDArray[np.bool_] | None = None, seed: int = 0
) -> Audit:
    """Audit `labels`, each `benign` or an attack's name, as attack against benign.

    `presumed` marks unlabelled rows that are only taken to be benign. A label can overrule them; they overrule none.
    """
    if not np.isfinite(features).all():
        raise ValueError("the audit needs finite features")
    labels, random = np.asarray(labels, str), np.random.default_rng(seed)
    labelled = np.ones(len(labels), bool) if presumed is None else ~presumed
    attack = labelled & (labels != BENIGN)
    predictions, suspect = attack.astype(np.float64), np.zeros(len(labels), bool)
    if not attack.any():
        return Audit(np.zeros(len(labels)), np.zeros(len(labels)), suspect)
    points = _standardise(features)
    neighbour_gap, twin_gap = _gaps(points, random)

    if (labelled & ~attack).any():
        predictions[labelled] = deletion_predictions(features[labelled], attack[labelled], random)
    doubted = (np.abs(attack - predictions) > SUSPECT_ABOVE) & ~(attack & _rare(labels))
    # A model is sure of itself even where it has seen nothing. A row is wrong only if it lies among the other class;
    # one that lies alone is new.
    for side in (attack, ~attack):
        witnesses = labelled & ~side & ~doubted
        if (doubted & side).any() and witnesses.any():
            distances, _ = _index(points[witnesses], random).kneighbors(points[doubted & side], 1)
            suspect[doubted & side] = distances[:, 0] <= neighbour_gap

    if not labelled.all():
        kept = labelled & ~suspect
        predictions[~labelled] = _overruled(points[~labelled], points[kept], attack[kept], twin_gap)
        suspect[~labelled] = predictions[~labelled] >= 0.5
    return Audit(np.abs(attack - predictions), cooks_distances(points, attack, predictions), suspect)


def _standardise(features: NDArray[np.float32]) -> NDArray[np.float32]:
    spread = features.std(axis=0, dtype=np.float64)
    centred = features - features.mean(axis=0, dtype=np.float64)
    return np.ascontiguousarray(centred / np.where(spread > 0, spread, 1), np.float32)


def _rare(labels: NDArray[np.str_]) -> NDArray[np.bool_]:
    _, names, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return counts[names] <= RARE_LABELS


def _index(points: NDArray[np.float32], random: np.random.Generator) -> NearestNeighbors:
    return NearestNeighbors(algorithm="brute").fit(_distinct(points, random))


def _distinct(points: NDArray[np.float32], random: np.random.Generator) -> NDArray[np.float32]:
    """Distinct rows in random order. A random projection tells them apart far sooner than sorting whole rows."""
    _, firsts = np.unique((points * random.normal(size=points.shape[1])).sum(axis=1), return_index=True)
    return points[random.permutation(firsts)[:MOST_REFERENCE_ROWS]]


def _gaps(points: NDArray[np.float32], random: np.random.Generator) -> NDArray[np.float64]:
    distinct = _distinct(points, random)
    rounding = 1e-3
    if len(distinct) < 20:  # too few to show a usual gap: only equal rows are near
        return np.full(2, rounding)
    distances, _ = NearestNeighbors(algorithm="brute").fit(distinct).kneighbors(distinct[:1000], 2)
    return np.maximum(np.quantile(distances[:, 1], [NEIGHBOUR_QUANTILE, TWIN_QUANTILE]), rounding)


def _overruled(
    presumed: NDArray[np.float32], labelled: NDArray[np.float32], attack: NDArray[np.bool_], twin_gap: float
) -> NDArray[np.float64]:
    """For each presumed row, the weight of the attack labels on its twin against that of the twin's presumed rows."""
    places, place = np.unique(labelled, axis=0, return_inverse=True)
    labels = np.maximum(np.bincount(place, np.where(attack, 1, -1)), 0)
    distances, nearest = (column[:, 0] for column in NearestNeighbors().fit(places).kneighbors(presumed, 1))
    twin = distances <= twin_gap
    weight = labels * max(LEAST_OVERRULED, OVERRULED_SHARE * len(presumed))
    against = np.bincount(nearest[twin], minlength=len(places))
    return np.where(twin, (weight / np.maximum(weight + against, 1))[nearest], 0.0)
