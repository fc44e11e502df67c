"""A host calls an outside server again and again at a machine's pace.

Every series of calls that is loosely regular becomes a finding. The channel model decides which are beacons, once the
incident agent has added how rare and how new the server is.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.behaviours import channel_features, rhythm
from flowwarden.behaviours.behaviour import APPLICATION_LAYER, COMMON_HOSTS, SEQUEL, WEAK, Behaviour, Case, Knowledge
from flowwarden.behaviours.groups import Groups
from flowwarden.behaviours.sums import Mask, Over, Sums
from flowwarden.behaviours.terms import CALL, OUTBOUND, TCP, THROUGH_PROXY, UDP, UNCLAIMED, on
from flowwarden.behaviours.wording import amount, length, rarity
from flowwarden.documents.vocabulary import QUEUE
from flowwarden.hosts import prevalence
from flowwarden.hosts.frames import Arrays, Columns, chosen, frame_of
from flowwarden.hosts.keys import Keys, block_of, is_among, keys_of, mix
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

# A series is loosely regular if the longer of its middle gaps is at most this many times the shorter.
QUARTILE_RATIO = 3.6
# Several servers are one beacon's if their calls, taken together, are at least this regular.
ROTATING_RATIO = 3.0
POLLED_SERVERS = 8
# A channel that a host has used on more days than this is part of its habit, and of no rotating beacon.
NEW_DAYS = 7
KNOWN_PROGRAM_DAYS = 3
# On a site's first day the model knows nothing of what is new. Then a rule also queues a steady beat this fast, that
# one host keeps up for this long, with answers this small.
FAST_GAP, FAST_SPAN, FAST_BYTES = 65, 7000, 4000
# The model's threshold holds for a site of up to so many hosts. A larger one asks for odds that are higher in step.
HOSTS_AT_THRESHOLD, WEAK_ODDS = 50, 0.05
_HARMLESS = UDP & (on(ports.SEND_ONLY_UDP) | (pl.col("port") == 123)) | on(ports.PEER_TO_PEER)
_CALLING = (pl.col("calls") >= 2) & (OUTBOUND | THROUGH_PROXY) & (TCP | UDP) & pl.col("answered") & ~_HARMLESS


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    channels = day.channels.filter(_CALLING, ~known.is_common(day.channels))
    if channels.is_empty():
        return None
    numbers = channels["channel"].to_numpy()
    calls = calls_of(day, channels)
    days_used = day.history.days_used(channels).to_numpy().take(numbers.searchsorted(calls["channel"]))
    series, facts = rhythm.rhythms(calls, *rhythm.by_channel(calls), rhythm.by_rotation(calls, days_used <= NEW_DAYS))
    if not len(beats := _beats(series, facts)):
        return None
    series, facts = series.some(beats), chosen(facts, beats)
    number, proxied = facts.pop("series"), series.first("server_inside")
    # The server with the lowest key stands for a rotating beacon's.
    servers, ranges = series.distinct("server", least=0)
    begins, ends = np.array(ranges).T
    lead = chosen(calls, servers[begins])
    facts["days_used"] = series.reduced(np.maximum, days_used[series.places])
    facts["neighbours"] = _neighbours(Groups(calls, servers, np.append(begins, len(servers))), Arrays(day.channels))
    facts |= {"servers": ends - begins, "proxied": proxied}
    stated = {f"fact_{name}": column for name, column in facts.items()} | {
        "target": np.where((number < 0) | proxied, mix(lead["client"], number < 0), lead["server"]),
        "part": np.where(number < 0, lead["server"], (number % 256 * proxied).astype(np.uint64)),
        "ask_address": prevalence.address_keys(lead),
        "ask_network": prevalence.network_keys(lead),
        "ask_proxy": prevalence.proxy_keys(lead),
        "ask_relay": prevalence.listener_keys(lead, "client"),
        "ask_alike": _program_keys(lead, facts),
    }
    rows = frame_of(chosen(calls, series.places) | {name: it.repeat(series.sizes) for name, it in stated.items()})
    return rows.with_columns(pl.when(~pl.col("server_inside")).then(pl.col("ask_address", "ask_network")))


def calls_of(day: DayTraffic, channels: pl.DataFrame) -> Columns:
    return {column.name: column.to_numpy() for column in day.rows(channels).filter(CALL, UNCLAIMED)}


def is_loosely_regular(series: Columns) -> Mask:
    """An operator at the keyboard calls at any pace, but the tool's many calls still have one size."""
    interactive = (series["calls"] >= 30) & (series["size_spread"] <= 0.2) & (series["gap"] <= 3)
    return interactive | (_ratio(series) <= QUARTILE_RATIO)


def _ratio(series: Columns) -> Sums:
    with np.errstate(divide="ignore"):
        return series["gap_75"] / series["gap_25"]


def _beats(series: Groups, facts: Columns) -> NDArray[np.intp]:
    """The positions of the series that become findings."""
    at = np.flatnonzero(np.where(facts["series"] < 0, _ratio(facts) <= ROTATING_RATIO, is_loosely_regular(facts)))
    # A proxied beacon is in two bands of sizes. The one with more of its calls stands for it.
    number, calls = facts["series"][at], facts["calls"][at]
    beside, below, above = np.diff(number) == 1, np.zeros_like(calls), np.zeros_like(calls)
    below[1:], above[:-1] = calls[:-1] * beside, calls[1:] * beside
    at = at[(number < 0) | ((calls > below) & (calls >= above))]
    # A poller or a VPN hub calls many servers at once, or keeps a beat with each of many.
    rotating, port = facts["series"][at] < 0, series.first("port")[at]
    polled = Over(series.first("client")[at], port).sum(~rotating) >= POLLED_SERVERS
    polled &= ~ports.WEB_DNS_NTP.take(port) & ~series.first("server_inside")[at]
    return at[np.where(rotating, facts["bursts"][at] < 0.25, ~polled)]


def _neighbours(servers: Groups, channels: Columns) -> NDArray[Any]:
    """How many other servers of the same /16 the client used. A vendor's servers lie together, an implant's alone."""
    clients, outbound = servers["client"], channels["client_inside"] & ~channels["server_inside"]
    used = np.flatnonzero(outbound & channels["answered"] & is_among(channels["client"], clients))
    blocks = block_of(servers["server_high"], servers["server_low"])
    used_blocks = block_of(channels["server_high"][used], channels["server_low"][used])
    # The series' servers come first, only to be told what the channels after them add up to.
    near = Over(np.append(clients, channels["client"][used]), np.append(blocks, used_blocks))
    counted = np.arange(len(clients) + len(used)) >= len(clients)
    in_all = near.distinct(np.append(servers["server"], channels["server"][used]), counted)[: len(clients)]
    return servers.reduced(np.minimum, np.maximum(in_all, 1) - Over(servers.numbers(), blocks).len())


def _program_keys(lead: Columns, facts: Columns) -> Keys:
    """Calls of one size at one pace, to one port of one /16 or through one proxy, are likely one program's."""
    steps = (
        (np.log1p(facts[name]) / np.log(step) + 0.4).astype(np.int64) for name, step in (("gap", 1.5), ("size", 1.3))
    )
    return keys_of(block_of(lead["server_high"], lead["server_low"]), lead["port"], *steps)


def severity(case: Case) -> int | None:
    assert case.score is not None
    usage = case.usage
    if usage.get("address", usage["alike"]).hosts >= COMMON_HOSTS:
        return None
    # The program has been here for days, under other addresses of its own or of its server's. Or the host is a
    # resolver, and calls other resolvers.
    if usage["alike"].days >= KNOWN_PROGRAM_DAYS or usage["alike"].hosts >= COMMON_HOSTS or usage["relay"].hosts:
        return SEQUEL
    # Each host runs its own odd pollers, and all that a proxy's clients use looks rare.
    odds = _odds(case.score) / _odds(case.tuning.beaconing.score) / max(usage["site"].hosts / HOSTS_AT_THRESHOLD, 1)
    facts = case.finding.facts
    relentless = facts["gap"] <= FAST_GAP and facts["span"] >= FAST_SPAN and facts["gap_90"] <= 2 * facts["gap_10"]
    if relentless and not usage["site"].days and usage.get("address", usage["alike"]).hosts == 1:
        odds = max(odds, facts["size_spread"] <= 0.1 and facts["answer"] <= FAST_BYTES)
    if odds >= 1 and not usage["proxy"].hosts:
        return QUEUE
    return WEAK if odds >= WEAK_ODDS else SEQUEL


def _odds(score: float) -> float:
    return score / max(1 - score, 1e-9)


def reason(case: Case) -> str:
    facts = case.finding.facts
    jitter = (facts["gap_90"] - facts["gap_10"]) / 2 / 0.8  # the middle 80% of evenly spread gaps
    through = ", which is a proxy," if facts["proxied"] else ""
    return (
        f"{{clients}} called {{service}}{through} {{times}} in {{time}}: every {length(facts['gap'])}"
        f"{f' ± {min(jitter, 1):.0%}' if jitter >= 0.005 else ''}, sending about {amount(facts['size'])}.{rarity(case)}"
    )


BEHAVIOUR = Behaviour(
    name="beaconing",
    find=find,
    track=("target", "protocol", "port"),
    split=("part",),
    severity=severity,
    features=channel_features.of_cases,
    headline="Beaconing to {service} from {clients}",
    reason=reason,
    techniques=(APPLICATION_LAYER,) * 2,
    peers="client",
    moves_between_servers=True,
    needs_history=True,
    persists=True,
    explained_by=frozenset({"beaconing", "dns_tunnel"}),
)
