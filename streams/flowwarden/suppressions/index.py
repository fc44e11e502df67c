"""Finds the suppression that covers each row, at a cost that hardly depends on how many there are.

Each field's values fall into ranges, and each range has one bit for every suppression that accepts it. A row's
suppressions are the bits that all of its fields share.
"""

from collections.abc import Mapping, Sequence
from ipaddress import ip_network

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.networks import address_range, parse_addresses
from flowwarden.suppressions.rules import Match

NONE = -1

Range = tuple[int, int] | None  # the first and last value; None accepts any, and an unknown one too


class _Field:
    def __init__(self, ranges: Sequence[Range], dtype: pl.DataType) -> None:
        # A range turns its bit on at (first, before) and off at (last, after).
        firsts = sorted((span[0], bit) for bit, span in enumerate(ranges) if span)
        lasts = sorted((span[1], bit) for bit, span in enumerate(ranges) if span)
        self._firsts, self._lasts = (pl.Series([value for value, _ in ends], dtype=dtype) for ends in (firsts, lasts))
        self._begun, self._ended = (_running([bit for _, bit in ends], len(ranges)) for ends in (firsts, lasts))
        self._any = _running([bit for bit, span in enumerate(ranges) if not span], len(ranges))[-1].copy()
        self._begun |= self._any
        self.is_used = bool(firsts)

    def accepting(self, values: pl.Series) -> NDArray[np.uint64]:
        """A null sorts first, before any range has begun."""
        begun = self._firsts.search_sorted(values, "right").to_numpy()
        ended = self._lasts.search_sorted(values, "left").to_numpy()
        accepting: NDArray[np.uint64] = self._begun.take(begun, axis=0) ^ self._ended.take(ended, axis=0)
        return accepting


def _running(bits: list[int], width: int) -> NDArray[np.uint64]:
    """Row n has the first n of `bits` set."""
    steps = np.zeros((len(bits) + 1, -(-width // 64)), np.uint64)
    numbers = np.array(bits, np.uint64)
    steps[np.arange(1, len(steps)), numbers >> 6] = np.uint64(1) << (numbers & 63)
    return np.bitwise_or.accumulate(steps)


class Index:
    def __init__(self, matches: Mapping[str, Match]) -> None:
        self.ids = list(matches)
        rules = matches.values()
        self._classes = {name: code for code, name in enumerate({rule.class_ for rule in rules if rule.class_})}
        self._source = _Field([_addresses(rule.source) for rule in rules], pl.UInt128())
        self._destination = _Field([_addresses(rule.destination) for rule in rules], pl.UInt128())
        self._port = _Field([rule.ports for rule in rules], pl.UInt16())
        self._protocol = _Field([_only(rule.protocol) for rule in rules], pl.UInt8())
        self._class = _Field([_only(self._classes.get(rule.class_ or "")) for rule in rules], pl.Int32())

    def first(self, rows: pl.DataFrame, classes: Sequence[str]) -> NDArray[np.intp]:
        """The position in `ids` of the oldest suppression that covers each row, or NONE.

        The rows have src_ip, dst_ip, dst_port, protocol, and class_index, a position in `classes`.
        """
        codes = pl.Series([self._classes.get(name.strip().casefold()) for name in classes], dtype=pl.Int32)
        bits = self._class.accepting(codes).take(rows["class_index"].to_numpy(), axis=0)
        for field, name in (
            (self._port, "dst_port"),
            (self._protocol, "protocol"),
            (self._source, "src_ip"),
            (self._destination, "dst_ip"),
        ):
            if field.is_used:
                bits &= field.accepting(parse_addresses(rows[name]) if name.endswith("_ip") else rows[name])
        word = (bits != 0).argmax(axis=1)
        found = bits[np.arange(len(bits)), word]
        return np.where(found != 0, word * 64 + np.bitwise_count(~found & (found - np.uint64(1))), NONE)


def _addresses(network: str | None) -> Range:
    return None if network is None else address_range(ip_network(network))


def _only(value: int | None) -> Range:
    return None if value is None else (value, value)
