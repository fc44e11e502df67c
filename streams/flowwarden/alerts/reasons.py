"""`event.reason`: the few fields that drove a score, beside their values in the most similar usual traffic."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.alerts import phrases
from flowwarden_model.attribution import Attribution
from flowwarden_model.flow_features import group_values
from flowwarden_model.folded import Matrix
from flowwarden_model.model import Model
from flowwarden_model.recipes import Category, TableRecipe, numbers, texts

MOST_FIELDS = 3
LEAST_SHARE = 0.15  # of the first field's
UNNAMED = -1


class Reasons:
    def __init__(self, model: Model) -> None:
        self._model = model
        usual = model.usual_inputs
        inputs = model.recipe.fields
        self._attribution = Attribution(inputs, np.zeros((1, len(inputs)), np.float32) if usual is None else usual)
        self.fields = self._attribution.fields
        phrase, value = (
            (phrases.column_phrase, phrases.column_value)
            if model.columns
            else (phrases.flow_phrase, phrases.flow_value)
        )
        self._phrase = functools.lru_cache(1 << 16)(phrase)
        comparisons = [f" (usually {value(name, row.get(name))})" for row in model.usual for name in self.fields]
        self._comparisons = pl.Series([*(comparisons or [""] * len(self.fields)), ""])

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
        values = self._values(table)
        words = [""]
        word_of = np.zeros(named.shape, np.uint32)
        for position in np.flatnonzero(np.bincount(named.ravel() + 1)[1:]):
            field = self.fields[position]
            rows, ranks = np.nonzero(named == position)
            distinct, inverse = np.unique(values(field, rows), return_inverse=True)
            word_of[rows, ranks] = inverse + len(words)
            words += [self._phrase(field, value) for value in distinct.tolist()]
        comparison_of = np.where(
            named == UNNAMED, len(self._comparisons) - 1, nearest[:, None] * len(self.fields) + named
        )
        clauses = pl.Series(words).gather(word_of.T.ravel()) + self._comparisons.gather(comparison_of.T.ravel())
        ranked = [pl.lit(clauses.slice(rank * len(named), len(named))) for rank in range(MOST_FIELDS)]
        return pl.select(pl.format("; ".join(["{}"] * MOST_FIELDS), *ranked).str.strip_chars_end("; ")).to_series()

    def _values(self, table: pl.DataFrame) -> Callable[[str, NDArray[np.intp]], NDArray[Any]]:
        recipe = self._model.recipe
        if not isinstance(recipe, TableRecipe):
            flows = group_values(table)
            return lambda field, rows: (_rounded if phrases.is_quantity(field) else np.asarray)(flows[field][rows])
        columns = dict(zip(recipe.columns, zip(recipe.encodings, recipe.select(table), strict=True), strict=True))

        def cells(field: str, rows: NDArray[np.intp]) -> NDArray[Any]:
            encoding, column = columns[field]
            if isinstance(encoding, Category):
                return texts(column.gather(rows)).to_numpy()
            return _rounded(numbers(column.gather(rows)).to_numpy())

        return cells


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """To three significant digits."""
    with np.errstate(all="ignore"):
        step = 10 ** (np.floor(np.log10(np.abs(values))) - 2)
        rounded = np.round(values / step) * step
    return np.where(np.isfinite(rounded), rounded, values)
