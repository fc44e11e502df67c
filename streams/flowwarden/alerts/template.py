"""Writes a batch of JSON documents in one pass, from one document whose leaves are columns.

The constant text between the columns is joined once for the batch, so a row costs little more than copying it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

Document = dict[str, Any]
Piece = str | pl.Expr

_NEEDS_ESCAPE = r'["\\\x00-\x1f]'


@dataclass(frozen=True)
class Plain:
    """Text of our own making, which holds nothing that JSON escapes. Any other text is checked."""

    column: pl.Series


class _Value(NamedTuple):
    pieces: list[Piece]
    certain: bool = True  # no row lacks it


def render(document: Document) -> pl.Series:
    """One JSON text for each row. Nulls, and objects that they leave empty, are left out."""
    value = _value(document)
    assert value is not None
    return pl.select(join(value.pieces)).to_series()


def join(pieces: list[Piece]) -> pl.Expr:
    """The pieces end to end; null where any of them is."""
    text = "".join(p.replace("{", "{{").replace("}", "}}") if isinstance(p, str) else "{}" for p in pieces)
    return pl.format(text, *(piece for piece in pieces if not isinstance(piece, str)))


def optional(pieces: list[Piece], column: pl.Series) -> list[Piece]:
    """The pieces and then the column; nothing in the rows where the column is null."""
    nulls = column.null_count()
    if nulls == len(column):
        return []
    pieces = [*pieces, pl.lit(column)]
    return [join(pieces).fill_null("")] if nulls else pieces


def pick(words: pl.Series, positions: NDArray[Any]) -> pl.Series:
    """As `gather`, at a fifth of its fixed cost."""
    return words[pl.Series(positions.astype(np.uint32, copy=False))]


def _value(value: object) -> _Value | None:
    if isinstance(value, Plain):
        return _column(value.column, checked=True)
    if isinstance(value, pl.Series):
        return _column(value, checked=False)
    if isinstance(value, dict):
        members = ((key, _value(member)) for key, member in value.items())
        return _enclose("{", [_Value([f'"{key}":', *v.pieces], v.certain) for key, v in members if v], "}")
    if isinstance(value, list):
        return _enclose("[", [item for item in map(_value, value) if item], "]")
    return None if value is None else _Value([msgspec.json.encode(value).decode()])


def _column(column: pl.Series, checked: bool) -> _Value | None:
    nulls = column.null_count()
    if nulls == len(column):
        return None
    cell = pl.lit(column)
    dtype = column.dtype
    pieces: list[Piece]
    if isinstance(dtype, pl.Datetime):
        pieces = ['"', pl.lit(column.to_physical().cast(pl.Datetime(dtype.time_unit))).dt.to_string("iso:strict"), 'Z"']
    elif not isinstance(dtype, pl.String):
        pieces = [cell]
    elif checked or not column.str.contains(_NEEDS_ESCAPE).any():
        pieces = ['"', cell, '"']
    else:
        escaped = pl.struct(_=cell).struct.json_encode().str.strip_prefix('{"_":').str.strip_suffix("}")
        pieces = [pl.when(cell.is_not_null()).then(escaped)]
    return _Value(pieces, certain=not nulls)


def _enclose(opening: str, members: list[_Value], closing: str) -> _Value | None:
    if not members:
        return None
    first, *others = members
    if not first.certain:
        # Where the commas go now differs from row to row.
        inner = pl.concat_str([join(member.pieces) for member in members], separator=",", ignore_nulls=True)
        return _Value([opening, inner.replace("", None), closing], any(member.certain for member in members))
    pieces: list[Piece] = [opening, *first.pieces]
    for member in others:
        pieces += [",", *member.pieces] if member.certain else [join([",", *member.pieces]).fill_null("")]
    return _Value([*pieces, closing])
