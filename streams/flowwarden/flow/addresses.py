"""Addresses as numbers: the high and low 64 bits of an IPv6 address, with IPv4 mapped into ::ffff:0:0/96."""

import functools
from ipaddress import IPv4Address, IPv6Address, ip_network

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.bytewise import BLOCK, Bytes, bytes_equal, loop, lowest_bit
from flowwarden.flow.address_text import read_address
from flowwarden.flow.networks import Network

Halves = NDArray[np.uint64]

# For a caller that asks, the decoder leaves each address's halves in these columns, as signed numbers. Code that
# changes an address must drop them.
HALF_COLUMNS = {"src_ip": ("src_ip high", "src_ip low"), "dst_ip": ("dst_ip high", "dst_ip low")}
_SPACE = ord(" ")


def halves_of(flows: pl.DataFrame, field: str) -> tuple[Halves, Halves]:
    """Of `src_ip` or `dst_ip`. The text is parsed only for a table that lacks HALF_COLUMNS."""
    if HALF_COLUMNS[field][0] not in flows.columns:
        return address_numbers(flows.get_column(field))
    high, low = (flows.get_column(name).to_numpy(writable=True).view(np.uint64) for name in HALF_COLUMNS[field])
    return high, low


def address_numbers(addresses: pl.Series) -> tuple[Halves, Halves]:
    """The high and low halves of addresses that are spelled as a flow table spells them. Null gives 0 and 0."""
    halves = np.zeros((2, len(addresses)), np.uint64)
    if addresses.null_count() < len(addresses):
        text = addresses.fill_null("") if addresses.has_nulls() else addresses
        joined = text.str.join(" ").cast(pl.Binary).item() + b" " * 2 * BLOCK
        _parse(np.frombuffer(joined, np.uint8), halves.view(np.int64))
    return halves[0], halves[1]


def address_of(high: int, low: int) -> IPv4Address | IPv6Address:
    address = IPv6Address(int(high) << 64 | int(low))
    return address.ipv4_mapped or address


@functools.lru_cache(1 << 14)
def address_text(high: int, low: int) -> str:
    return str(address_of(high, low))


def smallest_network(first: IPv4Address | IPv6Address, last: IPv4Address | IPv6Address) -> Network:
    """The smallest one that holds two addresses of the same family."""
    return ip_network((first, first.max_prefixlen - (int(first) ^ int(last)).bit_length()), strict=False)


@loop
def _parse(text: Bytes, halves: NDArray[np.int64]) -> None:
    """A space follows each address. Text that is no address gives 0 and 0."""
    at = 0
    for row in range(halves.shape[1]):
        end = at
        while not bytes_equal(text, end, _SPACE):
            end += BLOCK
        end += lowest_bit(bytes_equal(text, end, _SPACE))
        _, halves[0, row], halves[1, row] = read_address(text, at, end)
        at = end + 1
