"""A slow, exact judge of flows, which keeps the site's flows at hand. The MGNN is trained to agree with it."""

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier

from flowwarden_model.flow_features import flow_features
from flowwarden_model.folded import Matrix
from flowwarden_model.site.space import Cells, Vector, density, place, thin
from flowwarden_model.site.suspicion import prior_log_odds

_MOST_CELLS = 8000
_WIDTH = 0.25
_TEMPER = 0.75  # a thousand equal flows are not a thousand witnesses
_SOFTNESS = 1.5
_LABEL_WEIGHT = 10.0
_NOVELTY_BESIDE_LABELS = 0.6


class Teacher:
    """Gives log odds of an attack: rare at this site, shaped like an attack, or like the labelled attacks.

    They are 0 where `flagged_share` of the site's own flows would lie above.
    """

    def __init__(
        self,
        normal: pl.DataFrame,
        weights: Vector,
        labelled: pl.DataFrame,
        flagged_share: float,
        random: np.random.Generator,
    ) -> None:
        points = place(flow_features(normal))
        cells = Cells.group(points)
        counts = cells.total(weights)
        kept, mass = thin(counts**_TEMPER, _MOST_CELLS, random)
        centres, counts = points[cells.first[kept]], counts[kept]
        attack, marked = labelled.get_column("attack").to_numpy(), place(flow_features(labelled))
        self._attacks = marked[attack]
        self._centres = np.concatenate([centres, marked[~attack]])
        self._mass = np.concatenate([mass, np.full((~attack).sum(), _LABEL_WEIGHT)])
        self._forest = None
        if attack.any():
            known = np.arange(len(self._centres) + len(self._attacks)) >= len(self._centres)
            self._forest = RandomForestClassifier(60, max_features=0.25, random_state=random.integers(2**31)).fit(
                np.concatenate([self._centres, self._attacks]),
                known,
                np.concatenate([self._mass, np.full(len(self._attacks), _LABEL_WEIGHT)]),
            )

        # A flow of the site is judged as a new one would be: without itself.
        others = np.maximum(counts - 1, 0) ** _TEMPER * (mass == counts**_TEMPER)
        crowd = np.maximum(self._crowd(centres) - mass + others, 0)
        own = self._log_odds(centres, crowd, prior_log_odds(normal[cells.first[kept]]))
        level = np.quantile(own, 1 - flagged_share, weights=mass ** (1 / _TEMPER), method="inverted_cdf")
        # On a network of clockwork devices, that level would call the smallest change an attack.
        self._level = float(np.clip(level, 0, 3))

    def log_odds(self, flows: pl.DataFrame, features: Matrix) -> Vector:
        points = place(features)
        return self._log_odds(points, self._crowd(points), prior_log_odds(flows)) - self._level

    def _crowd(self, points: Matrix) -> Vector:
        return density(points, self._centres, self._mass, _WIDTH)

    def _log_odds(self, points: Matrix, crowd: Vector, prior: Vector) -> Vector:
        novelty = (prior - np.log(crowd + 1e-6)) / _SOFTNESS
        if self._forest is None:
            return novelty
        votes = self._forest.predict_proba(points)[:, 1]
        company = density(points, self._attacks, np.ones(len(self._attacks)), _WIDTH)
        odds: Vector = _NOVELTY_BESIDE_LABELS * novelty + np.log((1 + 50 * votes) / (1 - votes / 1.02))
        return odds + 0.3 * np.log1p(1000 * company)
