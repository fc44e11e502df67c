"""The behaviours, and the evidence that proves each.

A rule looks at one cell: some hosts and a service, in one fixed window of event time. More evidence never undoes a
proof, so the cells that fire do not depend on the order in which flows arrive.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from flowwarden.incidents import ports
from flowwarden.incidents.keys import DAY, HOUR, MINUTE, SECOND, Keys, mix
from flowwarden_model.replies import TCP

SCANNED_PORTS = 15
SWEPT_HOSTS, SWEPT_EVERYDAY_HOSTS = 25, 100
FLOOD_FLOWS, FLOOD_HINTS = 500, 5000
GUESSES = 20
FAILURES, FAILURE_SPELLS, FAILURE_BURST = 20, 4, 100
BEATS, SHORTEST_BEAT, BEAT_SPREAD = 10, 5, 1.5
VERDICTS = 10


@dataclass(frozen=True)
class Family:
    """Fired cells that agree on `key` are one incident, so a scan of a whole network is not one for each host."""

    name: str
    key: tuple[str, ...]

    @property
    def by_client(self) -> bool:
        return "client" in self.key


SCAN = Family("scan", ("client",))
FLOOD = Family("flood", ("server", "protocol"))
GUESSING = Family("password_guessing", ("client", "port"))
FAILING = Family("failed_connections", ("server", "protocol", "port"))
BEACONING = Family("beaconing", ("server", "protocol", "port"))
FLAGGED = Family("model_verdicts", ("client",))
FAMILIES = {family.name: family for family in (SCAN, FLOOD, GUESSING, FAILING, BEACONING, FLAGGED)}


@dataclass(frozen=True)
class Rule:
    name: str
    family: Family
    key: tuple[str, ...]
    window: int
    # No cell with less weight than this can fire, so nearly all are passed over at the price of one count.
    least: int
    # Given unexcused evidence with a `cell` column, the cells that it proves.
    proves: Callable[[pl.DataFrame], pl.Series]
    protocol: int | None = None

    def cells(self, columns: dict[str, np.ndarray]) -> Keys:
        """The next window's cell is the next number."""
        return mix(*(columns[name] for name in self.key)) + (columns["first"] // self.window).view(np.uint64)


def unexcused(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the evidence of each minute in which the same hosts mostly succeeded, as busy gateways and servers do."""
    if rows["weight"].min() > 0:  # type: ignore[operator]
        return rows
    minute = pl.Series("minute", mix(rows["cell"].to_numpy(), rows["first"].to_numpy() // MINUTE))
    weight = pl.col("weight").cast(pl.Int64)
    return rows.hstack([minute]).filter((weight > 0) & (weight.sum().over("minute") > 0))


def _having(rows: pl.DataFrame, condition: pl.Expr) -> pl.Series:
    return rows.group_by("cell").agg(proved=condition).filter("proved")["cell"]


def _total(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64).sum()


def _port_scan(rows: pl.DataFrame) -> pl.Series:
    traced = ports.TRACEROUTE.take(rows["port"].to_numpy()) & (rows["protocol"] != TCP).to_numpy()
    probes = rows.select("cell", "port").filter(~traced & (rows["bulk"].to_numpy() == 0))
    return _having(probes, pl.col("port").n_unique() >= SCANNED_PORTS)


def _sweep(rows: pl.DataFrame) -> pl.Series:
    # A browser that has lost its link fails to reach dozens of servers.
    needed = np.where(ports.EVERYDAY.take(rows["port"].to_numpy()), SWEPT_EVERYDAY_HOSTS, SWEPT_HOSTS)
    probes = rows.select("cell", "server", needed=needed).filter(rows["bulk"] == 0)
    return _having(probes, pl.col("server").n_unique() >= pl.col("needed").first())


def _flood(needed: int) -> Callable[[pl.DataFrame], pl.Series]:
    def proves(rows: pl.DataFrame) -> pl.Series:
        # Small probes from one host to many ports are a scan. So a flood has one port, or a payload, or many sources.
        load = rows.group_by("cell", target=pl.when(pl.col("bulk") == 0).then("port")).agg(_total("weight"))
        loaded = load.filter(pl.col("weight") >= needed)["cell"].unique()
        others = rows.select("cell", "client").filter(~rows["cell"].is_in(loaded.implode()))
        return pl.concat([loaded, _having(others, pl.col("client").n_unique() >= needed)])

    return proves


def _failing(rows: pl.DataFrame) -> pl.Series:
    # A browser tries several times at once and gives up; something that is broken or infected keeps at it.
    lasting = (pl.col("first") // (10 * SECOND)).n_unique() >= FAILURE_SPELLS
    return _having(rows, (_total("flows") >= FAILURE_BURST) | ((_total("flows") >= FAILURES) & lasting))


def _at_least(flows: int) -> Callable[[pl.DataFrame], pl.Series]:
    return lambda rows: _having(rows, _total("flows") >= flows)


def _beating(rows: pl.DataFrame) -> pl.Series:
    """A run of gaps between calls, the longest little longer than the shortest."""
    calls = rows.select("cell", second=pl.col("first") // SECOND).unique().sort("cell", "second")
    gap = pl.when(pl.col("cell") == pl.col("cell").shift()).then(pl.col("second").diff()).otherwise(0)
    shortest, longest = gap.rolling_min(BEATS), gap.rolling_max(BEATS)
    return calls.filter((shortest >= SHORTEST_BEAT) & (longest <= BEAT_SPREAD * shortest + 1))["cell"].unique()


_PAIR, _TARGET = ("client", "server", "protocol"), ("server", "protocol")
# By the pool of evidence that they read.
RULES = {
    "failures": (
        Rule("flood", FLOOD, _TARGET, MINUTE, FLOOD_FLOWS, _flood(FLOOD_FLOWS)),
        Rule("port_scan", SCAN, _PAIR, HOUR, SCANNED_PORTS, _port_scan),
        Rule("sweep", SCAN, ("client", "protocol", "port"), 10 * MINUTE, SWEPT_HOSTS, _sweep),
        Rule("failed_connections", FAILING, (*_PAIR, "port"), HOUR, FAILURES, _failing, TCP),
    ),
    "hints": (Rule("flood", FLOOD, _TARGET, MINUTE, FLOOD_HINTS, _flood(FLOOD_HINTS)),),
    "logins": (Rule("password_guessing", GUESSING, (*_PAIR, "port"), 10 * MINUTE, GUESSES, _at_least(GUESSES)),),
    "beats": (Rule("beaconing", BEACONING, (*_PAIR, "port"), DAY, BEATS + 1, _beating),),
    "verdicts": (Rule("model_verdicts", FLAGGED, ("client",), 10 * MINUTE, VERDICTS, _at_least(VERDICTS)),),
}
