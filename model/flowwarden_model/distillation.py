"""Made-up training rows. Boosted trees label them, and those far from every benign row are taught as attacks."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin_min

from flowwarden_model.cuts import coarse
from flowwarden_model.folded import Matrix
from flowwarden_model.recipes import Recipe

Positions = NDArray[np.intp]

_PER_REAL_ROW, _FEWEST, _MOST = 3, 20_000, 250_000
_NEIGHBOURS = 200
_SELF_ROWS = 6000
_FEWEST_BENIGN = 1000  # with fewer, the rare distances that set the radius have not been seen


def taught_rows(
    table: pl.DataFrame, y: Positions, recipe: Recipe, novelty: float, seed: int
) -> tuple[pl.DataFrame, NDArray[np.float64]]:
    """New rows like those of `table`, and their class probabilities.

    `novelty` is the share of benign rows that lie farther from the others than a row must to count as an attack.
    """
    random = np.random.default_rng(seed)
    recipe, for_trees = coarse(recipe)
    x = recipe.features(table)
    teacher = _teacher(x @ for_trees, y, seed)
    count = int(np.clip(_PER_REAL_ROW * len(y), _FEWEST, _MOST))
    benign = np.flatnonzero(y == 0)
    look_for_novelty = novelty > 0 and len(benign) >= _FEWEST_BENIGN
    made = _crossed(table, y, next(teacher.staged_predict_proba(x @ for_trees)), count, random)
    if look_for_novelty:
        made = pl.concat([made, _mutated(table, random.choice(benign, count // 4), random)])
    made_x = recipe.features(made)
    # Each tree reads every row, so the rows go in slices that stay in the cache.
    slices = np.array_split(made_x, len(made_x) // 4096)
    targets = np.concatenate([teacher.predict_proba(part @ for_trees) for part in slices])
    if look_for_novelty:
        novel = np.zeros(len(made_x))
        doubtful = targets[:, 0] > 0.01
        scale = 1 / np.maximum(x.std(axis=0), 0.05)
        novel[doubtful] = _novel(made_x[doubtful] * scale, x[random.permutation(benign)] * scale, novelty)
        attacks = targets[:, 1:] + 1e-12
        targets[:, 1:] += attacks / attacks.sum(axis=1, keepdims=True) * (novel * targets[:, 0])[:, None]
        targets[:, 0] *= 1 - novel
    return made, targets


def _teacher(x: Matrix, y: Positions, seed: int) -> HistGradientBoostingClassifier:
    many = y.max() > 1  # each class then has its own trees
    return HistGradientBoostingClassifier(
        max_iter=60 if many else 150,
        learning_rate=0.12,
        max_leaf_nodes=31 if many else 63,
        min_samples_leaf=int(np.clip(len(y) // 100, 1, 20)),
        l2_regularization=1,
        max_features=0.5,
        early_stopping=False,
        random_state=seed,
    ).fit(x, y)


def _crossed(
    table: pl.DataFrame, y: Positions, rough: NDArray[np.float64], count: int, random: np.random.Generator
) -> pl.DataFrame:
    """Each row takes some columns from a row that the first trees judge alike. Rare classes are drawn more often."""
    order = np.lexsort([random.random(len(y)), rough @ random.random(rough.shape[1])])
    chance = np.bincount(y)[y[order]] ** -0.5
    at = random.choice(len(y), count, p=chance / chance.sum())
    first, second = order[at], order[(at + random.integers(-_NEIGHBOURS, _NEIGHBOURS, count)).clip(0, len(y) - 1)]
    share = random.uniform(0, 0.8, count)
    return pl.DataFrame([column.gather(np.where(random.random(count) < share, second, first)) for column in table])


def _mutated(table: pl.DataFrame, rows: Positions, random: np.random.Generator) -> pl.DataFrame:
    """Each of `rows` with some columns changed: half to another row's value, half to any value, however rare."""
    share = random.uniform(0, 0.45, len(rows))
    to_any_value = random.random(len(rows)) < 0.5
    columns = []
    for column in table:
        distinct = column.arg_unique().to_numpy()
        donors = np.where(to_any_value, random.choice(distinct, len(rows)), random.choice(len(column), len(rows)))
        columns.append(column.gather(np.where(random.random(len(rows)) < share, donors, rows)))
    return pl.DataFrame(columns)


def _novel(x: Matrix, benign: Matrix, novelty: float) -> NDArray[np.float64]:
    """Negative selection: near 0 within a radius of some benign row, and near 1 outside it."""
    size = min(_SELF_ROWS, len(benign) // 2)
    rows = np.concatenate([benign[size : 2 * size], x])
    distances = pairwise_distances_argmin_min(rows, benign[:size])[1] + 1e-6
    radius = max(float(np.quantile(distances[:size], 1 - novelty)), 0.1)
    novel: NDArray[np.float64] = expit(6 * np.log(distances[size:] / radius))
    return novel
