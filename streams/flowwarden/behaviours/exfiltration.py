"""A host sends far more out than it ever has, or much to a place that the site does not use."""

import polars as pl

from flowwarden.behaviours.behaviour import WEAK, Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.terms import (
    MEGABYTE,
    OUTBOUND,
    THROUGH_PROXY,
    UDP,
    beyond_habit,
    evidence_of,
    habit,
    in_busy_hours,
    on,
)
from flowwarden.behaviours.wording import amount, counted, rarity
from flowwarden.documents.vocabulary import PAGE, QUEUE
from flowwarden.hosts import prevalence
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

KNOWN_DAYS = 2
# A call or a VPN gets about as much back as it sends.
SENT_PER_RECEIVED = 4
# To a network that fewer hosts use than this, so many times the host's busiest day is enough.
RARE_HOSTS, RARE_TIMES_USUAL = 3, 0.5
_PLACE = ["client", "network"]
# Whoever shows a screen in a call sends much, to a media server that nobody else was given.
_CALL = UDP & (pl.col("port") != ports.HTTPS) & (on(ports.HIGH_RATE_UDP) | on(ports.NO_KNOWN_SERVICE))
_MOSTLY_SENT = pl.col("sent_bytes") >= SENT_PER_RECEIVED * pl.col("received_bytes")
# Through a proxy, the host's downloads share the channel.
_UPLOADING = ((OUTBOUND & _MOSTLY_SENT) | THROUGH_PROXY) & pl.col("answered") & ~_CALL


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits, sent = known.tuning.exfiltration, pl.col("sent_bytes")
    least = min(limits.megabytes_to_a_rare_network, limits.megabytes) * MEGABYTE
    channels = day.channels.filter(sent >= least / 1000, _UPLOADING)
    if channels["sent_bytes"].sum() < least:
        return None
    channels = channels.with_columns(sent=sent.sum().over(_PLACE)).filter(pl.col("sent") >= least)
    if channels.is_empty():
        return None
    usual = habit(day, channels["client"], ~pl.col("server_inside") | on(ports.PROXY), usual=sent)
    channels = channels.with_columns(day.history.days_used(channels)).join(usual, left_on="client", right_on="key")
    channels = channels.filter(pl.col("sent") >= RARE_TIMES_USUAL * pl.col("usual"))
    if channels.is_empty():
        return None
    main = channels.with_columns(pl.col("server").sort_by("sent_bytes", "server").last().over(_PLACE))
    outside = pl.when(~pl.col("server_inside"))
    rows = evidence_of(
        day,
        channels,
        fact_sent="sent",
        fact_usual="usual",
        fact_days="days",
        fact_days_used=pl.col("days_used").max().over(_PLACE),
        ask_address=outside.then(prevalence.address_keys(main)),
        ask_network=outside.then(prevalence.network_keys(main)),
        ask_proxy=prevalence.proxy_keys(channels),
    )
    return in_busy_hours(rows, "sent_bytes", *_PLACE)


def severity(case: Case) -> int | None:
    facts, address = case.finding.facts, case.usage.get("address")
    if case.usage["proxy"].hosts:  # its clients are the ones to name
        return None
    rare = address is not None and address.hosts < RARE_HOSTS and case.usage["network"].hosts < 2 * RARE_HOSTS
    if facts["days"] < KNOWN_DAYS and not (rare and case.usage["site"].days >= KNOWN_DAYS):
        return WEAK if rare else None
    limits = case.tuning.exfiltration
    much = limits.megabytes * MEGABYTE
    large = facts["sent"] >= max(much, beyond_habit(facts, limits.times_usual))
    if rare and address and not address.days and facts["sent"] >= limits.megabytes_to_a_rare_network * MEGABYTE:
        return PAGE if large else QUEUE
    return QUEUE if large else WEAK if facts["sent"] >= max(much / 2, facts["usual"]) else None


def reason(case: Case) -> str:
    facts = case.finding.facts
    before = f" The most that it sent out on its {counted(facts['days'], 'earlier day')} was {amount(facts['usual'])}."
    sent = f"{{clients}} sent {amount(facts['sent'])} to {{service}} in a day."
    return sent + (before if facts["days"] else "") + rarity(case)


BEHAVIOUR = Behaviour(
    name="exfiltration",
    find=find,
    track=("client",),
    split=("network",),
    severity=severity,
    headline="Exfiltration to {service} from {clients}",
    reason=reason,
    may_be_scheduled=True,
    techniques=(Technique("TA0010", "Exfiltration", "T1048", "Exfiltration Over Alternative Protocol"),) * 2,
    needs_history=True,
    explained_by=frozenset({"flood"}),
)
