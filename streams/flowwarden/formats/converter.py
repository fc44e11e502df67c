"""From one format's columns to a flow table."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from flowwarden.flow.addresses import HALF_COLUMNS
from flowwarden.flow.table import DECODED_SCHEMA
from flowwarden.formats import normalise
from flowwarden.formats.arrow import integer_series, text_series
from flowwarden.formats.builder import FlowBuilder, Records
from flowwarden.formats.declaration import TEXT_FIELDS, Role
from flowwarden.formats.flags import FLAG_READERS, NAMED
from flowwarden.formats.flow_record import COUNTERS, INTEGERS
from flowwarden.formats.labels import read_labels
from flowwarden.formats.numbers import Positions
from flowwarden.formats.protocols import read_protocols
from flowwarden.formats.texts import read_texts
from flowwarden.settings.formats import FormatSettings
from flowwarden_model.flows.headers import TCP, UDP

ROLE = "record role"
_ICMP_LIMITS = {"icmp_type": 255, "icmp_code": 255, "icmp_type_code": 65535}
_COUNTS = frozenset((*COUNTERS, "total_packets", "total_bytes", "sampling_rate"))
_NULLS = {name: pl.Series(name, [None], dtype) for name, dtype in DECODED_SCHEMA.items()}
_NARROW = {name: DECODED_SCHEMA[name] for name in INTEGERS if DECODED_SCHEMA[name] != pl.Int64}
_warn_once = cache(logging.getLogger(__name__).warning)


class Converted(NamedTuple):
    flows: pl.DataFrame
    skipped: dict[str, int]
    errors: dict[int, str]  # what is wrong, by row of the records


class Converter(NamedTuple):
    settings: FormatSettings
    with_roles: bool = False  # for a caller that sees the whole file, and settles the `ROLE` column itself
    note: Callable[[str], object] = _warn_once
    with_halves: bool = False  # for a caller that wants addresses as numbers too: see `flow.addresses.HALF_COLUMNS`

    def convert(self, records: Records, places: Mapping[str, Positions]) -> Converted:
        """`places` are columns that say where each record was; they stay with their flows."""
        builder, passed_on = FlowBuilder(records, self.settings), records.format.columns
        if not passed_on:
            _read(builder)
            normalise.normalise(builder)
        if not self.with_roles:
            normalise.without_context(builder)
        builder.texts |= {name: read_texts(records.columns[name]) for name in passed_on}
        more = (_halves(builder) if self.with_halves else {}) | ({ROLE: _roles(builder)} if self.with_roles else {})
        flows = _table(builder, {**more, **places})
        if not (builder.skips or builder.errors or builder.notes):
            return Converted(flows, {}, {})
        dropped, skipped = np.zeros(builder.size, bool), Counter[str]()
        for reason, rows in builder.skips:
            skipped += {reason: int((rows & ~dropped).sum())}
            dropped |= rows
        errors = {row: error for row, error in builder.errors.items() if not dropped[row]}
        dropped[list(errors)] = True
        for note in (note for note, rows in builder.notes.items() if (rows & ~dropped).any()):
            self.note(f"{records.format.name}: {note}")
        return Converted(flows.filter(~dropped) if skipped or errors else flows, skipped, errors)


def _read(builder: FlowBuilder) -> None:
    """The fields that every record needs. Times that only stand in for others are read when they are wanted."""
    format = builder.format
    builder.read_marks()
    builder.read_time("start", vital=True)
    builder.read_number("duration", whole=format.duration_unit != "s", vital=True)
    protocol = builder.read("protocol", read_protocols, "a protocol", vital=True)
    has_ports = (protocol == TCP) | (protocol == UDP) | np.isnan(protocol)  # others may put anything there
    for field in format.fields:
        if field in ("src_ip", "dst_ip"):
            builder.read_address(field)
        elif field in ("src_port", "dst_port"):
            builder.read_count(field, 65535, vital=has_ports)
        elif field in _COUNTS:
            builder.read_count(field)
        elif field in _ICMP_LIMITS:
            builder.read_count(field, _ICMP_LIMITS[field], vital=False)
        elif field in NAMED:
            builder.read_number(field)
        elif field.endswith("tcp_flags"):
            builder.read(field, FLAG_READERS[format.flag_encoding], f"TCP flags ({format.flag_encoding})", vital=False)
        elif field in TEXT_FIELDS:
            builder.read_text(field)
    attack = builder.texts.get("attack")
    if (label := builder.texts.get("label", attack)) is not None:
        builder.texts["label"] = read_labels(label, attack)


def _halves(builder: FlowBuilder) -> dict[str, Positions]:
    nothing = np.zeros((2, builder.size), np.int64)
    return {
        name: half
        for field, names in HALF_COLUMNS.items()
        for name, half in zip(names, builder.halves.get(field, nothing), strict=True)
    }


def _roles(builder: FlowBuilder) -> Positions:
    roles = np.zeros(builder.size, np.int64)
    for role in (role for role in Role if builder.may_have(role.name.lower())):
        roles[builder.marked(role.name.lower())] = role
    return roles


@cache
def decoded_schema(passed_on: tuple[str, ...], places: tuple[str, ...]) -> Mapping[str, pl.DataType]:
    flow = {name: dtype for name, dtype in DECODED_SCHEMA.items() if name not in passed_on}
    return flow | dict.fromkeys(passed_on, pl.String()) | dict.fromkeys(places, pl.Int64())


def _table(builder: FlowBuilder, places: Mapping[str, Positions]) -> pl.DataFrame:
    schema, size = decoded_schema(builder.format.columns, tuple(places)), builder.size
    integers = integer_series(builder.matrix, len(INTEGERS), list(places.values()))
    columns = dict(zip((*INTEGERS, *places), integers, strict=True))
    columns |= {name: columns[name].cast(dtype, strict=False) for name, dtype in _NARROW.items()}
    columns["duration"] = pl.Series("", builder["duration"].copy(), nan_to_null=True)
    if builder.may_have("denied"):
        columns["denied"] = pl.Series(np.where(builder.marked("denied"), 1.0, np.nan), nan_to_null=True).cast(
            pl.Boolean
        )
    texts = {name: column for name, column in builder.texts.items() if name in schema}
    columns |= zip(texts, text_series(list(texts.values())), strict=True)
    first, *rest = (columns[it].alias(it) if it in columns else _NULLS[it].new_from_index(0, size) for it in schema)
    return first.to_frame().hstack(rest)
