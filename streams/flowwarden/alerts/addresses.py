"""The addresses of a few rows as keys that numpy can compare and search, and that hold the bytes to be hashed.

`networks` does the like for whole batches, in polars, whose set-up alone would cost more than a batch's alerts.
"""

import functools
from collections.abc import Iterable, Sequence
from socket import AF_INET, AF_INET6, inet_pton

import numpy as np
from numpy.typing import NDArray

from flowwarden.networks import IPV4_BASE, ON_LINK, Network, address_range

Keys = NDArray[np.bytes_]

# A first byte of 1, then the address as IPv6. All zeros stand for no address, which so lies in no network.
WIDTH = 17
KEY = np.dtype(f"S{WIDTH}")
_KNOWN = 1 << 128
IPV4_PREFIX = (_KNOWN + IPV4_BASE).to_bytes(WIDTH)[:-4]


def address_keys(texts: Sequence[str | None]) -> Keys:
    return np.frombuffer(b"".join(map(_key, texts)), KEY)


@functools.lru_cache(1 << 15)
def _key(text: str | None) -> bytes:
    try:
        if text and ":" in text:
            return b"\1" + inet_pton(AF_INET6, text.partition("%")[0])
        return IPV4_PREFIX + inet_pton(AF_INET, text or "")
    except (OSError, ValueError):
        return bytes(WIDTH)


def key_range(network: Network) -> tuple[bytes, bytes]:
    """The first key in a network, and the first one after it."""
    first, last = address_range(network)
    return (_KNOWN + first).to_bytes(WIDTH), (_KNOWN + last + 1).to_bytes(WIDTH)


class Home:
    def __init__(self, networks: Iterable[Network]) -> None:
        firsts, afters = np.sort(np.array([key_range(it) for it in (*networks, *ON_LINK)], KEY).T)
        self._edges = np.sort(np.concatenate([firsts, afters]))
        # An address is at home when more networks have begun by it than have ended.
        inside = firsts.searchsorted(self._edges, "right") > afters.searchsorted(self._edges, "right")
        self._inside = np.concatenate([[False], inside])

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        return self._inside[self._edges.searchsorted(keys, "right")]
