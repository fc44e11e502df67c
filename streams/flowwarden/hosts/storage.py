"""Arrays of records as bytes that name their own fields, so that any release can read what another wrote."""

import functools
from typing import Any, Literal

import cramjam
import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.hosts.differences import PAIR, pack_differences, unpack_differences

Records = NDArray[np.void]

MAX_ARRAY_BYTES = 1 << 32
_MAX_RATIO = 255  # that either codec can reach


class PackedRecords(msgspec.Struct, array_like=True, frozen=True):
    fields: tuple[tuple[str, str], ...]  # each one's name and numpy type, with no padding between them
    count: int
    content: bytes
    codec: Literal["lz4", "differences"] = "lz4"  # the first is one block


def pack(records: Records) -> PackedRecords:
    if records.itemsize % PAIR == 0:
        return PackedRecords(fields_of(records.dtype), len(records), pack_differences(records), "differences")
    block = cramjam.lz4.compress_block(np.ascontiguousarray(records).view(np.uint8).data, store_size=False)
    return PackedRecords(fields_of(records.dtype), len(records), bytes(block))


def unpack(packed: PackedRecords, dtype: np.dtype[np.void]) -> Records:
    """A field that `dtype` lacks is passed over, and one that was not stored is 0. Raises ValueError if damaged."""
    try:
        stored = dtype if packed.fields == fields_of(dtype) else np.dtype(list(packed.fields))
        size = packed.count * stored.itemsize
        if stored.hasobject or not 0 <= size <= min(MAX_ARRAY_BYTES, _MAX_RATIO * len(packed.content)):
            raise ValueError(f"{packed.count:,} records cannot be in {len(packed.content):,} bytes")
        records = np.empty(packed.count, stored)
        if size and not _fill(records, packed):
            raise ValueError("the records are cut short")
    except (TypeError, cramjam.DecompressionError) as error:
        raise ValueError(error) from None
    if stored == dtype:
        return records
    converted = np.zeros(len(records), dtype)
    for name in set(dtype.names or ()) & set(stored.names or ()):
        converted[name] = records[name]
    return converted


def _fill(records: Records, packed: PackedRecords) -> bool:
    if packed.codec == "differences":
        return records.itemsize % PAIR == 0 and unpack_differences(packed.content, records)
    room = records.view(np.uint8).data
    return cramjam.lz4.decompress_block_into(packed.content, room, len(room)) == len(room)


@functools.cache
def fields_of(dtype: np.dtype[np.void]) -> tuple[tuple[str, str], ...]:
    return tuple((field[0], field[1]) for field in dtype.descr)


def joined(parts: list[Records]) -> Records:
    """Like `np.concatenate`, which would compare and copy field by field."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(parts[0].dtype)


def as_records(frame: pl.DataFrame, dtype: np.dtype[np.void]) -> Records:
    records = np.empty(frame.height, dtype)
    for name in dtype.names or ():
        records[name] = frame[name].to_numpy()
    return records


def spans(begins: NDArray[Any], ends: NDArray[Any]) -> NDArray[np.intp]:
    """Every position from each begin up to its end."""
    lengths = ends - begins
    return np.asarray(np.repeat(begins - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum()), np.intp)
