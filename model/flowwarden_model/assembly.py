"""Puts a trained network together with what its file holds besides."""

from dataclasses import replace

import numpy as np
import polars as pl

from flowwarden_model.model import Model

_ENOUGH_ROWS = 50_000


def with_usual(model: Model, benign: pl.DataFrame) -> Model:
    """Record what is typical of `benign` rows, which an alert's reason compares against."""
    benign = benign.gather_every(benign.height // _ENOUGH_ROWS + 1)
    inputs = np.quantile(model.features(benign), 0.5, axis=0, method="lower").astype(np.float32)
    return replace(model, usual=model.recipe.usual(benign), usual_inputs=inputs)
