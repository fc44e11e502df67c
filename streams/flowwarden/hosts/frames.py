"""Turns records into columns in one pass. Numpy would read through all of the records again for each field."""

import functools
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.bytewise import Bytes, loop, word_at
from flowwarden.hosts.storage import Records

Columns = dict[str, NDArray[Any]]

_WIDTHS = (np.uint64, np.uint32, np.uint16, np.uint8)
_RECORDS_AT_ONCE = 64  # these stay in the processor's first cache while each field is taken from them


class Arrays(dict[str, NDArray[Any]]):
    """A table's columns, and those in `more`, as numpy arrays."""

    def __init__(self, table: pl.DataFrame, **more: pl.Expr) -> None:
        self._table = table.with_columns(**more) if more else table

    def __missing__(self, name: str) -> NDArray[Any]:
        return self.setdefault(name, self._table.get_column(name).to_numpy())


def as_frame(records: Records, **more: NDArray[Any]) -> pl.DataFrame:
    return frame_of(columns_of(records, np.arange(len(records))) | more)


def frame_of(columns: Columns) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, column) for name, column in columns.items()])


def columns_of(records: Records, places: NDArray[np.intp]) -> Columns:
    """Each field of the records at `places`. A record must have at least 8 bytes, and no field more."""
    offsets, fields = _layout(records.dtype)
    blocks = tuple(np.empty((len(its), len(places)), width) for its, width in zip(offsets, _WIDTHS, strict=True))
    _transpose(as_bytes(records), records.itemsize, places, offsets, blocks)
    return {name: blocks[block][number].view(kind) for name, kind, block, number in fields}


def chosen(columns: Columns, places: NDArray[np.integer[Any]]) -> Columns:
    return {name: column.take(places) for name, column in columns.items()}


def as_bytes(records: Records) -> Bytes:
    """For compiled code, so that one piece of machine code serves every kind of record."""
    return (records if records.flags.carray else records.copy()).view(np.uint8)


@functools.cache
def _layout(dtype: np.dtype[np.void]) -> tuple[tuple[NDArray[np.int64], ...], list[tuple[str, Any, int, int]]]:
    """The offsets of the fields of each width; and each field's name, type, width and number among those."""
    sizes = [np.dtype(width).itemsize for width in _WIDTHS]
    offsets: list[list[int]] = [[] for _ in sizes]
    fields = []
    for name, (kind, offset, *_) in (dtype.fields or {}).items():
        block = sizes.index(kind.itemsize)
        fields.append((name, kind, block, len(offsets[block])))
        offsets[block].append(offset)
    return tuple(np.array(its, np.int64) for its in offsets), fields


@loop
def _transpose(content: Bytes, size: int, places: NDArray[np.intp], offsets: Any, blocks: Any) -> None:
    for first in range(0, len(places), _RECORDS_AT_ONCE):
        some = places[first : first + _RECORDS_AT_ONCE]
        _copy_fields(content, size, some, offsets[0], blocks[0], first)
        _copy_fields(content, size, some, offsets[1], blocks[1], first)
        _copy_fields(content, size, some, offsets[2], blocks[2], first)
        _copy_fields(content, size, some, offsets[3], blocks[3], first)


def _copy_fields(content: Bytes, size: int, places: NDArray[np.intp], offsets: Any, block: Any, first: int) -> None:
    for field in range(len(offsets)):
        begin = min(offsets[field], size - 8)  # the word that is read must end within the record
        shift, column = 8 * (offsets[field] - begin), block[field, first:]
        for at in range(len(places)):
            column[at] = np.int64(word_at(content, places[at] * size + begin)) >> shift
