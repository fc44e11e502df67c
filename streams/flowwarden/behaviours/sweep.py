"""One source tries one port of many hosts, and few of them answer."""

import numpy as np
import polars as pl

from flowwarden.behaviours.behaviour import ACTIVE_SCANNING, SERVICE_DISCOVERY, Behaviour, Case, Knowledge
from flowwarden.behaviours.lateral_movement import MANAGED, SESSION_BYTES
from flowwarden.behaviours.port_scan import EXCUSE, PROBE
from flowwarden.behaviours.sums import Mask, Over, windows, with_many
from flowwarden.behaviours.terms import DEAD, INTERNAL, TCP, UDP, UNANSWERED, UNCLAIMED, habit, on
from flowwarden.documents.vocabulary import CONTEXT, PAGE, QUEUE
from flowwarden.hosts.frames import Arrays, frame_of
from flowwarden.hosts.keys import is_among
from flowwarden.hosts.rows import MINUTE
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

WINDOW = 10 * MINUTE
# A browser that has lost its link fails to reach dozens of outside servers, so its ports need more.
BROWSING_FACTOR = 4
# A sweep that is too slow for a window takes more hosts, and few that answer.
SLOW_FAILURES_PER_EXCUSE, SLOW_RETRIES = 4, 6
# Until the site is known for so many days, sessions with so many hosts make a management server.
KNOWN_DAYS, SESSIONS_OF_A_MANAGER = 2, 10
_SERVICE = ["client", "protocol", "port", "server_inside"]
_BROWSING = on(ports.WEB_DNS_NTP) & ~pl.col("server_inside")
# Lookups and QUIC whose answers are not exported look like probes.
_PROBE = DEAD & PROBE & ~on(ports.PEER_TO_PEER) & ~(UDP & _BROWSING & pl.col("one_way") & (pl.col("port") != 80))
_MANAGING = pl.col("server_inside") & TCP & on(ports.REMOTE_EXECUTION)


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits = known.tuning.sweep
    fewest = min(limits.hosts_in_ten_minutes, limits.hosts_in_a_day)
    channels = with_many(day.channels, _PROBE, _SERVICE, fewest)
    if channels.is_empty():
        return None
    tried = Arrays(channels, probe=_PROBE, excuse=EXCUSE, browsing=_BROWSING)
    # A management server calls on hosts that it knows, and at the weekend they are switched off.
    probe = tried["probe"] & (day.history.days_used(channels).to_numpy() == 0)
    factor = np.where(tried["browsing"], BROWSING_FACTOR, 1)

    def proves(group: Over, needed: int, per_excuse: int, counted: Mask | bool = True) -> Mask:
        probes, excuses = group.sum(probe & counted), group.sum(tried["excuse"] * counted)
        return probe & counted & (probes >= needed * factor) & (probes > per_excuse * excuses)

    service = Over(*(tried[name] for name in _SERVICE))
    # A device whose maker is gone tries a few dozen addresses again and again.
    proved = proves(service, limits.hosts_in_a_day, SLOW_FAILURES_PER_EXCUSE, tried["flows"] <= SLOW_RETRIES)
    for window in windows(service.keys, tried["first"], WINDOW):
        proved |= proves(window, limits.hosts_in_ten_minutes, 1)
    if not proved.any():
        return None
    rows = frame_of(day.columns(tried["channel"][proved]))
    probes = Arrays(rows, failed=UNANSWERED & UNCLAIMED, managing=_MANAGING)
    # What a port scan of the same hosts leaves over is no sweep of its own.
    hosts = Over(*(probes[name] for name in _SERVICE)).distinct(probes["server"], probes["failed"])
    found = probes["failed"] & (hosts >= fewest)
    managers = _managers(day, pl.Series(probes["client"][found & probes["managing"]]))
    expected = probes["managing"] & is_among(probes["client"], managers.to_numpy())
    return rows.with_columns(fact_unexpected=~expected).filter(found)


def _managers(day: DayTraffic, clients: pl.Series) -> pl.Series:
    """Those that use RPC or SMB with many of the site's hosts, so that their rounds fail where hosts are off."""
    if clients.is_empty():
        return clients
    execution = TCP & on(ports.REMOTE_EXECUTION)
    if len({number for number, _ in day.history.summaries}) >= KNOWN_DAYS:
        usual = habit(day, clients, execution & pl.col("server_inside"), managed=pl.col("peers"))
        return usual.filter(pl.col("managed") >= MANAGED)["key"]
    carried = pl.col("sent_bytes") + pl.col("received_bytes") >= SESSION_BYTES
    used = day.channels.filter(INTERNAL, execution, "answered", carried)
    return used.filter(pl.col("server").n_unique().over("client") >= SESSIONS_OF_A_MANAGER)["client"]


def severity(case: Case) -> int:
    if not case.finding.from_inside:
        return CONTEXT
    return PAGE if case.finding.facts["unexpected"] else QUEUE


BEHAVIOUR = Behaviour(
    name="sweep",
    find=find,
    track=("client",),
    severity=severity,
    headline="Sweep of {service} from {clients}",
    reason="{clients} tried {service} in {time}, in {flows} that opened no session.",
    may_be_scheduled=True,
    techniques=(ACTIVE_SCANNING, SERVICE_DISCOVERY),
    claims=True,
    explained_by=frozenset({"flood"}),
)
