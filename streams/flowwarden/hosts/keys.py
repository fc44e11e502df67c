"""Hosts, channels and networks as 64-bit keys. The hash is our own and is stored, so it must never change.

Each function takes single numbers inside compiled code, and arrays outside it.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowwarden_model.compiled import loop

Keys = NDArray[np.uint64]
Places = NDArray[np.int32]

_ODD, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_IPV4_MARK = np.uint64(0xFFFF)


def mix(key: Any, value: Any) -> Any:
    """A key for the pair. `key` is unsigned and has 64 bits; `value` is any whole number."""
    key = (key ^ (key >> _HALF)) * _ODD + np.uint64(value)
    key = (key ^ (key >> _HALF)) * _MIXER
    return key ^ (key >> _HALF)


def host_key(site: Any, high: Any, low: Any) -> Any:
    """One address at two sites is two hosts."""
    return mix(mix(high, low), site)


def is_ipv4(high: Any, low: Any) -> Any:
    return (high == 0) & (low >> _HALF == _IPV4_MARK)


def network_key(site: Any, high: Any, low: Any) -> Any:
    """The key of an address's /24, or in IPv6 its /48."""
    return host_key(site, high >> np.uint64(16), (low >> np.uint64(8)) * np.uint64(is_ipv4(high, low)))


def block_of(high: Keys, low: Keys) -> Keys:
    """A number for each address's /16, or in IPv6 its /32."""
    return np.where(is_ipv4(high, low), low >> np.uint64(16), high >> _HALF | np.uint64(1 << 62))


def service_key(host: Any, protocol: Any, port: Any) -> Any:
    return mix(host, np.uint64(protocol) << np.uint64(16) | np.uint64(port))


def partition_of(key: Any, partitions: int) -> Any:
    return (key >> _HALF) * np.uint64(partitions) >> _HALF


def name_key(name: str | None) -> int:
    """An exporter's or a site's name in 32 bits; 0 for none."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=4).digest()) if name else 0


@loop
def slot_of(table: Keys, size: int, key: np.uint64) -> int:
    """Where a key is, or belongs, in the first `size` slots of a hash table. `size` is a power of two; 0 is empty."""
    slot = np.int64(key >> np.uint64(8)) & (size - 1)
    while table[slot] != 0 and table[slot] != key:
        slot = (slot + 1) & (size - 1)
    return int(slot)


def table_size(keys: int) -> int:
    """Enough slots for a hash table to stay under half full."""
    size = 16
    while size <= 2 * keys:
        size *= 2
    return size


def keys_of(first: NDArray[Any], *others: NDArray[Any]) -> Keys:
    """The first column, mixed with each of the others in turn. There must be others, unless it holds keys already."""
    keys = first.astype(np.uint64)
    for column in others:
        _mix_into(keys, column.astype(np.uint64))
    return keys


@loop
def _mix_into(keys: Keys, values: Keys) -> None:
    for at in range(len(keys)):
        keys[at] = mix(keys[at], values[at])


def numbered(keys: Keys) -> Places:
    """The same number for equal keys, counting from 0 in the order in which they first come."""
    size, groups = table_size(len(keys)), np.empty(len(keys), np.int32)
    _number(keys, np.zeros(size, np.uint64), np.empty(size, np.int32), groups)
    return groups


@loop
def _number(keys: Keys, table: Keys, numbers: Places, groups: Places) -> None:
    count = 0
    for at in range(len(keys)):
        key = keys[at] | np.uint64(1)
        slot = slot_of(table, len(table), key)
        if table[slot] == 0:
            table[slot], numbers[slot] = key, count
            count += 1
        groups[at] = numbers[slot]


def is_among(keys: Keys, wanted: Keys) -> NDArray[np.bool_]:
    """Like `np.isin`, which would sort them."""
    groups = numbered(np.concatenate([wanted, keys]))
    return np.asarray(groups[len(wanted) :] <= groups[: len(wanted)].max(initial=-1))


def grouped(keys: Keys) -> tuple[Places, Places]:
    """Positions in `keys` with equal keys together, each group in its old order; and the groups' edges among them."""
    groups = numbered(keys)
    order, edges = np.empty_like(groups), np.zeros(groups.max(initial=-1) + 3, np.int32)
    _put_together(groups, order, edges)
    return order, edges[:-1]


@loop
def _put_together(groups: Places, order: Places, edges: Places) -> None:
    for group in groups:
        edges[group + 2] += 1
    for at in range(2, len(edges)):
        edges[at] += edges[at - 1]
    for at in range(len(groups)):
        order[edges[groups[at] + 1]] = at
        edges[groups[at] + 1] += 1


def totals(keys: Keys, amounts: NDArray[np.int64]) -> tuple[Keys, NDArray[np.int64]]:
    """Each key once, with the sum of its amounts."""
    order, edges = grouped(keys)
    return keys[order[edges[:-1]]], np.add.reduceat(amounts.take(order, axis=0), edges[:-1])
