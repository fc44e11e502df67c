"""`event.id`: the same for the same record in the same place, in every process and release."""

from hashlib import sha256

import numpy as np
import polars as pl

from flowwarden.bytewise import loop
from flowwarden.documents.columns import INTEGER, JSON, MISSING, Cells, Codes, Column, Values, layout
from flowwarden.documents.template import Rendered, Template
from flowwarden_model.arrays import Vector

ID_LENGTH = 32

_digest = type(sha256()).digest


def event_ids(arrays: Rendered) -> bytes:
    """The SHA-256 of each row's values as a JSON array with no spaces, in hexadecimal. Its start is the id."""
    return b"".join(map(_digest, map(sha256, arrays.each()))).hex().encode()


def arrays_of(columns: list[Values]) -> Rendered:
    """Each row's values as a JSON array."""
    named = {str(place): column for place, column in enumerate(columns)}
    cells = Cells(fields := layout(list(named)), len(columns[0]))
    cells.put(named)
    leaves = [Column(name, JSON if isinstance(column, list) else INTEGER) for name, column in named.items()]
    return Template(leaves, fields).render(cells)


def stable_values(series: pl.Series) -> Values:
    """Times and floats as integer millionths, since libraries change how they print those and the id must not."""
    dtype = series.dtype
    if dtype.is_float():
        _millionths(series.to_numpy().astype(np.float64), codes := np.empty(len(series), np.int64))
        return codes
    if isinstance(dtype, pl.Datetime):
        return series.to_numpy().astype("M8[us]").view(np.int64)  # NaT has the bits of MISSING
    return integers(series) if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128) else series.to_list()


def integers(series: pl.Series) -> Codes:
    return (series.cast(pl.Int64).fill_null(MISSING) if series.has_nulls() else series).to_numpy().astype(np.int64)


@loop
def _millionths(values: Vector, codes: Codes) -> None:
    for row in range(len(values)):
        codes[row] = scaled(values[row], 1e6)


def scaled(value: float, factor: float) -> int:
    """To the nearest whole number; null where there is none of 64 bits."""
    return code_of(value * factor + 0.5)


def code_of(value: float) -> int:
    return int(value) if abs(value) < 2.0**63 else MISSING
