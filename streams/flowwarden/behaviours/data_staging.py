"""A host pulls far more from inside servers than it ever has."""

import polars as pl

from flowwarden.behaviours.behaviour import WEAK, Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.terms import (
    INTERNAL,
    MEGABYTE,
    SUCCEEDED,
    beyond_habit,
    evidence_of,
    habit,
    in_busy_hours,
    on,
    reaching,
)
from flowwarden.behaviours.wording import amount, counted
from flowwarden.documents.vocabulary import QUEUE
from flowwarden.hosts.keys import mix
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

KNOWN_DAYS = 3
# This share of each threshold makes a weak finding.
WEAK_SHARE = 0.5
# When so many hosts pull as much from the same service on one day, it is handing out software.
ROLLOUT_HOSTS = 4


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits = known.tuning.data_staging
    least = WEAK_SHARE * limits.megabytes * MEGABYTE
    if (channels := reaching(day.channels, "received_bytes", least / 100)).is_empty():
        return None
    stored = ~on(ports.PROXY) & ~on(ports.SOFTWARE_UPDATES)
    pulled = pl.col("received_bytes").sum().over("client")
    channels = channels.filter(INTERNAL, stored, pl.col("received_bytes") > pl.col("sent_bytes")).filter(
        pulled >= least
    )
    if channels.is_empty():
        return None
    usual = habit(day, channels["client"], pl.col("server_inside") & stored, usual=pl.col("received_bytes"))
    channels = channels.join(usual, left_on="client", right_on="key").with_columns(pulled=pulled)
    channels = channels.filter(
        pl.col("days") >= KNOWN_DAYS,
        pl.col("pulled") >= WEAK_SHARE * limits.times_usual * pl.col("usual"),
        20 * pl.col("received_bytes") >= pl.col("pulled"),
    )
    if channels.is_empty():
        return None
    main = channels.select(pl.col("server").sort_by("received_bytes", "server").last().over("client"))["server"]
    rows = evidence_of(
        day,
        channels,
        SUCCEEDED,
        fact_pulled="pulled",
        fact_usual="usual",
        fact_days="days",
        ask_alike=mix(main.to_numpy(), 0),
    )
    return in_busy_hours(rows, "received_bytes", "client")


def severity(case: Case) -> int | None:
    if case.usage["alike"].hosts_today >= ROLLOUT_HOSTS:
        return None
    facts, limits = case.finding.facts, case.tuning.data_staging
    needed = max(limits.megabytes * MEGABYTE, beyond_habit(facts, limits.times_usual))
    return QUEUE if facts["pulled"] >= needed else WEAK


def reason(case: Case) -> str:
    facts = case.finding.facts
    return (
        f"{{clients}} pulled {amount(facts['pulled'])} in a day, mostly from {{service}}. "
        f"The most on its {counted(facts['days'], 'earlier day')} was {amount(facts['usual'])}. "
        "See what was read, and whether it leaves."
    )


BEHAVIOUR = Behaviour(
    name="data_staging",
    find=find,
    track=("client",),
    severity=severity,
    headline="Data staging from {service} by {clients}",
    reason=reason,
    may_be_scheduled=True,
    techniques=(Technique("TA0009", "Collection", "T1074", "Data Staged"),) * 2,
    needs_history=True,
)
