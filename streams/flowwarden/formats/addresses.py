"""Addresses in one spelling: dotted IPv4, and lower-case compressed IPv6. IPv4 mapped into IPv6 is IPv4."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.bytewise import Bytes, loop, trimmed
from flowwarden.flow.address_text import MAX_TEXT, is_ipv4, read_ipv4, read_ipv6, write_address
from flowwarden.flow.networks import IPV4_BASE
from flowwarden.formats.arrow import text_series
from flowwarden.formats.cells import TEXT, UNICODE, Cells, Column, Heap, cell_at, opened
from flowwarden.formats.numbers import BLANKS

NONE, IPV4, IPV6, ZERO_IPV4, ZERO_IPV6, NO_ADDRESS = range(6)


class Addresses(NamedTuple):
    text: Column
    kinds: NDArray[np.uint8]
    halves: Cells  # a row of high halves and one of low ones, which are 0 where there is no address
    seen: int  # a bit for each kind among them


def read_addresses(column: Column) -> Addresses:
    addresses = _respelled(column)
    if addresses.seen >> NO_ADDRESS:
        rows, cells = addresses.kinds == NO_ADDRESS, column.cells.copy()
        cells[rows] = column.take(rows).reworded(lambda it: None if it.strip().lower() in BLANKS else it.strip()).cells
        return _respelled(Column(column.heap, cells))
    return addresses


def respelled_addresses(texts: pl.Series) -> pl.Series:
    """Null for what is no address."""
    return text_series([read_addresses(Heap().column_of_text(texts)).text])[0]


def _respelled(column: Column) -> Addresses:
    heap, size = column.heap, len(column.cells)
    texts, kinds, halves = np.empty(size, np.int64), np.empty(size, np.uint8), np.empty((2, size), np.int64)
    heap.used, seen = _respell(heap.reserve(size * MAX_TEXT), heap.used, column.cells, texts, kinds, halves)
    return Addresses(Column(heap, texts), kinds, halves, seen)


@loop
def _respell(
    heap: Bytes, used: int, cells: Cells, texts: Cells, kinds: NDArray[np.uint8], halves: Cells
) -> tuple[int, int]:
    seen = 0
    for row in range(len(cells)):
        cell_kind, at, end = opened(cells[row])
        at, end = trimmed(heap, at, end)
        number = read_ipv4(heap, at, end)
        is_dotted = number >= 0  # and so in its one spelling
        is_address, high, low = (True, 0, IPV4_BASE | number) if is_dotted else read_ipv6(heap, at, end)
        if (cell_kind != TEXT and cell_kind != UNICODE) or not is_address:
            kind, texts[row] = NO_ADDRESS if cell_kind and (cell_kind != TEXT or at < end) else NONE, 0
            high = low = 0
        else:
            if is_ipv4(high, low):
                kind = ZERO_IPV4 if low == IPV4_BASE else IPV4
            else:
                kind = IPV6 if high or low else ZERO_IPV6
            if not is_dotted:
                at, end = used, write_address(high, low, heap, used)
                used = end
            texts[row] = cell_at(at, end - at, TEXT)
        kinds[row], halves[0, row], halves[1, row], seen = kind, high, low, seen | 1 << kind
    return used, seen
