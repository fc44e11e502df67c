"""Generated series of calls as the channel model sees them: through host memory's own code, and on a made-up site."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from flowwarden.behaviours import beaconing, rhythm
from flowwarden.behaviours.behaviour import COMMON_HOSTS
from flowwarden.behaviours.channel_features import features
from flowwarden.flow.networks import Home
from flowwarden.hosts.compaction import compacted
from flowwarden.hosts.frames import frame_of
from flowwarden.hosts.history import EarlierDays
from flowwarden.hosts.rows import DAY, OPENED, ROW, SECOND, Rows
from flowwarden.hosts.traffic import DayTraffic
from flowwarden.learning.channels import programs
from flowwarden.learning.channels.programs import Calls, Random

SERIES_AT_ONCE = 2000


def attacks(count: int, random: Random) -> pl.DataFrame:
    """The features of those among `count` generated beacons that `beaconing` would put to the model."""
    return features(_on_a_site(_series([programs.implant] * count, random), random, attack=True))


def ordinary(count: int, random: Random) -> pl.DataFrame:
    kinds, weights = list(programs.ORDINARY), np.array(list(programs.ORDINARY.values()))
    chosen = [kinds[number] for number in random.choice(len(kinds), count, p=weights / weights.sum())]
    return features(_on_a_site(_series(chosen, random), random, attack=False))


def _series(makers: Sequence[Callable[[Random], Calls]], random: Random) -> pl.DataFrame:
    tables = []
    for start in range(0, len(makers), SERIES_AT_ONCE):
        part = makers[start : start + SERIES_AT_ONCE]
        made = [make(random) for make in part]
        day = DayTraffic(0, compacted(_rows(made, random)), Home([]), EarlierDays(0, []))
        calls = beaconing.calls_of(day, day.channels)
        facts = rhythm.rhythms(calls, (np.arange(len(calls["start"])), calls["client_low"].astype(np.int64)))[1]
        found = frame_of(facts).filter(beaconing.is_loosely_regular(facts))
        at = found["series"].to_list()
        tables.append(
            found.with_columns(
                port=np.array([made[it].port for it in at]),
                protocol=np.array([made[it].protocol for it in at]),
                visited=np.array(
                    [part[it] in (programs.person, programs.media, programs.refresher, programs.lookups) for it in at]
                ),
            )
        )
    return pl.concat(tables)


def _rows(made: list[Calls], random: Random) -> Rows:
    """Each series has a client of its own, whose address is its number."""
    lengths = [len(calls.starts) for calls in made]
    starts, sent, received, seconds = map(np.concatenate, itertools.islice(zip(*made, strict=True), 4))
    rows = np.zeros(len(starts), ROW)
    rows["client_high"], rows["server_high"], rows["records"], rows["outcome"] = 1, 2, 1, OPENED
    rows["client_low"] = np.repeat(np.arange(len(made)), lengths)
    rows["start"] = (starts + np.repeat(random.uniform(0, 3600, len(made)), lengths)) * SECOND
    # A one-way exporter's answers are records of their own, so its calls seem to get none.
    rows["sent_bytes"], rows["received_bytes"] = sent, received * np.repeat(random.random(len(made)) < 0.7, lengths)
    rows["duration"] = np.minimum(seconds, 3600) * 1000
    rows["client_port"] = random.integers(1024, 2**16, len(rows))
    return rows.compress(rows["start"] < DAY + 3600 * SECOND)


def _on_a_site(series: pl.DataFrame, random: Random, attack: bool) -> pl.DataFrame:
    """Add how large and how well known the site is, and how it uses each series' server."""
    count = series.height

    def chance(share: float | np.ndarray) -> np.ndarray:
        return random.random(count) < share

    def log_uniform(low: float, high: float) -> np.ndarray:
        return np.asarray(low * (high / low) ** random.random(count))

    hosts = np.where(chance(0.2), 1, np.where(chance(0.3), 266, log_uniform(2, 266))).astype(int)
    days = np.where(chance(0.35), 0, log_uniform(1, 31)).astype(int)
    proxied = chance(0.08) & series["port"].is_in([80, 443]).to_numpy()
    visited = series["visited"].to_numpy()
    if attack:
        # A few hosts may be infected. A server in a cloud may have ordinary neighbours.
        users = 1 + chance(0.15) * random.binomial(np.minimum(hosts - 1, 3), 0.5)
        shared = chance(0.12)
        age = np.minimum(days, random.choice(3, count, p=[0.8, 0.16, 0.04]))
        used = age
        neighbours = chance(0.2) * random.geometric(0.5, count)
        servers = 1 + chance(0.12) * random.geometric(0.25, count)
    else:
        users = 1 + random.binomial(hosts - 1, log_uniform(0.0005, 0.3))
        shared = chance(0.6)
        # Content networks move between addresses, and people find new sites. A program seldom gets a new home.
        new = chance(np.where(visited, 0.4, np.where(shared, 0.25, 0.02)))
        age = np.where(new, 0, np.ceil(days * np.where(visited, random.random(count), random.uniform(0.5, 1, count))))
        used = np.where(chance(np.where(visited | (users > 1), 0.5, 0.1)), np.floor(age * random.random(count)), age)
        neighbours = chance(np.where(shared, 0.85, 0.4)) * np.floor(log_uniform(1, 40))
        servers = 1 + chance(0.25) * random.geometric(0.3, count)
    others = shared * random.binomial(hosts - np.minimum(users, hosts), log_uniform(0.01, 0.9))
    known = np.where(shared & chance(0.9), np.maximum(age, np.ceil(days * random.uniform(0.3, 1, count))), age)
    table = series.with_columns(
        proxied=proxied.astype(int),
        servers=np.where(proxied, 1, servers),
        neighbours=neighbours * ~proxied,
        days_used=np.where(proxied, days, used),
        address_hosts=users,
        address_days=age,
        network_hosts=users + others * ~proxied,
        network_days=np.where(proxied, age, known),
        site_hosts=hosts,
        site_days=days,
    )
    # Through a proxy, a series is calls of one size, whatever made them.
    return table.filter(pl.col("address_hosts") < COMMON_HOSTS).with_columns(
        size_spread=pl.when(proxied=1).then(pl.col("size_spread").clip(0, 0.25)).otherwise("size_spread")
    )
