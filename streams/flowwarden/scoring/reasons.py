"""`event.reason`: the few fields that drove a score, and how common their values are at the site."""

import functools
import math
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.scoring import phrases
from flowwarden.scoring.distinct import distinct_keys
from flowwarden.scoring.usual import usual_inputs
from flowwarden_model.arrays import Matrix
from flowwarden_model.compiled import loop
from flowwarden_model.flows.features import FEATURE_NAMES, GROUPS, QUOTED_COLUMNS, group_value
from flowwarden_model.flows.headers import Headers, numbers
from flowwarden_model.model import Model
from flowwarden_model.network.attribution import Attribution, UsualRows

Numbers = NDArray[np.float64]

MAX_FIELDS = 3
MIN_SHARE = 0.15  # a field is named if it drove the score at least this much, relative to the top field
UNNAMED = -1
_FIELD_BITS = 20
_SENT, _RECEIVED = map([group.key for group in GROUPS].index, ("src_packets", "dst_packets"))
_QUANTITIES = np.array([phrases.is_quantity(group.key) for group in GROUPS])
_LEAST_EXPONENT = -330
with np.errstate(under="ignore"):
    _POWERS = 10 ** np.arange(_LEAST_EXPONENT, 308.0)
_ONE_WAY = FEATURE_NAMES.index("one_way")
# A flow is compared with one of its own protocol and its own kind of exporter, if there is one. It is not suspicious
# for being TCP, for being one-way, or for what its exporter leaves out.
_KINDS = tuple(
    group.key in ("view", "protocol") or name.endswith("_unknown") for group in GROUPS for name in group.features
)


class Reasons:
    def __init__(self, model: Model) -> None:
        self._model = model
        inputs = model.recipe.fields
        self.usual_inputs = usual_inputs(model)
        self.fields = tuple(dict.fromkeys(inputs))
        self._usual_rows = UsualRows(self.usual_inputs, _KINDS if model.reads_flows else [False] * len(inputs))
        self._attribution = Attribution(model.network, inputs, self.usual_inputs) if model.network else None
        self._phrase = functools.lru_cache(1 << 16)(self._format_phrase)

    def top_fields(self, x: Matrix, classes: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each row of inputs: positions in `fields`, strongest first or UNNAMED; and its nearest usual row."""
        nearest = self._usual_rows.nearest(x)
        if self._attribution is None:
            return self._top_fields_by_ablation(x, self.usual_inputs[nearest]), nearest
        shares = self._attribution.shares(x, nearest, classes)
        if self._model.reads_flows:  # in a one-way record, the packet balance depends only on the packets sent
            moved = shares[_RECEIVED] * x[:, _ONE_WAY]
            shares[_SENT] += moved
            shares[_RECEIVED] -= moved
        _strongest(shares, named := np.empty((len(x), MAX_FIELDS), np.intp))
        return named, nearest

    def _top_fields_by_ablation(self, x: Matrix, usual: Matrix) -> NDArray[np.intp]:
        """An ensemble has no layers to look through, so reset the field that lowers its vote most, and again."""
        ensemble = self._model.ensemble
        assert ensemble is not None
        inputs_of = np.array(self.fields)[:, None] == np.array(self._model.recipe.fields)
        named = np.empty((len(x), MAX_FIELDS), np.intp)
        vote = np.full(len(x), np.inf)
        for rank in range(MAX_FIELDS):
            votes = np.array([ensemble.poll(np.where(inputs, usual, x))[0] for inputs in inputs_of])
            votes[(inputs_of @ (x != usual).T == 0) & (x != usual).any(axis=1)] = np.inf  # nothing to reset
            best, lowest = votes.argmin(axis=0), votes.min(axis=0)
            named[:, rank] = np.where(lowest < vote, best, UNNAMED)
            x, vote = np.where(inputs_of[best], usual, x), np.where(lowest < vote, lowest, -np.inf)
        return named

    def quoted(self, table: pl.DataFrame, named: NDArray[np.intp]) -> NDArray[Any]:
        """The value of each named field. Amounts are rounded, so that few distinct ones need putting into words."""
        if self._model.reads_flows:
            return quoted_of_flows(Headers(table).records, numbers(table, QUOTED_COLUMNS, np.float64), named)
        quoted = self._model.recipe.values(table).to_numpy()[np.arange(len(named))[:, None], named]
        if quoted.dtype.kind == "f":
            quoted = quoted.astype(np.float64, order="C")
            round_quoted(named, quoted)
        return quoted

    def clauses(self, named: NDArray[np.intp], quoted: NDArray[Any]) -> tuple[list[str | None], NDArray[np.intp]]:
        """Some phrases, and the position among them of each named field's. That of UNNAMED is None."""
        fields, values = named.ravel(), quoted.ravel()
        distinct = positions = np.arange(len(fields))
        if values.dtype == np.float64:
            # Neither a code nor a rounded amount needs its last bits, so the field can take their place.
            keys = values.view(np.int64) >> _FIELD_BITS << _FIELD_BITS | fields - UNNAMED
            distinct, positions = distinct_keys(keys)
        words = list(map(self._phrase, fields[distinct].tolist(), values[distinct].tolist()))
        return words, positions.reshape(named.shape)

    def _format_phrase(self, field: int, value: phrases.Value) -> str | None:
        if field == UNNAMED:
            return None
        model, name = self._model, self.fields[field]
        return (
            phrases.flow_phrase(name, value, model.profile) if model.reads_flows else phrases.column_phrase(name, value)
        )


def quoted_of_flows(headers: NDArray[np.void], columns: Numbers, named: NDArray[np.intp]) -> Numbers:
    """`Reasons.quoted`, from the flows' headers and their QUOTED_COLUMNS."""
    _quote(headers, columns, named, quoted := np.empty(named.shape))
    return quoted


@loop
def _strongest(shares: Matrix, named: NDArray[np.intp]) -> None:
    """`shares` has a row for each field, and is used up."""
    for row in range(len(named)):
        least = np.float32(0)
        for rank in range(MAX_FIELDS):
            best, most = 0, shares[0, row]
            for field in range(1, len(shares)):
                best, most = (field, shares[field, row]) if shares[field, row] > most else (best, most)
            if rank == 0:
                least = max(most * np.float32(MIN_SHARE), least)
            named[row, rank], shares[best, row] = best if most > least or rank == 0 else UNNAMED, -np.inf


@loop
def _quote(headers: NDArray[np.void], columns: Numbers, named: NDArray[np.intp], quoted: Numbers) -> None:
    for row in range(len(named)):
        for rank in range(MAX_FIELDS):
            field = named[row, rank]
            value = np.nan if field == UNNAMED else group_value(field, headers[row], columns, row)
            quoted[row, rank] = _quotable(value, _QUANTITIES[field])


@loop
def round_quoted(named: NDArray[np.intp], quoted: Numbers) -> None:
    for row in range(len(named)):
        for rank in range(MAX_FIELDS):
            quoted[row, rank] = _quotable(np.nan if named[row, rank] == UNNAMED else quoted[row, rank], True)


def _quotable(value: float, is_amount: bool) -> float:
    """An amount has three significant digits."""
    if np.isnan(value):
        return -math.inf  # NaN equals nothing, so no cache would hold it
    if not is_amount or not 0 < abs(value) < math.inf:
        return value
    step = _POWERS[math.floor(math.log10(abs(value))) - 2 - _LEAST_EXPONENT]
    rounded: float = np.rint(value / step) * step
    return rounded if np.isfinite(rounded) else value
