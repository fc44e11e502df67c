"""One source makes many short sessions with a service that takes passwords."""

import numpy as np
import polars as pl

from flowwarden.behaviours.behaviour import Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.sums import Mask, Over, in_or_beside
from flowwarden.behaviours.terms import CALL, INTERNAL, LOGIN, TCP, UDP, UNCLAIMED, on
from flowwarden.documents.vocabulary import PAGE, QUEUE
from flowwarden.hosts.frames import Arrays, frame_of
from flowwarden.hosts.rows import HOUR, LARGE, MINUTE
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

WINDOW, SLOW_WINDOW = 10 * MINUTE, 4 * HOUR
# A site's own programs make short sessions with its domain's services too, above all when people log in. There it
# takes so many times the guesses, and so many times the channel's busiest day; without earlier days, a burst.
DOMAIN_FACTOR, TIMES_USUAL, BURST_HOURS = 2.5, 3, 4
LOGIN_PORTS = ports.REMOTE_ACCESS | ports.INTERNAL_SERVICES | ports.DOMAIN_LOGIN
_KERBEROS = pl.col("port") == 88
_INBOUND = ~pl.col("client_inside") & pl.col("server_inside")
_DOMAIN = INTERNAL & on(ports.DOMAIN_LOGIN)
_TAKES_PASSWORDS = (TCP | (UDP & _KERBEROS)) & (
    on(ports.REMOTE_ACCESS) | (_INBOUND & on(ports.INTERNAL_SERVICES)) | _DOMAIN
)
_GUESS = LOGIN | (_KERBEROS & CALL & (pl.col("size") != LARGE))  # a refusal takes fewer packets there
_LONG_SESSION = TCP & (pl.col("size") == LARGE)


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits = known.tuning.password_guessing
    fewest = min(limits.sessions_in_ten_minutes, limits.sessions_in_four_hours)
    channels = day.channels.filter(pl.col("calls") >= fewest, _TAKES_PASSWORDS)
    if channels.is_empty():
        return None
    today, earlier = Arrays(channels, domain=_DOMAIN), day.history.channels(channels)
    places = today["channel"].searchsorted(earlier["channel"])
    domain, days = today["domain"], np.bincount(places, minlength=channels.height)
    factor, unusual = np.where(domain, DOMAIN_FACTOR, 1), np.zeros(channels.height, np.bool_)
    for name in ("calls", "peak_flows"):
        usual = np.zeros(channels.height)
        np.maximum.at(usual, places, earlier[name])
        unusual |= today[name] >= TIMES_USUAL * usual
    # One earlier day of remote logins is no habit: it may be the same attack.
    habitual = ~unusual & ((days > 1) | domain)
    # An application that checks its users' passwords does so for hours, and at no one minute much faster.
    steady = domain & (days == 0) & (np.bitwise_count(today["hours"]) > BURST_HOURS)
    steady &= today["peak_flows"] < limits.sessions_in_ten_minutes
    suspect = (today["calls"] >= fewest * factor) & ~(today["client_inside"] & (habitual | steady))
    if not suspect.any():
        return None
    suspects = frame_of({"channel": today["channel"], "factor": factor, "slowly": ~domain | (days > 0)}).filter(suspect)
    rows = day.rows(suspects, "factor", "slowly").filter(CALL, UNCLAIMED)
    calls = Arrays(rows, guess=_GUESS, long=_LONG_SESSION)

    def guessing(length: int, needed: int) -> Mask:
        def proves(window: Over) -> Mask:
            guesses, long = (window.sum(calls["records"] * calls[kind]) for kind in ("guess", "long"))
            return (guesses >= needed * calls["factor"]) & (guesses > 4 * long)

        return calls["guess"] & in_or_beside(calls["channel"], calls["start"], length, proves)

    fast = guessing(WINDOW, limits.sessions_in_ten_minutes)
    slow = guessing(SLOW_WINDOW, limits.sessions_in_four_hours) & calls["slowly"]
    return rows.with_columns(fact_urgent=fast | (calls["factor"] == 1)).filter(fast | slow)


def severity(case: Case) -> int:
    """With a domain's services only a burst pages: a slow rise is mostly an application on a busy day."""
    return PAGE if case.finding.from_inside and case.finding.facts["urgent"] else QUEUE


BEHAVIOUR = Behaviour(
    name="password_guessing",
    find=find,
    track=("client", "port"),
    severity=severity,
    headline="Password guessing at {service} from {clients}",
    reason="{clients} made {sessions} with {service} in {time}, each too short for more than a login.",
    may_be_scheduled=True,
    techniques=(Technique("TA0006", "Credential Access", "T1110", "Brute Force"),) * 2,
    claims=True,
)
