"""A client keeps calling a service that does not answer, as malware does when its command server is gone."""

import polars as pl

from flowwarden.behaviours.behaviour import ACTIVE_SCANNING, APPLICATION_LAYER, Behaviour, Case, Knowledge
from flowwarden.behaviours.sums import Mask, Over, in_or_beside, with_many
from flowwarden.behaviours.terms import TCP, UNCLAIMED, evidence_of, on, outcome
from flowwarden.behaviours.wording import rarity
from flowwarden.documents.vocabulary import CONTEXT, QUEUE
from flowwarden.hosts.frames import Arrays
from flowwarden.hosts.rows import FAILED, HOUR, SECOND
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

# A browser tries several times at once and gives up; something that is broken or infected keeps at it.
SPELLS, SPELL = 4, 10 * SECOND
# After failing for so many days, it is a fact of the site and no longer news.
OLD_DAYS = 2
# With no flags, a keepalive looks like a failed attempt until its answer comes.
_FAILING = TCP & ~on(ports.PEER_TO_PEER) & (~pl.col("one_way") | (pl.col("successes") < 0.8 * pl.col("failures")))
# A client that mostly succeeds on this port, such as a gateway or a poller, will always know a few dead hosts.
# Where ports are not exported, its successes with other hosts may be on any service.
_HOURLY = (pl.col("successes") + pl.col("strays")).sum() / pl.col("hours").bitwise_or().bitwise_count_ones()
_EXCUSED = _HOURLY.over("client", "protocol", "port", pl.col("server") * (pl.col("port") == 0)) / 2
_EVIDENCE = outcome(FAILED) & UNCLAIMED


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits = known.tuning.failed_connections
    spread, burst = limits.failures_in_an_hour, limits.failures_at_once
    failing = _FAILING & (pl.col("failures") >= min(spread, burst))
    channels = with_many(day.channels, failing, ["client", "protocol", "port"], 1)
    if channels.is_empty():
        return None
    channels = channels.with_columns(excused=_EXCUSED).filter(failing)
    rows = evidence_of(day, channels, _EVIDENCE, excused="excused", fact_days=day.history.days_used(channels))
    failed = Arrays(rows)

    def proves(window: Over) -> Mask:
        failures, spells = window.sum(failed["records"]), window.distinct(failed["start"] // SPELL)
        return ((failures >= burst) | ((failures >= spread) & (spells >= SPELLS))) & (failures > failed["excused"])

    return rows.filter(in_or_beside(failed["channel"], failed["start"], HOUR, proves))


def severity(case: Case) -> int:
    """An inside server that does not answer is a matter for its owner."""
    return QUEUE if case.finding.direction == "outbound" and case.finding.facts["days"] < OLD_DAYS else CONTEXT


BEHAVIOUR = Behaviour(
    name="failed_connections",
    find=find,
    track=("server", "protocol", "port"),
    severity=severity,
    headline="Repeated failed connections to {service} from {clients}",
    reason=lambda case: "{clients} failed to connect to {service} {times} in {time}." + rarity(case),
    techniques=(ACTIVE_SCANNING, APPLICATION_LAYER),
    peers="client",
    claims=True,
    explained_by=frozenset({"flood", "outage"}),
)
