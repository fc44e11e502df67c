"""Which rows go when room is short. Rows are put in crowds, and a crowd can only push out its own."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.flow.networks import NetworkSet
from flowwarden.hosts.channels import summarise
from flowwarden.hosts.history import HEAVY_BYTES, LASTING
from flowwarden.hosts.keys import Keys, host_key, mix, network_key, totals
from flowwarden.hosts.rows import SERVER_SIDE, Rows, owner_key
from flowwarden.hosts.storage import spans
from flowwarden_model.compiled import loop
from flowwarden_model.flows.ports import FIRST_REGISTERED

# A host with no more rows than this is a passer-by: a forged source, or a target of someone's sweep.
PASSER_BY_ROWS = 4
# A channel with fewer rows than this that was answered is routine, and the least likely to be evidence.
ROUTINE_ROWS = 6
# How much of a crowd's room goes to routine channels, and to the passers-by at one service of one network.
ROUTINE_SHARE, PASSER_BY_SHARE = 1 / 4, 1 / 16
# A crowd that is over its limit is cut to this share of it, so that it is not cut again at once.
REFILL = 0.75


def thinned(rows: Rows, home: NetworkSet, crowd_limit: int, total_limit: int) -> tuple[Rows, int]:
    """Compacted rows within both limits, and how many records were dropped. Channels are kept or dropped whole.

    A host's channels form four crowds: failing or answered, and used once or repeatedly. So its own sweep cannot push
    out its beacon. Passers-by form one crowd for each network and service that they call, and one of them all.
    Inside clients, outside clients and servers are three pools, so a flood's sources and targets never crowd the first.
    """
    if len(rows) <= total_limit and _passing_rows(rows, crowd_limit) <= crowd_limit * PASSER_BY_SHARE:
        return rows, 0
    channels = summarise(rows)[0]
    heads, server_side = rows.take(channels["begin"]), channels["server_side"]
    lengths = channels["end"] - channels["begin"]
    host = np.where(server_side, channels["server"], channels["client"])
    peers = np.where(
        server_side, network_key(heads["site"], heads["client_high"], heads["client_low"]), channels["network"]
    )
    answered = channels["successes"] > 0
    light = (channels["longest"] < LASTING) & (channels["sent_bytes"] + channels["received_bytes"] < HEAVY_BYTES)
    single = (lengths < ROUTINE_ROWS) & light
    table = pl.DataFrame(
        {
            "channel": np.arange(len(channels)),
            "rows": lengths.astype(np.int64),
            "lot": mix(channels["key"], 0),
            "host": host,
            "own": mix(host, 4 * server_side + 2 * answered + single),
            "target": mix(peers, np.where(channels["port"] < FIRST_REGISTERED, channels["port"], 0)),
            "light": light,
            "pool": np.where(server_side, 2, home.holds_numbers(heads["client_high"], heads["client_low"])),
            "share": np.where(answered & single, ROUTINE_SHARE, 1),
        }
    ).with_columns(host_rows=pl.col("rows").sum().over("host"))
    passing = (pl.col("host_rows") <= PASSER_BY_ROWS) & pl.col("light")
    table = table.with_columns(
        crowd=pl.when(passing).then(pl.col("pool").cast(pl.UInt64)).otherwise("own"),
        share=pl.when(passing).then(1).otherwise("share"),
    )
    passers_by = _within(table.filter(passing), "target", pl.lit(crowd_limit * PASSER_BY_SHARE))
    table = pl.concat([table.filter(~passing), passers_by])
    pool_limit = _fair_limit(table.with_columns(crowd="pool", share=1), total_limit)
    table = pl.concat(
        _within(pool, "crowd", (pl.col("share") * _fair_limit(pool, pool_limit)).clip(upper_bound=crowd_limit))
        for pool in table.partition_by("pool") or [table]
    )
    if table.height == len(channels):
        return rows, 0
    kept = channels.take(np.sort(table["channel"].to_numpy()))
    dropped = channels["flows"].sum(where=~server_side) - kept["flows"].sum(where=~kept["server_side"])
    return rows.take(spans(kept["begin"], kept["end"])), int(dropped)


def _passing_rows(rows: Rows, crowd_limit: int) -> int:
    """The rows of passers-by, at most; or all rows, if a host has more than one crowd may. This is the quick check."""
    hosts, lengths = np.empty(len(rows), np.uint64), np.empty(len(rows), np.int64)
    runs = _runs_of_hosts(rows, hosts, lengths)
    sizes = totals(hosts[:runs], lengths[:runs])[1]
    return len(rows) if (sizes > crowd_limit).any() else int(sizes[sizes <= PASSER_BY_ROWS].sum())


@loop
def _runs_of_hosts(rows: Rows, hosts: Keys, lengths: NDArray[np.int64]) -> int:
    runs = 0
    for at in range(len(rows)):
        row = rows[at]
        serving = row["marks"] & SERVER_SIDE
        host = host_key(row["site"], row["server_high"], row["server_low"]) if serving else owner_key(row)
        if not runs or hosts[runs - 1] != host:
            hosts[runs], lengths[runs] = host, 0
            runs += 1
        lengths[runs - 1] += 1
    return runs


def _within(table: pl.DataFrame, crowd: str, limit: pl.Expr) -> pl.DataFrame:
    """Passers-by that came again go last. Otherwise a channel's key decides, so that the same ones stay each time."""
    over = pl.col("rows").sum().over(crowd) > limit
    if not table.select(over.any()).item():
        return table
    crowded = table.filter(over).sort("host_rows", "lot", descending=True)
    return pl.concat([table.filter(~over), crowded.filter(pl.col("rows").cum_sum().over(crowd) <= REFILL * limit)])


def _fair_limit(table: pl.DataFrame, total_limit: float) -> float:
    """The highest limit for every crowd, weighed by its share, under which all fit: max-min fairness."""
    if table["rows"].sum() <= total_limit:
        return float("inf")
    crowds = table.group_by("crowd").agg(pl.col("rows").sum(), pl.col("share").first())
    sizes, shares = crowds["rows"].to_numpy(), crowds["share"].to_numpy()
    limits = np.geomspace(1, total_limit / ROUTINE_SHARE, 100)
    return max((float(it) for it in limits if np.minimum(sizes, it * shares).sum() <= total_limit), default=1.0)
