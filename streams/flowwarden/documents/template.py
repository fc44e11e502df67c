"""Writes a batch of JSON documents from one document whose leaves are columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from flowwarden.bytewise import BLOCK
from flowwarden.documents.columns import JSON, PLAIN, SIZE_BITS, TIME, Cells, Codes, Column, Either, IfKnown, Joined
from flowwarden.documents.json_writer import CLOSE, CLOSE_STRING, KNOWN, OPEN, STEP, UNQUOTED, WORDS, write_rows

Document = dict[str, Any]

_encode = msgspec.json.Encoder().encode


class Rendered(NamedTuple):
    text: bytes
    edges: Codes

    def each(self) -> list[bytes]:
        edges = self.edges.tolist()
        return list(map(self.text.__getitem__, map(slice, edges, edges[1:])))


def without_gaps(document: Document) -> Document:
    """A copy of the nested objects, without what is null or empty. Arrays are shared, and stay as they are."""
    members = ((key, without_gaps(it) if isinstance(it, dict) else it) for key, it in document.items())
    return {key: member for key, member in members if member is not None and member != {}}


class Template:
    """Writes the JSON of each row, and then `ending`. Objects leave out nulls, and objects that those leave empty."""

    def __init__(self, document: Document | list[Any], fields: np.dtype[np.void], ending: bytes = b"") -> None:
        plan = _Plan(fields.names or ())
        plan.add(document, b"", ending, b"{}" + ending)
        self._steps, self._choices = np.array(plan.steps, STEP), np.array(plan.choices, np.int64)
        self._words = np.frombuffer(b"".join([*plan.words, bytes(BLOCK)]), np.uint8)

    def render(self, cells: Cells) -> Rendered:
        """The cells must have the template's `fields`."""
        return Rendered(*write_rows(self._steps, self._words, self._choices, cells.codes, cells.text()))


class _Plan:
    """The steps that write one document, with the fixed words that they copy."""

    def __init__(self, fields: Sequence[str]) -> None:
        self.steps: list[tuple[int, ...]] = []
        self.choices: list[int] = []
        self.words: dict[bytes, int] = {b"": 0}  # each with its span
        self._fields, self._size = fields, 0

    def add(self, value: object, before: bytes, after: bytes, instead: bytes = b"") -> None:
        """`instead` is written for a null, in place of the value and all that goes around it."""

        def fixed(constant: object) -> bytes:
            return instead if constant is None else before + _encode(constant) + after

        if isinstance(value, Column):
            quote = b'"' if value.kind in (TIME, PLAIN) else b""
            self._step(value.kind, before + quote, quote + after, instead, value, list(map(fixed, value.choices)))
        elif isinstance(value, IfKnown):
            self._step(KNOWN, fixed(value.then), b"", fixed(value.otherwise), value.column)
        elif isinstance(value, Either):
            self.add(value.first, before, after)
            self.add(value.second, before, after)
        elif isinstance(value, dict):
            self._step(OPEN, before + b"{")
            for name, member in value.items():
                self.add(member, _encode(name) + b":", b",")
            self._step(CLOSE, b"", b"}" + after, instead)
        elif isinstance(value, Joined):
            self._step(OPEN, before + b'"')
            for words, part in value.parts:
                choices = [b"" if it is None else _unquoted(f"{words}{it}") for it in part.choices]
                self._step(UNQUOTED if part.kind == JSON else part.kind, _unquoted(words), column=part, choices=choices)
            self._step(CLOSE_STRING, b"", _unquoted(value.ending) + b'"' + after, instead)
        elif isinstance(value, list) and any(isinstance(item, Column | dict) for item in value):
            self._step(OPEN, before + b"[")
            for item in value:
                self.add(item, b"", b",", b"null,")
            self._step(CLOSE, b"", b"]" + after)
        elif constant := fixed(value):
            self._step(WORDS, constant)

    def _step(
        self,
        action: int,
        before: bytes,
        after: bytes = b"",
        instead: bytes = b"",
        column: Column | None = None,
        choices: Sequence[bytes] = (),
    ) -> None:
        """Each of `choices` has what goes before and after it."""
        place = self._fields.index(column.field) if column else 0
        self.steps.append((action, *map(self._span, (before, after, instead)), place, len(self.choices), len(choices)))
        self.choices += map(self._span, choices)

    def _span(self, text: bytes) -> int:
        if (span := self.words.get(text)) is None:
            span = self.words[text] = self._size << SIZE_BITS | len(text)
            self._size += len(text)
        return span


def _unquoted(text: str) -> bytes:
    return _encode(text)[1:-1]
