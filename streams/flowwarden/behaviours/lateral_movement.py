"""A host that manages nothing uses an administrator's protocol with a host that it has never used it with."""

import polars as pl

from flowwarden.behaviours.behaviour import WEAK, Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.terms import INTERNAL, SUCCEEDED, TCP, evidence_of, habit, on
from flowwarden.behaviours.wording import counted
from flowwarden.documents.vocabulary import QUEUE
from flowwarden.hosts import prevalence
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

SESSION_BYTES = 4000  # more than a refused login takes
# In one day, an administrator has opened shells on this many hosts; a management server has used RPC or SMB.
ADMINISTERED, MANAGED = 3, 20
# A service that this many hosts use is there for them: a terminal server, or a file server.
SHARED_SHELL, SHARED_FILES = 8, 4
_SHELL, _EXECUTION = on(ports.REMOTE_SHELL), on(ports.REMOTE_EXECUTION)
_CARRIED = pl.col("sent_bytes") + pl.col("received_bytes") >= SESSION_BYTES
_MANAGING = INTERNAL & TCP & (_SHELL | _EXECUTION) & pl.col("answered") & _CARRIED


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    if not day.history.summaries:
        return None
    channels = day.channels.filter(_MANAGING, pl.col("client") != pl.col("server"))
    channels = channels.filter(day.history.days_used(channels) == 0)
    if channels.is_empty():
        return None
    peers = pl.col("peers")
    usual = habit(
        day, channels["client"], TCP & pl.col("server_inside"), shells=peers * _SHELL, managed=peers * _EXECUTION
    )
    channels = channels.join(usual, left_on="client", right_on="key").filter(
        pl.col("days") >= known.tuning.lateral_movement.known_days,
        pl.col("shells") < ADMINISTERED,
        pl.col("managed") < MANAGED,
    )
    if channels.is_empty():
        return None
    return evidence_of(
        day,
        channels,
        SUCCEEDED & ~pl.col("claimed"),
        fact_days="days",
        fact_shell=_SHELL,
        ask_service=prevalence.service_keys(channels),
    )


def severity(case: Case) -> int | None:
    service, shell = case.usage["service"], case.finding.facts["shell"]
    if service.hosts >= (SHARED_SHELL if shell else SHARED_FILES):
        return None
    return QUEUE if service.hosts_ever < SHARED_SHELL else WEAK


BEHAVIOUR = Behaviour(
    name="lateral_movement",
    find=find,
    track=("client",),
    split=("server", "port"),
    severity=severity,
    headline="Lateral movement to {service} from {clients}",
    reason=lambda case: (
        "{clients} opened {sessions} with {service}. It had not done so on the "
        f"{counted(case.finding.facts['days'], 'day')} that it is known, and is no administrator's host. Ask its user."
    ),
    techniques=(Technique("TA0008", "Lateral Movement", "T1021", "Remote Services"),) * 2,
    needs_history=True,
)
