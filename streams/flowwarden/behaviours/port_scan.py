"""One source tries many ports of a host, and few of them answer."""

import polars as pl

from flowwarden.behaviours.behaviour import ACTIVE_SCANNING, SERVICE_DISCOVERY, Behaviour, Knowledge, by_source
from flowwarden.behaviours.sums import Mask, Over, windows, with_many
from flowwarden.behaviours.terms import ALIVE, DEAD, TCP, UNANSWERED, UNCLAIMED, on
from flowwarden.documents.vocabulary import CONTEXT, PAGE
from flowwarden.hosts.frames import Arrays, frame_of
from flowwarden.hosts.rows import HOUR, LARGE
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

_PAIR = ["client", "server", "protocol"]
# Datagrams with a payload are there to fill a link, not to find a port.
PROBE = TCP | ((pl.col("sent_bytes") <= 512 * pl.col("sent_packets")) & (pl.col("sent_packets") <= 4 * pl.col("flows")))
# What a port that answers counts against one that does not. Where programs pick ports at random, many are closed.
# And an answer whose request was not sampled stands for a request whose answer was not.
EXCUSE = ALIVE * pl.when(on(ports.NO_KNOWN_SERVICE)).then(4).when(pl.col("flows") == 0).then(2).otherwise(0.5)
_CLOSED_PORT = DEAD & PROBE & (TCP | ~on(ports.TRACEROUTE))
_EVIDENCE = UNANSWERED & UNCLAIMED & (TCP | (pl.col("size") != LARGE))


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    hourly, daily = known.tuning.port_scan.ports_in_an_hour, known.tuning.port_scan.ports_in_a_day
    channels = with_many(day.channels, _CLOSED_PORT, _PAIR, min(hourly, daily))
    if channels.is_empty():
        return None
    tried = Arrays(channels, probe=_CLOSED_PORT, excuse=EXCUSE)

    def proves(group: Over, needed: int) -> Mask:
        probes = group.sum(tried["probe"])
        return (probes >= needed) & (probes > group.sum(tried["excuse"]))

    pair = Over(*(tried[name] for name in _PAIR))
    proved = proves(pair, daily)
    for window in windows(pair.keys, tried["first"], HOUR):
        proved |= proves(window, hourly)
    if not proved.any():
        return None
    # Once a pair is a scan, so are its probes of ports that prove nothing by themselves.
    failed = (pair.sum(proved) > 0) & (tried["failures"] > 0) & ~tried["answered"]
    return frame_of(day.columns(tried["channel"][failed])).filter(_EVIDENCE)


BEHAVIOUR = Behaviour(
    name="port_scan",
    find=find,
    track=("client",),
    severity=by_source(CONTEXT, PAGE),
    headline="Port scan of {servers} from {clients}",
    reason="{clients} tried {ports} of {servers} in {time}, in {flows} that opened no session.",
    may_be_scheduled=True,
    techniques=(ACTIVE_SCANNING, SERVICE_DISCOVERY),
    claims=True,
    explained_by=frozenset({"flood"}),
)
