"""Expressions that several behaviours use, on channels and on rows."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.hosts import rows as layout
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import headers, ports

TCP, UDP = pl.col("protocol") == headers.TCP, pl.col("protocol") == headers.UDP
ICMP = pl.col("protocol").is_in([headers.ICMP, headers.ICMPV6])
OUTBOUND = pl.col("client_inside") & ~pl.col("server_inside")
INTERNAL = pl.col("client_inside") & pl.col("server_inside")
RECORDS = pl.col("records")
WEEK_OF_WORK = 7
MEGABYTE = 1e6
# A sampled record stands for many flows, but a few records must prove nothing.
MAX_UPSCALING = 10
SAMPLING_RATE = pl.col("sampling_rate").clip(1).cast(pl.Int64)
UPSCALING = SAMPLING_RATE.clip(1, MAX_UPSCALING)


def outcome(*outcomes: int) -> pl.Expr:
    return pl.any_horizontal(pl.col("outcome") == it for it in outcomes)


def marked(mark: int) -> pl.Expr:
    return pl.col("marks") & mark > 0


def on(table: NDArray[np.bool_], column: str = "port") -> pl.Expr:
    """Whether the port is in one of the tables of `ports`."""
    return _on(table.tobytes(), column)


@functools.lru_cache(64)
def _on(listing: bytes, column: str) -> pl.Expr:
    table = np.frombuffer(listing, np.bool_)
    most = bool(table[ports.NO_PORT - 1])  # then the others are the shorter list
    listed = pl.col(column).is_in(pl.Series(np.flatnonzero(table[: ports.NO_PORT] != most), dtype=pl.UInt16).implode())
    return ~listed if most else listed


# An attempt that failed, or that has failed unless another record answers it.
UNANSWERED = outcome(layout.FAILED, layout.REQUESTED)
SUCCEEDED = outcome(layout.OPENED, layout.CONTINUED, layout.ANSWERED)
# A new connection, or an exchange of datagrams, that is not known to have failed.
CALL = outcome(layout.OPENED, layout.REQUESTED) & ~pl.col("piece")
# A session that opened, and was too short for more than a login. Sizes through a proxy's port are not classed.
LOGIN = TCP & CALL & (pl.col("size") == layout.SMALL)
# A channel that tried and never got through. Datagrams that expect no answer have not failed.
DEAD = (pl.col("failures") > 0) & ~pl.col("answered") & ~(UDP & on(ports.SEND_ONLY_UDP))
# With sampling, a connection often leaves nothing but a lone ACK.
ALIVE = pl.col("answered") | ((pl.col("strays") > 0) & (pl.col("failures") == 0))
UNCLAIMED = ~pl.col("claimed")
THROUGH_PROXY = INTERNAL & TCP & on(ports.PROXY)


def reaching(channels: pl.DataFrame, name: str, least: float) -> pl.DataFrame:
    """Those with at least so much in a column. Where there are none, it costs a twentieth of a filter."""
    reached = channels[name].to_numpy() >= least
    return channels.filter(reached) if reached.any() else channels.clear()


def habit(day: DayTraffic, hosts: pl.Series, where: pl.Expr, **amounts: pl.Expr) -> pl.DataFrame:
    """For each host (`key`): on how many earlier `days` it was a client, and the highest daily total of each amount.

    Only the services that `where` picks are summed.
    """
    used = day.history.habits(hosts).filter(~pl.col("server_side"))
    daily = used.group_by("key", "days_ago").agg(**{name: it.filter(where).sum() for name, it in amounts.items()})
    known = daily.group_by("key").agg(pl.col(list(amounts)).max(), days=pl.len())
    return hosts.unique().to_frame("key").join(known, "key", "left").fill_null(0)


def beyond_habit(facts: Mapping[str, float], times: float) -> float:
    """So many times the fact `usual`; more until the fact `days` covers a week, with its full backup."""
    return times * facts["usual"] * (1 if facts["days"] >= WEEK_OF_WORK or facts["usual"] < 1e9 else 3)


def in_busy_hours(rows: pl.DataFrame, amount: str, *host: str) -> pl.DataFrame:
    """The rows of the hours that hold a fair share of a day's amount, so that an incident begins with the transfer."""
    hourly = pl.col(amount).sum().over(*host, pl.col("start") // layout.HOUR)
    return rows.filter(50 * hourly >= pl.col(amount).sum().over(host))


def evidence_of(day: DayTraffic, channels: pl.DataFrame, where: pl.Expr | bool = True, **more: Any) -> pl.DataFrame:
    """The rows of some channels, each with its channel's facts and questions, and the columns in `more`."""
    channels = channels.with_columns(**more)
    extra = [name for name in channels.columns if name.startswith(("fact_", "ask_")) or name in more]
    return day.rows(channels, *extra).filter(where)
