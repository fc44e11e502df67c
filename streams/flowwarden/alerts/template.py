"""Writes a batch of JSON documents from one document whose leaves are columns.

Each object becomes a msgspec struct that is filled and encoded without a Python frame. Polars can write the same text,
but its set-up takes milliseconds, and most batches have few alerts.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

Document = dict[str, Any]

_encoder = msgspec.json.Encoder()


@dataclass(slots=True)
class Column:
    """A value for each row. If it is `full`, none of them is None."""

    values: list[Any]
    full: bool = False

    @classmethod
    def of(cls, series: pl.Series) -> "Column":
        nulls = series.null_count()
        return cls([None] * nulls if nulls == len(series) else series.to_list(), not nulls)

    @classmethod
    def where(cls, known: NDArray[np.bool_], values: NDArray[Any]) -> "Column":
        if known.all():
            return cls(values.tolist(), True)
        return cls(np.where(known, values.astype(object), np.array(None)).tolist())


class Words:
    """A fixed list from which each row picks one."""

    def __init__(self, words: Sequence[object]) -> None:
        self._words = np.array(words, object)
        self._full = None not in words

    def __getitem__(self, positions: NDArray[Any]) -> Column:
        return Column(self._words.take(positions).tolist(), self._full)


def render(document: Document) -> bytes:
    """One line of JSON for each row. Nulls, and objects that they leave empty, are left out."""
    return _encoder.encode_lines(_rows(document)[0])


def _rows(value: object) -> tuple[Iterable[Any], bool]:
    """The value in each row, without end if it is a constant; and whether no row lacks it."""
    if isinstance(value, Column):
        return value.values, value.full
    if isinstance(value, dict):
        names = tuple(name for name, member in value.items() if member is not None)
        members, full = zip(*(_rows(value[name]) for name in names), strict=True)
        if not all(isinstance(member, repeat) for member in members):
            struct = _struct(names)
            if any(full):
                return map(struct, *members), True
            empty = struct()
            return (None if it == empty else it for it in map(struct, *members)), False
        value = {name: value[name] for name in names}
    elif isinstance(value, list) and isinstance(value[0], dict):
        return zip(*(_rows(item)[0] for item in value), strict=False), True
    return repeat(msgspec.Raw(_encoder.encode(value))), True


@functools.cache
def _struct(names: tuple[str, ...]) -> type[msgspec.Struct]:
    rename = {f"member{position}": name for position, name in enumerate(names)}
    fields = [(field, Any, None) for field in rename]
    return msgspec.defstruct("Object", fields, rename=rename, omit_defaults=True, gc=False)
