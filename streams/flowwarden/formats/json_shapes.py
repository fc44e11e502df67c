"""The fast way to read JSON: a msgspec struct that holds one format's keys and passes over all others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import astuple

from flowwarden.formats.converter import Records
from flowwarden.formats.declaration import Format
from flowwarden.formats.numbers import Positions

Path = tuple[str, ...]
JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_Value = int | float | str | tuple[str, ...] | None
_DTYPES: dict[type, tuple[pl.DataType, ...]] = {
    int: (pl.Int64(), pl.Float64()),
    float: (pl.Float64(),),
    str: (pl.String(),),
}


def column_of(values: Sequence[Any]) -> pl.Series:
    """JSON values as a column. If their types differ they become text, which every field can be read from."""
    first = values[0]
    if first is None:
        first = next((value for value in values if value is not None), "")
    for dtype in _DTYPES.get(type(first), ()):
        try:
            return pl.Series("", values, dtype)
        except (TypeError, OverflowError):
            continue
    return pl.Series(
        "", [value if value is None or type(value) is str else _text(value) for value in values], pl.String
    )


def _text(value: object) -> str:
    if isinstance(value, list | tuple) and all(isinstance(word, str) and word.isalpha() for word in value):
        return ",".join(value) or "[]"  # pmacct's flag names
    return str(value)


class JsonShape:
    """Reads the messages that are one object with the `required` keys, at the `paths` given for the format's keys."""

    def __init__(self, format: Format, paths: Mapping[str, Path], required: Sequence[str]) -> None:
        self._format = format
        # msgspec expects keys in the struct's order, and searches when they are not.
        self._tree: dict[str, Any] = {}
        for key, (*parents, leaf) in paths.items():
            node = self._tree
            for parent in parents:
                node = node.setdefault(parent, {})
            node[leaf] = key
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(_struct(self._tree, set(required))).decode

    def read(self, pieces: Sequence[bytes]) -> Iterator[tuple[Records, Positions]]:
        # Messages are parsed one by one, so that none can run into its neighbour.
        rows: list[Any] = []
        failed: list[int] = []
        decoded = map(self._decode, pieces)
        while len(rows) + len(failed) < len(pieces):
            try:
                rows.extend(decoded)
            except JSON_ERRORS:
                failed.append(len(rows) + len(failed))
        if rows:
            positions = np.arange(len(pieces))
            records = Records(self._format, dict(_columns(self._tree, rows)), len(rows))
            yield records, np.delete(positions, failed) if failed else positions


def _struct(tree: Mapping[str, Any], required: set[str]) -> type[msgspec.Struct]:
    fields: list[tuple[Any, ...]] = []
    for number, (name, child) in enumerate(tree.items()):
        kind: Any = _struct(child, required) if isinstance(child, dict) else _Value
        default: Any = msgspec.NODEFAULT
        if not _holds(child, required):
            default = kind() if isinstance(child, dict) else None
        fields.append((f"field{number}", kind, msgspec.field(name=name, default=default)))
    return msgspec.defstruct("Record", fields, kw_only=True, frozen=True, gc=False)


def _holds(child: Any, keys: set[str]) -> bool:
    return any(_holds(node, keys) for node in child.values()) if isinstance(child, dict) else child in keys


def _columns(tree: Mapping[str, Any], rows: Sequence[Any]) -> Iterator[tuple[str, pl.Series]]:
    for child, values in zip(tree.values(), zip(*map(astuple, rows), strict=True), strict=True):
        if isinstance(child, dict):
            yield from _columns(child, values)
        elif values[0] is not None or values.count(None) < len(values):
            yield child, column_of(values)
