"""Series of calls that one program may have made, and the rhythm and sizes of each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowwarden.behaviours.groups import Groups
from flowwarden.hosts.frames import Columns
from flowwarden.hosts.keys import keys_of
from flowwarden.hosts.rows import FOLDED, HOUR, PROXIED, SECOND
from flowwarden_model.flows import ports

MIN_GAPS = 4
# Connections that open within this time of each other are one call.
BURST = SECOND // 5
# Servers whose calls differ in size by no more than this may be one program's.
SAME_SIZE = 1.15
_GAP_SHARES = (10, 25, 75, 90)

# Positions among the calls, each with the number of a series that it belongs to. Each series is in order of time.
Members = tuple[NDArray[np.intp], NDArray[np.int64]]


def by_channel(calls: Columns) -> list[Members]:
    """A series for each channel. Through a proxy there is one for each size of call, and each two sizes in a row."""
    direct, series = np.flatnonzero(~calls["server_inside"]), calls["channel"].astype(np.int64) * 256
    proxied = np.flatnonzero(calls["server_inside"] & (calls["size"] >= PROXIED))
    bands = (series[proxied] + calls["size"][proxied])[:, None] + (0, 1)
    return [(direct, series[direct]), (proxied.repeat(2), bands.ravel())]


def by_rotation(calls: Columns, among: NDArray[np.bool_]) -> Members:
    """A series for each set of servers that a client calls on one port; on the web's ports, with calls of one size."""
    places = np.flatnonzero(among & ~calls["server_inside"])
    channels = Groups.of_runs(calls, places, calls["channel"][places])
    (size,) = channels.quantiles(sizes := _sizes(channels), [0.5])
    (spread,) = channels.quantiles(np.abs(sizes - size.repeat(channels.sizes)), [0.5])
    service = keys_of(*map(channels.first, ("client", "protocol", "port")))
    web = ports.WEB_DNS_NTP.take(channels.first("port"))
    with np.errstate(invalid="ignore", divide="ignore"):
        steady = np.flatnonzero((spread / size <= SAME_SIZE - 1) | ~web)
    steady = steady[np.lexsort((size[steady], service[steady]))]
    this, before = steady[1:], steady[:-1]
    starts = np.ones(len(steady), np.bool_)
    starts[1:] = (service[this] != service[before]) | ((size[this] > SAME_SIZE * size[before]) & web[this])
    sets, series = starts.cumsum(), np.zeros(len(size), np.int64)
    series[steady] = (-1 - sets) * (np.bincount(sets)[sets] > 1)
    series = series.repeat(channels.sizes)
    rotating = np.flatnonzero(series)
    rotating = rotating[calls["start"][places[rotating]].argsort(kind="stable")]
    return places[rotating], series[rotating]


def rhythms(calls: Columns, *members: Members) -> tuple[Groups, Columns]:
    """The series with enough gaps, in order: their calls, and a value for each in `series` and in each other column.

    Spreads are relative to the median, so they are the same at any pace.
    """
    places, numbers = map(np.concatenate, zip(*members, strict=True))
    order = numbers.argsort(kind="stable")
    groups = Groups.of_runs(calls, places[order], numbers := numbers[order])
    enough = np.flatnonzero(groups.count(_steps(groups) >= BURST) >= MIN_GAPS)
    series, groups = numbers[groups.edges[enough]], groups.some(enough)
    steps, start, whole = _steps(groups), groups["start"], groups["marks"] & FOLDED == 0
    gap, *others = groups.quantiles(
        steps * (1 / SECOND), [0.5, *(share / 100 for share in _GAP_SHARES)], steps >= BURST
    )
    hours = np.diff(start // HOUR, prepend=-1) != 0
    hours[groups.edges[:-1]] = True
    table = {
        **{f"gap_{share}": it / gap for share, it in zip(_GAP_SHARES, others, strict=True)},
        "gap": gap,
        "gaps": groups.count(steps >= BURST),
        "calls": groups.reduced(np.add, groups["records"]),
        "bursts": groups.count((steps >= 0) & (steps < BURST)) / groups.count(whole),
        "span": (groups.reduced(np.maximum, start) - groups.first("start")) / SECOND,
        "active_hours": groups.count(hours),
    }
    for name, values in (("size", _sizes(groups)), ("answer", groups["received_bytes"] / groups["records"])):
        low, table[name], high = groups.quantiles(values, [0.25, 0.5, 0.75])
        table[f"{name}_spread"] = (high - low) / np.maximum(table[name], 1)
    table["seconds"] = groups.quantiles(groups["duration"].astype(np.float64), [0.5], whole)[0] / 1000
    return groups, {"series": series} | {name: column.round(6) for name, column in table.items()}


def _steps(series: Groups) -> NDArray[np.int64]:
    """The time since the call before, or -1. Summed calls lie between the whole ones of their hour and the next's."""
    whole, steps = series["marks"] & FOLDED == 0, np.diff(series["start"], prepend=0)
    steps[1:][~(whole[1:] & whole[:-1])] = -1
    steps[series.edges[:-1]] = -1
    return steps


def _sizes(calls: Groups) -> NDArray[Any]:
    """Where a sensor sees only the server's side, that side's bytes stand for the call's size."""
    sent = calls["sent_bytes"]
    return np.asarray(np.where(sent > 0, sent, calls["received_bytes"]) / calls["records"])
