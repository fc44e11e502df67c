"""The rows that a site's MGNN trains on: its own flows as self, and drawn flows censored by them as non-self."""

import numpy as np
import polars as pl

from flowwarden_model.flow_features import flow_features
from flowwarden_model.site.candidates import SHAPE, archetypes, mutations
from flowwarden_model.site.space import Cells, Vector, place
from flowwarden_model.site.teacher import Teacher
from flowwarden_model.training import Rows

_OWN, _MUTATED, _ARCHETYPES, _LABELLED = 0.3, 0.45, 0.25, 0.12
# A drawn flow is likelier an attack than a site's flow in the same place. So where drawn flows crowd, scores rise.
_DRAWN_LOG_ODDS = 1.0


def lessons(
    normal: pl.DataFrame,
    weights: Vector,
    labelled: pl.DataFrame,
    flagged_share: float,
    count: int,
    random: np.random.Generator,
) -> Rows:
    """About `count` rows, each with its probability of being an attack. `labelled` has a Boolean `attack`."""
    teacher = Teacher(normal, weights, labelled, flagged_share, random)
    normal, shapes = normal.select(SHAPE.names()), labelled.select(SHAPE.names())
    cells = Cells.group(place(flow_features(normal)))
    # The common flows are easy to learn; the rare ones need the practice.
    odds = weights / np.sqrt(cells.total(weights))[cells.of]
    own, parents = (normal[random.choice(normal.height, int(n * count), p=odds / odds.sum())] for n in (_OWN, _MUTATED))
    marked = random.integers(max(labelled.height, 1), size=min(int(_LABELLED * count), 200 * labelled.height))
    flows = pl.concat(
        [
            shapes[marked],
            own,
            mutations(pl.concat([parents, shapes[marked], shapes[marked]]), normal, random),
            archetypes(normal, int(_ARCHETYPES * count), random),
        ]
    )
    features = flow_features(flows)
    log_odds = teacher.log_odds(flows, features)
    log_odds[len(marked) + own.height :] += _DRAWN_LOG_ODDS
    targets = 1 / (1 + np.exp(-log_odds))
    targets[: len(marked)] = labelled.get_column("attack").to_numpy()[marked]
    return Rows(features, targets)
