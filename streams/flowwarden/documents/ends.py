"""An alert's source is the client, so a one-way reply is reversed on the way into an alert, and back out of it."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.bytewise import Bytes, loop
from flowwarden.documents.columns import MISSING, SIZE_BITS, Codes, Mask
from flowwarden.flow.address_text import read_address
from flowwarden.flow.addresses import Halves
from flowwarden_model.flows.failures import mean_packet_size
from flowwarden_model.flows.headers import DIRECTION_COLUMNS, Headers, counts_of, direction_columns
from flowwarden_model.flows.reflection import is_fragment, is_reflected

_FIELDS = ("ip", "port", "bytes", "packets")
_SWAPPED = {
    f"{side}_{field}": f"{other}_{field}" for side, other in (("src", "dst"), ("dst", "src")) for field in _FIELDS
}


class Addresses(NamedTuple):
    """Each has two rows: the clients and the servers. An unknown address is 0 and 0."""

    high: Halves
    low: Halves
    known: Mask


@loop
def name_ends(headers: NDArray[np.void], counts: NDArray[np.float64]) -> None:
    """Turns headers to the direction in which alerts name the ends. Models do not read this direction.

    What may be a reflection attack is not reversed, since its supposed client is the victim.
    """
    for row in range(len(headers)):
        header = headers[row]
        if header["reply"] and (is_reflected(header, mean_packet_size(counts, row)) or is_fragment(header)):
            header["reply"] = False
            header["client_port"], header["service_port"] = header["service_port"], header["client_port"]


def named_headers(flows: pl.DataFrame) -> Headers:
    headers = Headers(flows)
    name_ends(headers.records, counts_of(flows))
    return headers


def with_named_ends(flows: pl.DataFrame) -> tuple[pl.DataFrame, Headers]:
    """The flows oriented as their `named_headers` are, and those."""
    headers = named_headers(flows)
    unoriented = flows.drop(DIRECTION_COLUMNS) if headers.from_columns else flows
    return unoriented.hstack(direction_columns(flows, headers)), headers


def read_addresses(text: Bytes, spans: Codes, headers: NDArray[np.void]) -> Addresses:
    """`spans` are the codes of JSON strings in `text`, in two rows: the sources and the destinations."""
    halves, known = np.empty((2, *spans.shape), np.uint64), np.empty(spans.shape, np.bool_)
    _read(text, spans, headers, halves.view(np.int64), known)
    return Addresses(halves[0], halves[1], known)


@loop
def _read(text: Bytes, spans: Codes, headers: NDArray[np.void], halves: Codes, known: Mask) -> None:
    for side in range(2):
        for row in range(len(headers)):
            span, end = spans[side, row], side ^ headers[row]["reply"]
            at, size = span >> SIZE_BITS, span & (1 << SIZE_BITS) - 1
            address = read_address(text, at + 1, at + size - 1) if span != MISSING else (False, 0, 0)  # in its quotes
            known[end, row], halves[0, end, row], halves[1, end, row] = address


def reversed_flow(flow: dict[str, object]) -> dict[str, object]:
    """One flow with its source and destination exchanged."""
    return {_SWAPPED.get(name, name): value for name, value in flow.items()}
