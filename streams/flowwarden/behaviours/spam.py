"""A host that did not send mail starts to send it, to many servers."""

import polars as pl

from flowwarden.behaviours.behaviour import Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.terms import CALL, OUTBOUND, TCP, evidence_of, habit, on
from flowwarden.documents.vocabulary import PAGE
from flowwarden.hosts import prevalence
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

KNOWN_DAYS = 2
_MAIL = TCP & on(ports.MAIL_DELIVERY)
_SENDING = OUTBOUND & _MAIL & (pl.col("calls") > 0)


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits, channels = known.tuning.spam, day.channels.filter(_SENDING)
    if channels.is_empty():
        return None
    sessions = pl.col("calls").sum().over("client")
    channels = channels.filter((pl.len().over("client") >= limits.servers) | (sessions >= limits.sessions))
    if channels.is_empty():
        return None
    usual = habit(day, channels["client"], _MAIL & ~pl.col("server_inside"), usual=pl.col("calls"))
    channels = channels.join(usual, left_on="client", right_on="key").filter(
        sessions > limits.times_usual * pl.col("usual")
    )
    if channels.is_empty():
        return None
    relay = prevalence.listener_keys(channels.with_columns(port=25), "client")
    return evidence_of(day, channels, CALL, ask_relay=relay)


def severity(case: Case) -> int | None:
    """A host that also takes mail is a mail server. So may be any host, until the site is known."""
    return PAGE if not case.usage["relay"].hosts and case.usage["site"].days >= KNOWN_DAYS else None


BEHAVIOUR = Behaviour(
    name="spam",
    find=find,
    track=("client",),
    severity=severity,
    headline="Mail to {servers} from {clients}, which is no mail server",
    reason="{clients} made {sessions} with {service} in {time}, and is not known to send mail. Block its mail.",
    may_be_scheduled=True,
    techniques=(Technique(*("TA0040", "Impact"), "T1496", "Resource Hijacking"),) * 2,
    needs_history=True,
)
