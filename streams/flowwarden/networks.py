"""Addresses as numbers, membership of networks, and which way a flow crosses the home network's edge."""

import functools
import socket
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

import polars as pl

Network = IPv4Network | IPv6Network

# IPv4 is numbered inside IPv6's ::ffff:0:0/96, so that one comparison serves both, and both spellings agree.
IPV4_BASE = 0xFFFF << 32
# These never cross a router, so they are at home whatever the setting says.
ON_LINK = tuple(map(ip_network, ("0.0.0.0/32", "224.0.0.0/24", "255.255.255.255/32", "::/128", "ff02::/16")))
DIRECTIONS = ("external", "inbound", "outbound", "internal")


def parse_addresses(text: pl.Series) -> pl.Series:
    """UInt128 numbers; null where the text is no address."""
    octets = [part.cast(pl.UInt8, strict=False) for part in text.str.splitn(".", 4).struct.unnest()]
    number = functools.reduce(lambda high, low: high * 256 + low, (octet.cast(pl.UInt64) for octet in octets))
    numbers = (number + IPV4_BASE).cast(pl.UInt128)
    if numbers.null_count() > text.null_count():
        others = text.filter(numbers.is_null()).drop_nulls().unique()
        parsed = pl.Series([_parse_ipv6(other) for other in others.to_list()], dtype=pl.UInt128)
        numbers = numbers.fill_null(text.replace_strict(others, parsed, default=None))
    return numbers.alias(text.name)


def _parse_ipv6(text: str) -> int | None:
    try:
        return int.from_bytes(socket.inet_pton(socket.AF_INET6, text.partition("%")[0]))
    except (OSError, ValueError):
        return None


def address_range(network: Network) -> tuple[int, int]:
    """The first and last number of a network, as `parse_addresses` numbers them."""
    base = IPV4_BASE if network.version == 4 else 0
    return base + int(network.network_address), base + int(network.broadcast_address)


def within(addresses: pl.Series, networks: Iterable[Network]) -> pl.Series:
    """Whether each address (text, or already parsed) lies in any of the networks. An unknown address does not."""
    numbers = parse_addresses(addresses) if addresses.dtype == pl.String else addresses
    starts, ends = _edges(tuple(networks))
    # An address is covered when more ranges have begun by it than have ended before it.
    covered = starts.search_sorted(numbers, "right") > ends.search_sorted(numbers, "left")
    return (covered & numbers.is_not_null()).alias(addresses.name)


@functools.lru_cache(maxsize=64)
def _edges(networks: tuple[Network, ...]) -> tuple[pl.Series, pl.Series]:
    ranges = pl.DataFrame(
        [address_range(network) for network in networks], schema={"start": pl.UInt128, "end": pl.UInt128}, orient="row"
    )
    return ranges["start"].sort(), ranges["end"].sort()


def at_home(addresses: pl.Series, home: Iterable[Network]) -> pl.Series:
    return within(addresses, (*home, *ON_LINK))


def direction(sources: pl.Series, destinations: pl.Series, home: Iterable[Network]) -> pl.Series:
    """ECS `network.direction`: internal, outbound, inbound or external (neither end is at home)."""
    inside = at_home(pl.concat([sources, destinations]), home).cast(pl.UInt8)
    return pl.Series("direction", DIRECTIONS).gather(inside[: len(sources)] * 2 + inside[len(sources) :])
