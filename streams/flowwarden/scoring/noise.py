"""Which flows anyone on the Internet can cause at will."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden_model.compiled import loop
from flowwarden_model.flows.failures import Mask, tcp_outcome
from flowwarden_model.flows.headers import BYTES_BACK, PACKETS, PACKETS_BACK, RST, SYN, Headers, counts_of

# A probe is one datagram and its retries.
PROBE_PACKETS = 4


class Noise(NamedTuple):
    outside: Mask  # an outside host began it, or sent it, or may have provoked it
    probe: Mask  # and nothing came of it


def outside_noise(flows: pl.DataFrame, headers: Headers, client_at_home: Mask, server_at_home: Mask) -> Noise:
    """Takes the flows' `named_headers`. An end with no address must count as at home."""
    facts, noise = np.zeros((3, flows.height), np.bool_), np.empty((2, flows.height), np.bool_)
    facts[1], facts[2] = client_at_home, server_at_home
    if (denied := flows.get_column("denied", default=None)) is not None and denied.null_count() < flows.height:
        facts[0] = denied.fill_null(False).to_numpy()
    _fill(headers.records, counts_of(flows), facts, noise)
    return Noise(*noise)


@loop
def _fill(headers: NDArray[np.void], counts: NDArray[np.float64], facts: Mask, noise: Mask) -> None:
    for row in range(len(headers)):
        noise[0, row], noise[1, row] = noise_of(headers[row], counts, row, facts[0, row], facts[1, row], facts[2, row])


def noise_of(
    header: Any, counts: NDArray[np.float64], row: int, denied: bool, client_at_home: bool, server_at_home: bool
) -> tuple[bool, bool]:
    """One record's, for compiled code, in the order of `Noise`."""
    failed, _, stray, completed = tcp_outcome(header, counts, row)
    # A probe from a low port reads as a server's reply, and the reset that it earns as a client's request.
    reset = header["one_way"] and stray and header["flags"] & (SYN | RST) == RST
    outside = not client_at_home or (not server_at_home and (header["reply"] or reset))
    if header["tcp"]:
        empty = failed or stray or (header["reply"] and not completed)
    else:  # unknown counts are NaN, so every comparison with them is false
        answered = counts[PACKETS_BACK, row] > 0 or counts[BYTES_BACK, row] > 0
        empty = counts[PACKETS, row] <= PROBE_PACKETS and not answered and (not header["reply"] or header["icmp"])
    return outside, outside and (empty or denied)
