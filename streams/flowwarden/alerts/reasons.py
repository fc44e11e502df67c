"""`event.reason`: the few fields that drove a score, beside their values in the most similar usual traffic."""

import functools

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.alerts import phrases
from flowwarden.alerts.template import pick
from flowwarden_model.attribution import Attribution
from flowwarden_model.flow_features import group_values
from flowwarden_model.folded import Matrix
from flowwarden_model.model import Model

MOST_FIELDS = 3
LEAST_SHARE = 0.15  # of the first field's
UNNAMED = -1


class Reasons:
    def __init__(self, model: Model) -> None:
        self._model = model
        inputs = model.recipe.fields
        usual = np.zeros((1, len(inputs)), np.float32) if model.usual_inputs is None else model.usual_inputs
        # A one-way record is not suspicious for differing from a two-way one.
        self._attribution = Attribution(inputs, usual, alike=None if model.columns else "view")
        self.fields = self._attribution.fields
        phrase, value = (
            (phrases.column_phrase, phrases.column_value)
            if model.columns
            else (phrases.flow_phrase, phrases.flow_value)
        )
        self._phrase = functools.lru_cache(1 << 16)(phrase)
        comparisons = [f" (usually {value(name, row.get(name))})" for row in model.usual for name in self.fields]
        self._comparisons = pl.Series(["", *(comparisons or [""] * len(self.fields))])

    def drivers(self, x: Matrix, classes: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each row of inputs: positions in `fields`, strongest first or UNNAMED; and its nearest usual row."""
        model, attribution = self._model, self._attribution
        nearest = attribution.nearest(x)
        if model.network is not None:
            shares = attribution.through(model.network, x, nearest, classes)
        else:
            assert model.ensemble is not None
            shares = attribution.by_resetting(model.ensemble.score, x, nearest)
        rows = np.arange(len(x))
        least = np.maximum(shares.max(axis=1) * LEAST_SHARE, 0)
        named = np.empty((len(x), MOST_FIELDS), np.intp)
        for rank in range(MOST_FIELDS):
            best = shares.argmax(axis=1)
            named[:, rank] = np.where((shares[rows, best] > least) | (rank == 0), best, UNNAMED)
            shares[rows, best] = -np.inf
        return named, nearest

    def sentences(self, table: pl.DataFrame, named: NDArray[np.intp], nearest: NDArray[np.intp]) -> pl.Series:
        """Each distinct value is put into words once, and quantities are rounded first so that there are few."""
        columns = self._model.columns
        values = self._model.recipe.values(table) if columns else group_values(table)
        words = [""]
        word_of = np.zeros(named.size, np.uint32)
        slots = named.T.ravel()  # all the first fields, then all the second
        for position in np.flatnonzero(np.bincount(slots + 1)[1:]):
            field, where = self.fields[position], np.flatnonzero(slots == position)
            quoted = np.asarray(values[field])[where % len(named)]
            if quoted.dtype.kind == "f" and (columns or phrases.is_quantity(field)):
                quoted = _rounded(quoted)
            distinct, inverse = np.unique(quoted, return_inverse=True)
            word_of[where] = inverse + len(words)
            words += [self._phrase(field, value) for value in distinct.tolist()]
        comparison_of = np.where(named == UNNAMED, 0, nearest[:, None] * len(self.fields) + named + 1).T.ravel()
        clauses = pick(pl.Series(words), word_of), pick(self._comparisons, comparison_of)
        ranks = [pl.lit(part.slice(rank * len(named), len(named))) for rank in range(MOST_FIELDS) for part in clauses]
        return pl.select(pl.format("; ".join(["{}{}"] * MOST_FIELDS), *ranks).str.strip_chars_end("; ")).to_series()


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """To three significant digits."""
    with np.errstate(all="ignore"):
        step = 10 ** (np.floor(np.log10(np.abs(values))) - 2)
        rounded = np.round(values / step) * step
    return np.where(np.isfinite(rounded), rounded, values)
