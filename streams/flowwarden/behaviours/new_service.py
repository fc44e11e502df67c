"""A known host starts to answer on a port that it never has, and that the site's other hosts do not."""

import polars as pl

from flowwarden.behaviours.behaviour import Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.terms import TCP, evidence_of, marked, on, outcome
from flowwarden.behaviours.wording import counted
from flowwarden.documents.vocabulary import QUEUE
from flowwarden.hosts import prevalence
from flowwarden.hosts.rows import CONTINUED, ONE_WAY, OPENED
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

SESSION_BYTES = 1000  # more than a scanner gets by reading a banner
# A port that so many hosts answer on belongs to the site's own software.
OFFERED_BY = 3
# Hosts listen on these all the time, and are seldom called. Who calls from inside is a matter for `lateral_movement`.
STANDBY = ports.SITE_SERVICES | ports.BUILT_IN_SHELL
_CARRIED = pl.col("sent_bytes") + pl.col("received_bytes") >= SESSION_BYTES
# RPC and passive FTP listen on a new dynamic port for each client.
_FIXED = pl.col("port").is_between(1, ports.FIRST_DYNAMIC - 1) & ~on(ports.PEER_TO_PEER)
_CALLED = (pl.col("calls") > 0) & TCP & pl.col("server_inside") & _CARRIED & _FIXED
_OUTSIDE = (pl.col("client") > 0) & ~pl.col("client_inside")
# A one-way record between two ports that programs pick at random does not show which end listened.
_GUESSED = marked(ONE_WAY) & (pl.min_horizontal("port", "client_port") >= ports.FIRST_EPHEMERAL)
_EVIDENCE = outcome(OPENED, CONTINUED) & (_OUTSIDE | ~on(STANDBY)) & ~_GUESSED


def find(day: DayTraffic, _: Knowledge) -> pl.DataFrame | None:
    services = day.services.filter(_CALLED)
    if services.is_empty():
        return None
    offered = day.history.habits(services["server"]).filter("server_side", TCP, pl.col("successes") > 0)
    services = services.join(offered.rename({"key": "server"}), ["server", "port"], "anti")
    if services.is_empty():
        return None
    questions = {"ask_server": prevalence.host_keys(services, "server"), "ask_offer": prevalence.offer_keys(services)}
    return evidence_of(day, services, _EVIDENCE, **questions)


def severity(case: Case) -> int | None:
    known = case.usage["server"].days >= case.tuning.new_service.known_days
    return QUEUE if known and case.usage["offer"].hosts < OFFERED_BY else None


BEHAVIOUR = Behaviour(
    name="new_service",
    find=find,
    track=("server", "port"),
    severity=severity,
    headline="New service at {service}, used by {clients}",
    reason=lambda case: (
        "{service} answered {sessions} from {clients} in {time}. That host had not answered on this "
        f"port on the {counted(case.usage['server'].days, 'day')} that it is known. Find the program that listens."
    ),
    about_the_server=True,
    techniques=(Technique("TA0011", "Command and Control", "T1571", "Non-Standard Port"),) * 2,
    peers="client",
    needs_history=True,
    explained_by=frozenset({"lateral_movement", "password_spraying", "password_guessing", "port_scan"}),
)
