"""The scoring stage: a flow table in, the same table with its verdicts out."""

import polars as pl

from flowwarden.flow.table import FLOW_SCHEMA
from flowwarden.scoring.texts import shorten_texts
from flowwarden_model.model import Model, Verdicts


def add_verdicts(flows: pl.DataFrame, model: Model) -> pl.DataFrame:
    return with_verdicts(flows, model.score(flows), model)


def with_verdicts(flows: pl.DataFrame, verdicts: Verdicts, model: Model) -> pl.DataFrame:
    """Add `score` (higher is worse), `attack`, and `class_index` (a position in `model.classes`).

    Overlong texts are shortened here, since every document is made from this table.
    """
    return shorten_texts(flows, keep=model.columns).hstack(list(map(pl.Series, verdicts._fields, verdicts)))


def trial_table(model: Model) -> pl.DataFrame:
    """One record of which nothing is known: any sound model scores it."""
    return pl.DataFrame(schema=dict(FLOW_SCHEMA) | dict.fromkeys(model.columns, pl.String())).clear(1)
