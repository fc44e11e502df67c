"""One source tries a login or two on each of many hosts."""

import polars as pl

from flowwarden.behaviours.behaviour import WEAK, Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.sums import Mask, Over, in_or_beside, with_many
from flowwarden.behaviours.terms import CALL, LOGIN, TCP, on
from flowwarden.documents.vocabulary import CONTEXT, PAGE, QUEUE
from flowwarden.hosts.frames import Arrays
from flowwarden.hosts.keys import keys_of
from flowwarden.hosts.rows import HOUR
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

WINDOW = 2 * HOUR
# A management server or a monitor logs in to the same hosts day after day, and all day.
TIMES_USUAL, ROUNDS_OF_A_MONITOR = 1.5, 6
KNOWN_DAYS, MANAGED_SITE_HOSTS = 2, 40
_SERVICE = ["client", "port"]
LOGIN_PORTS = ports.REMOTE_ACCESS | ports.DOMAIN_LOGIN
_LOGGING_IN = TCP & on(LOGIN_PORTS) & (pl.col("calls") > 0)


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    fewest = known.tuning.password_spraying.hosts
    channels = with_many(day.channels, _LOGGING_IN, _SERVICE, fewest)
    if channels.is_empty():
        return None
    # Hosts that it has logged in to before are its own business.
    new = (pl.col("hours").bitwise_count_ones() < ROUNDS_OF_A_MONITOR) & (day.history.days_used(channels) == 0)
    channels = channels.filter(_LOGGING_IN, new)
    if channels.height < fewest:
        return None
    earlier = day.history.habits(channels["client"]).filter(~pl.col("server_side"), TCP)
    usual = earlier.group_by("port", client="key").agg(usual=pl.col("peers").max())
    rows = day.rows(channels.join(usual, _SERVICE, "left").fill_null(0), "usual").filter(CALL)
    calls = Arrays(rows, login=LOGIN)

    def proves(window: Over) -> Mask:
        hosts = window.distinct(calls["server"], calls["login"])
        short = window.sum(calls["records"] * calls["login"]) >= 0.75 * window.sum(calls["records"])
        return short & (hosts >= fewest) & (hosts > TIMES_USUAL * calls["usual"])

    services = keys_of(*(calls[name] for name in _SERVICE))
    return rows.filter(calls["login"] & in_or_beside(services, calls["start"], WINDOW, proves))


def severity(case: Case) -> int:
    if case.finding.direction == "inbound":
        return QUEUE
    if not case.finding.from_inside:
        return CONTEXT
    # In a site's first days nobody knows yet which hosts manage the others, and a large site is sure to have some.
    site = case.usage["site"]
    return PAGE if site.days >= KNOWN_DAYS else WEAK if site.hosts >= MANAGED_SITE_HOSTS else QUEUE


BEHAVIOUR = Behaviour(
    name="password_spraying",
    find=find,
    track=("client",),
    severity=severity,
    headline="Password spraying at {service} from {clients}",
    reason="{clients} made {sessions} with {service} in {time}, each too short for more than a login. "
    "Look in those hosts' logs for a login that succeeded.",
    may_be_scheduled=True,
    techniques=(Technique("TA0006", "Credential Access", "T1110.003", "Password Spraying"),) * 2,
    claims=True,
    needs_history=True,
    explained_by=frozenset({"port_scan"}),
)
