"""Which end of a flow an alert names as its source."""

import polars as pl

from flowwarden_model.replies import is_reply

_SWAPPED = {
    f"{side}_{field}": f"{other}_{field}"
    for side, other in (("src", "dst"), ("dst", "src"))
    for field in ("ip", "port", "packets", "bytes")
}


def client_first(flows: pl.DataFrame) -> pl.DataFrame:
    """Turn each one-way reply round, so that the source is whoever began the exchange, and mark it in `reply`."""
    replies = is_reply(flows)
    reply = pl.Series("reply", replies)
    if not replies.any():
        return flows.hstack([reply])
    return flows.with_columns(
        reply, **{name: flows[other].zip_with(reply, flows[name]) for name, other in _SWAPPED.items()}
    )


def turned(flow: dict[str, object]) -> dict[str, object]:
    """One flow with its ends exchanged."""
    return {_SWAPPED.get(name, name): value for name, value in flow.items()}
