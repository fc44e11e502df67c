"""`event.id`: the same for the same record in the same place, in every process and release."""

from hashlib import sha256

import polars as pl

from flowwarden.alerts.template import Piece, join, optional

_BYTES = 16


def event_ids(columns: list[pl.Series]) -> pl.Series:
    """The start of the SHA-256 of each row's values, as text with a unit separator after each, in hexadecimal.

    Times and fractions go in as whole millionths, since libraries change how they print those.
    """
    pieces: list[Piece] = []
    for column in columns:
        pieces += [*optional([], _whole(column)), "\x1f"]
    rows = pl.select(join(pieces).cast(pl.Binary)).to_series().to_list()
    return pl.Series([sha256(row).digest()[:_BYTES] for row in rows], dtype=pl.Binary).bin.encode("hex")


def _whole(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return scaled(column, 1e6)
    return column.to_physical() if column.dtype.is_temporal() else column


def scaled(column: pl.Series, factor: float) -> pl.Series:
    """To the nearest whole number; null where there is none of 64 bits."""
    return (column * factor + 0.5).cast(pl.Int64, strict=False)
