"""Works out a stencil from examples of an exporter's messages."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from flowwarden.formats.packed import WIDEST_WINDOW
from flowwarden.formats.stencils import DECIMAL, WIDTHS, Kind, Slot, Stencil

Place = tuple[str | int, ...]  # the keys and array indexes that lead to a value

_TOKEN = re.compile(rb'("(?:[^"\\]++|\\.)*+")(\s*:)?|[-0-9][-+.0-9eE]*|[][{}]|[a-z]+')
_KINDS: dict[Kind, re.Pattern[bytes]] = {
    "string": re.compile(rb'"[ !#-\[\]-\x7f]{0,63}"'),
    "integer": re.compile(rb"[1-8][0-9]{18}|[0-9]{1,18}"),
    "decimal": re.compile(rb"(?![0-9]+$|.{32})" + DECIMAL.encode()),
}
_MOST_OUTLINES, _MOST_PLACES = 96, 160


class _Value(NamedTuple):
    place: Place
    kind: Kind | None  # None for what can only be part of the text: true, null, a container, an unusual string
    start: int
    end: int


@dataclass
class _Seen:
    kind: Kind
    first: bytes
    longest: int = 0
    varies: bool = False


class StencilMaker:
    """`keys` says which places are read, and as which key. Only examples that have one of `needed` are used."""

    def __init__(self, keys: Mapping[Place, str], needed: Collection[str]) -> None:
        self._keys, self._needed = keys, needed
        self._outlines: dict[tuple[bytes, ...], tuple[bytes, list[_Value]]] = {}
        self._seen: dict[Place, _Seen] = {}
        self._after: dict[Place, set[Place]] = {}

    def learn(self, examples: Iterable[bytes]) -> Stencil | None:
        """A stencil that fits these and the earlier examples, if they show anything new. They must be valid JSON."""
        news = [self._add(example) for example in examples if len(example) <= WIDEST_WINDOW and example.isascii()]
        return self._stencil() if any(news) else None

    def _add(self, message: bytes) -> bool:
        values = list(_values(message))
        if not self._suits(message, values):
            return False
        scalars = [value for value in values if value.kind]
        outline, news = _between(message, scalars), False
        if outline not in self._outlines:
            if len(self._outlines) == _MOST_OUTLINES or not self._order(values):
                return False
            self._outlines[outline], news = (message, scalars), True
        for place, kind, start, end in scalars:
            assert kind
            text = message[start:end]
            old = self._seen.get(place, _Seen(kind, text))
            kind = kind if kind == old.kind else "decimal"
            self._seen[place] = _Seen(kind, old.first, max(old.longest, len(text)), old.varies or text != old.first)
            news = news or self._seen[place] != old
        return news

    def _suits(self, message: bytes, values: list[_Value]) -> bool:
        read = [value for value in values if value.place in self._keys]
        places = {value.place for value in read} | (self._seen.keys() & self._keys.keys())
        return (
            any(self._keys[value.place] in self._needed for value in read)
            and all(value.kind or message[value.start : value.end] == b"null" for value in read)
            and len({self._keys[place] for place in places}) == len(places)
            and all(
                (value.kind == "string") == (self._seen[value.place].kind == "string")
                for value in values
                if value.kind and value.place in self._seen
            )
        )

    def _order(self, values: list[_Value]) -> bool:
        """With all examples in one order, no way through the stencil repeats a key or passes by one that all have."""
        after = {place: set(earlier) for place, earlier in self._after.items()}
        for earlier, later in pairwise(values):
            after.setdefault(later.place, set()).add(earlier.place)
        try:
            TopologicalSorter(after).prepare()
        except CycleError:
            return False
        if len(after) <= _MOST_PLACES:
            self._after = after
        return self._after is after

    def _stencil(self) -> Stencil:
        everywhere = set.intersection(*({value.place for value in values} for _, values in self._outlines.values()))
        varying = [
            place
            for place in TopologicalSorter(self._after).static_order()
            if place in self._seen and (self._seen[place].varies or (place in self._keys and place not in everywhere))
        ]
        numbers = {place: number for number, place in enumerate(varying, 1)}
        exits: dict[int, dict[bytes, int]] = defaultdict(dict)
        for message, values in self._outlines.values():
            cut = [value for value in values if value.place in numbers]
            steps = pairwise([0, *(numbers[value.place] for value in cut), len(varying) + 1])
            for text, (number, following) in zip(_between(message, cut), steps, strict=True):
                exits[number][text] = following
        slots = [Slot(None, 0, None, _in_trial_order(exits[0]))]
        for place, number in numbers.items():
            seen = self._seen[place]
            width = next(width for width in WIDTHS if width > seen.longest)
            slots.append(Slot(seen.kind, width, self._keys.get(place), _in_trial_order(exits[number])))
        fixed = {self._keys[place]: self._seen[place] for place in (everywhere & self._keys.keys()) - set(varying)}
        return Stencil(slots, {key: pl.Series([_parsed(seen)]) for key, seen in fixed.items()})


def _parsed(seen: _Seen) -> object:
    return seen.first.decode() if seen.kind == "string" else json.loads(seen.first)


def _in_trial_order(exits: Mapping[bytes, int]) -> list[tuple[bytes, int]]:
    """The first seen, which tend to be the commonest, come first; but a text comes after any that continues it."""
    return sorted(exits.items(), key=lambda exit: sum(other.startswith(exit[0]) for other in exits))


def _between(message: bytes, values: list[_Value]) -> tuple[bytes, ...]:
    edges = [0, *(edge for value in values for edge in (value.start, value.end)), len(message)]
    return tuple(message[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _values(message: bytes) -> Iterator[_Value]:
    """Every value and container, in order. A string's span leaves out its quotes."""
    place: list[str | int] = []
    for token in _TOKEN.finditer(message):
        text = token[0]
        if token[2]:
            place[-1] = json.loads(token[1])
        elif text in (b"}", b"]"):
            place.pop()
        else:
            if place and isinstance(place[-1], int):
                place[-1] += 1
            kind = next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(text)), None)
            quote = kind == "string"
            yield _Value(tuple(place), kind, token.start() + quote, token.end() - quote)
            if text in (b"{", b"["):
                place.append("" if text == b"{" else -1)
