"""Community ID, version 1: the hash by which Zeek, Suricata and Elastic name one connection in both directions."""

from hashlib import sha1

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.networks import IPV4_BASE
from flowwarden_model.replies import ICMP, ICMPV6, TCP, UDP

_SCTP = 132
_UNKNOWN = -1
_HALF = pl.Series([2**64], dtype=pl.UInt128)
_VERSION = pl.Series(["1:"])


def _counterparts(pairs: dict[int, int]) -> NDArray[np.int32]:
    table = np.full(257, _UNKNOWN, np.int32)
    table[[*pairs, *pairs.values()]] = [*pairs.values(), *pairs]
    return table


# A request's type and its answer's stand in for the two ports. Any other type goes with its code, in one direction.
_ICMP_PAIRS = {
    ICMP: _counterparts({8: 0, 13: 14, 15: 16, 10: 9, 17: 18}),
    ICMPV6: _counterparts({128: 129, 130: 131, 133: 134, 135: 136, 139: 140, 144: 145}),
}


def community_ids(flows: pl.DataFrame, addresses: pl.Series) -> pl.Series:
    """`addresses` are the sources and then the destinations, parsed. Null where a part of the hash is unknown."""
    protocol, source_port, destination_port = (_numbers(flows[name]) for name in ("protocol", "src_port", "dst_port"))
    ported = (protocol == TCP) | (protocol == UDP) | (protocol == _SCTP)
    directed = np.zeros(flows.height, bool)
    for number, pairs in _ICMP_PAIRS.items():
        if (icmp := protocol == number).any():
            kind = _numbers(flows["icmp_type"])
            counterpart = pairs[kind]
            directed |= icmp & (counterpart == _UNKNOWN)
            source_port = np.where(icmp, kind, source_port)
            other = np.where(directed, _numbers(flows["icmp_code"]), counterpart)
            destination_port = np.where(icmp, other, destination_port)
            ported |= icmp

    known = (protocol != _UNKNOWN) & (~ported | ((source_port != _UNKNOWN) & (destination_port != _UNKNOWN)))
    if addresses.null_count():
        known &= addresses.is_not_null().to_numpy().reshape(2, -1).all(axis=0)
        addresses = addresses.fill_null(0)
    high = (addresses // _HALF).cast(pl.UInt64).to_numpy().reshape(2, -1)
    low = addresses.cast(pl.UInt64, wrap_numerical=True).to_numpy().reshape(2, -1)
    ports = np.stack([source_port, destination_port])

    backward = (low[0] > low[1]) | ((low[0] == low[1]) & (source_port > destination_port))
    backward = np.where(high[0] == high[1], backward, high[0] > high[1]) & ~directed
    high, low, ports = (np.where(backward, pair[::-1], pair).T for pair in (high, low, ports))

    ipv4 = ((high == 0) & (low >> 32 == IPV4_BASE >> 32)).all(axis=1)
    keys = np.full(flows.height, b"", object)
    layouts = (ipv4 * 2 + ported + 1) * known
    for layout in np.flatnonzero(np.bincount(layouts)[1:]):
        rows = np.flatnonzero(layouts == layout + 1)
        ends = low[rows].astype(">u4") if layout & 2 else np.stack([high[rows], low[rows]], axis=2).astype(">u8")
        fields = [np.zeros(len(rows), ">u2"), ends, protocol[rows].astype("<u2")]  # seed, addresses, protocol and pad
        if layout & 1:
            fields.append(ports[rows].astype(">u2"))
        packed = np.hstack([np.ascontiguousarray(field).view(np.uint8).reshape(len(rows), -1) for field in fields])
        keys[rows] = packed.view(f"V{packed.shape[1]}").ravel().tolist()
    digests = pl.Series([sha1(key).digest() if key else None for key in keys.tolist()], dtype=pl.Binary)
    return _VERSION + digests.bin.encode("base64")


def _numbers(column: pl.Series) -> NDArray[np.int32]:
    values = column.to_numpy()
    return (np.fmax(values, _UNKNOWN) if column.null_count() else values).astype(np.int32)
