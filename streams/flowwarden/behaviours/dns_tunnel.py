"""A client uses DNS to carry data: its queries are far longer than a name needs, or stream from one socket."""

import numpy as np
import polars as pl

from flowwarden.behaviours.behaviour import COMMAND_AND_CONTROL, SEQUEL, Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.sums import windows
from flowwarden.behaviours.terms import SAMPLING_RATE, UDP, UNCLAIMED, UPSCALING, outcome
from flowwarden.behaviours.wording import amount
from flowwarden.documents.vocabulary import PAGE, QUEUE
from flowwarden.hosts import prevalence
from flowwarden.hosts.classification import IPV6_OVERHEAD, SMALL_DATAGRAM
from flowwarden.hosts.frames import Arrays, frame_of
from flowwarden.hosts.keys import keys_of
from flowwarden.hosts.rows import FAILED, HOUR, MILLISECOND, MINUTE, OPENED, REQUESTED
from flowwarden.hosts.traffic import DayTraffic

# In a window, long queries must also be this share of the client's queries to that server.
LONG_SHARE = 0.4
# A shell's tunnel mostly polls, with names that are only a little long, but does so without a pause.
TORRENT_WINDOW, TORRENT_BYTES = 20 * MINUTE, 92
# A stub resolver opens a socket for each lookup. A tunnel that is idle, or only downloads, has short queries, but
# sends them all from one port.
STREAM_WINDOW = 10 * MINUTE
# Some devices do keep one port. It is their habit if they have asked this often, or half as often, on earlier days.
HABIT_DAYS = 2
_QUERIES = pl.col("sent_packets")
_LOOKUPS = (pl.col("port") == 53) & UDP & pl.col("client_inside")
_QUERY = outcome(OPENED, REQUESTED, FAILED) & UNCLAIMED
# Counts are scaled up by the sampling rate, but one sampled lookup must not prove a thousand.
_SCALED = {"queries": _QUERIES * UPSCALING / SAMPLING_RATE, "bytes": pl.col("sent_bytes") * UPSCALING / SAMPLING_RATE}


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits = known.tuning.dns_tunnel
    long_queries = {10 * MINUTE: limits.long_queries_in_ten_minutes, 2 * HOUR: limits.long_queries_in_two_hours}
    used = Arrays(day.channels, lookups=_LOOKUPS)
    suspect = (used["carrying"] >= min(long_queries.values())) | (used["reused"] >= limits.queries_from_one_port)
    suspect |= used["sent_packets"] >= limits.queries_in_twenty_minutes
    if not (suspect := suspect & used["lookups"]).any():
        return None
    channels = day.channels.filter(suspect)
    rows = day.rows(channels).filter(_QUERY)
    sent = Arrays(rows, **_SCALED)
    channel, start, queries = sent["channel"], sent["start"], sent["queries"]
    overhead = IPV6_OVERHEAD * (sent["server_high"] > 0)
    long = sent["sent_bytes"] > sent["sent_packets"] * (SMALL_DATAGRAM + overhead)
    carries, streams = np.zeros((2, rows.height), np.bool_)
    for length, needed in long_queries.items():
        # A slow beat of long datagrams straight to the outside is a beacon's.
        judged = long & (sent["server_inside"] | (length == min(long_queries)))
        for window in windows(channel, start, length) if judged.any() else ():
            carrying = window.sum(queries * long)
            carries |= judged & (carrying >= needed) & (carrying >= LONG_SHARE * window.sum(queries))
    for window in windows(channel, start, TORRENT_WINDOW):
        count = window.sum(queries)
        fairly_long = window.sum(sent["bytes"]) >= count * (TORRENT_BYTES + overhead)
        carries |= fairly_long & (count >= limits.queries_in_twenty_minutes)
    # A record that lasts longer than the window counts by its rate.
    rate = queries / np.maximum(sent["duration"] / (STREAM_WINDOW / MILLISECOND), 1)
    for window in windows(keys_of(channel, sent["client_port"]), start, STREAM_WINDOW):
        streams |= window.sum(rate) >= limits.queries_from_one_port
    found = carries | (streams & (sent["client_port"] > 0) & (sent["client_port"] != 53))
    if not found.any():
        return None
    rows = rows.with_columns(fact_long=carries).filter(found)
    earlier = frame_of(day.history.channels(channels)).join(channels.select("channel", today="sent_bytes"), "channel")
    earlier = earlier.filter(2 * pl.col("sent_bytes") >= pl.col("today")).group_by("channel").agg(days=pl.len())
    return rows.join(earlier, "channel", "left").with_columns(
        fact_days=pl.col("days").fill_null(0),
        fact_queries=_QUERIES.sum().over("client"),
        fact_sent=pl.col("sent_bytes").sum().over("client"),
        ask_resolver=prevalence.listener_keys(rows, "client"),
    )


def severity(case: Case) -> int | None:
    """A resolver passes its clients' tunnels on, and they are the ones to name."""
    if case.usage["resolver"].hosts:
        return None
    if case.finding.facts["days"] >= HABIT_DAYS:
        return SEQUEL
    return PAGE if case.finding.facts["long"] else QUEUE


def reason(case: Case) -> str:
    facts = case.finding.facts
    size = amount(facts["sent"] / facts["queries"])
    how = f"of {size} on average, which is more than lookups take"
    how = how if facts["long"] else "from one port, where each lookup takes a new one"
    sent = f"{{clients}} sent {facts['queries']:,.0f} queries to {{service}} in a day"
    return f"{sent}, {how}. Find the domain in the resolver's log."


BEHAVIOUR = Behaviour(
    name="dns_tunnel",
    find=find,
    track=("client",),
    severity=severity,
    headline="DNS tunnel from {clients} through {servers}",
    reason=reason,
    techniques=(Technique(*COMMAND_AND_CONTROL, "T1071.004", "DNS"),) * 2,
    needs_history=True,
    persists=True,
)
