"""Community ID, version 1: the hash by which Zeek, Suricata and Elastic name one connection in both directions."""

from base64 import b64encode
from hashlib import sha1

import numpy as np
from numpy.typing import NDArray

from flowwarden.bytewise import Bytes, loop
from flowwarden.documents.columns import Codes, Mask
from flowwarden.documents.ends import Addresses
from flowwarden.documents.template import Rendered
from flowwarden.flow.addresses import Halves
from flowwarden.flow.networks import IPV4_BASE
from flowwarden_model.arrays import Vector
from flowwarden_model.flows.headers import ICMPV6, TCP, UDP, UNKNOWN
from flowwarden_model.flows.ports import NO_PORT

DIGITS = 27  # between "1:" and "="

_SCTP = 132
_LONGEST = 2 + 16 + 16 + 2 + 4  # the seed, the addresses, the protocol and the ports
_IPV4, _HALF = np.uint64(IPV4_BASE >> 32), np.uint64(32)

_digest = type(sha1()).digest


def _counterparts(pairs: dict[int, int]) -> NDArray[np.int32]:
    table = np.full(UNKNOWN + 1, NO_PORT, np.int32)
    table[[*pairs, *pairs.values()]] = [*pairs.values(), *pairs]
    return table


# A request's type and its answer's stand in for the two ports. Any other type goes with its code, in one direction.
_ICMP_PAIRS = np.stack(
    [
        _counterparts({8: 0, 13: 14, 15: 16, 10: 9, 17: 18}),
        _counterparts({128: 129, 130: 131, 133: 134, 135: 136, 139: 140, 144: 145}),
    ]
)


def community_ids(headers: NDArray[np.void], addresses: Addresses, icmp_codes: Vector) -> tuple[bytes, Mask]:
    """Each flow's DIGITS and a byte more, end to end; and whether every part of its hash is known."""
    rows, known = len(headers), addresses.known[0] & addresses.known[1]
    hashed, edges = np.empty(rows * _LONGEST, np.uint8), np.zeros(rows + 1, np.int64)
    _pack(headers, addresses.high, addresses.low, icmp_codes, known, hashed, edges)
    # A byte after each digest keeps the rows apart in base64.
    return b64encode(b"\0".join(map(_digest, map(sha1, Rendered(hashed.tobytes(), edges).each()))) + b"\0"), known


@loop
def _pack(
    headers: NDArray[np.void], high: Halves, low: Halves, icmp_codes: Vector, known: Mask, out: Bytes, edges: Codes
) -> None:
    """Writes what is hashed of each flow, and clears `known` where that lacks a part."""
    at = 0
    for row in range(len(headers)):
        header = headers[row]
        protocol, first, directed = header["protocol"], 0, False
        port, other_port = int(header["client_port"]), int(header["service_port"])
        if header["icmp"]:
            # A type belongs to the end that sent the record, whichever began the exchange.
            first, kind = int(header["reply"]), int(header["icmp_type"])
            counterpart = int(_ICMP_PAIRS[int(protocol == ICMPV6), kind])
            directed = counterpart == NO_PORT
            code = int(icmp_codes[row]) if icmp_codes[row] >= 0 else NO_PORT
            port, other_port = kind if kind < UNKNOWN else NO_PORT, code if directed else counterpart
        has_ports = protocol in (TCP, UDP, _SCTP) or header["icmp"]
        known[row] &= protocol < UNKNOWN and not (has_ports and max(port, other_port) >= NO_PORT)

        one, other = (high[first, row], low[first, row]), (high[1 - first, row], low[1 - first, row])
        if not directed and (port > other_port if one == other else one > other):
            one, other, port, other_port = other, one, other_port, port
        ipv4 = one[0] | other[0] == 0 and one[1] >> _HALF == _IPV4 and other[1] >> _HALF == _IPV4
        at = _put(0, 2, out, at)
        for address in (one, other):
            at = _put(address[1], 4 if ipv4 else 8, out, _put(address[0], 0 if ipv4 else 8, out, at))
        at = _put(protocol << 8, 2, out, at)
        edges[row + 1] = at = _put(port << 16 | other_port, 4 * has_ports, out, at)


def _put(number: int | np.uint64, size: int, out: Bytes, at: int) -> int:
    """In network order."""
    for place in range(size):
        out[at + place] = np.uint64(number) >> np.uint64(8 * (size - 1 - place)) & np.uint64(0xFF)
    return at + size
