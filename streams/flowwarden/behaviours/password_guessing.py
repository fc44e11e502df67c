"""One source makes many short sessions with a service that takes passwords."""

import polars as pl

from flowwarden.behaviours.behaviour import Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.terms import CALL, INTERNAL, LOGIN, RECORDS, TCP, UDP, in_or_beside, on, windows
from flowwarden.documents.vocabulary import PAGE, QUEUE
from flowwarden.hosts.rows import HOUR, LARGE, MINUTE
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

WINDOW, SLOW_WINDOW = 10 * MINUTE, 4 * HOUR
# A site's own programs make short sessions with its domain's services too, above all when people log in. There it
# takes so many times the guesses, and so many times the channel's busiest day; without earlier days, a burst.
DOMAIN_FACTOR, TIMES_USUAL, BURST_HOURS = 2.5, 3, 4
LOGIN_PORTS = ports.REMOTE_ACCESS | ports.INTERNAL_SERVICES | ports.DOMAIN_LOGIN
_KERBEROS = pl.col("port") == 88


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits = known.tuning.password_guessing
    guesses = {WINDOW: limits.sessions_in_ten_minutes, SLOW_WINDOW: limits.sessions_in_four_hours}
    fewest = min(guesses.values())
    inbound = ~pl.col("client_inside") & pl.col("server_inside")
    domain = INTERNAL & on(ports.DOMAIN_LOGIN)
    channels = day.channels.filter(
        pl.col("calls") >= fewest,
        TCP | (UDP & _KERBEROS),
        on(ports.REMOTE_ACCESS) | (inbound & on(ports.INTERNAL_SERVICES)) | domain,
    ).with_columns(factor=pl.when(domain).then(DOMAIN_FACTOR).otherwise(1))
    channels = channels.filter(pl.col("calls") >= fewest * pl.col("factor"))
    if channels.is_empty():
        return None
    usual = (
        day.history.channels(channels)
        .group_by("channel")
        .agg(pl.col("calls", "peak_flows").max().name.prefix("usual_"), days=pl.len())
    )
    channels = channels.join(usual, "channel", "left").fill_null(0)
    unusual = pl.any_horizontal(
        pl.col(name) >= TIMES_USUAL * pl.col(f"usual_{name}") for name in ("calls", "peak_flows")
    )
    # One earlier day of remote logins is no habit: it may be the same attack.
    habitual = ~unusual & ((pl.col("days") > 1) | domain)
    # An application that checks its users' passwords does so for hours, and at no one minute much faster.
    hours = pl.col("hours").bitwise_count_ones()
    steady = domain & (pl.col("days") == 0) & (hours > BURST_HOURS) & (pl.col("peak_flows") < guesses[WINDOW])
    channels = channels.filter(~(pl.col("client_inside") & (habitual | steady)))

    guess = LOGIN | (_KERBEROS & CALL & (pl.col("size") != LARGE))  # a refusal takes fewer packets there
    rows = day.rows(channels).filter(CALL, ~pl.col("claimed"))
    rows = rows.join(channels.select("channel", "factor", slowly=~domain | (pl.col("days") > 0)), "channel")
    found = []
    for window, needed in guesses.items():
        sums = (
            windows(rows if window == WINDOW else rows.filter("slowly"), window)
            .group_by("channel", "window")
            .agg(
                pl.col("factor").first(),
                guesses=RECORDS.filter(guess).sum(),
                long=RECORDS.filter(TCP, pl.col("size") == LARGE).sum(),
            )
        )
        proved = sums.filter(pl.col("guesses") >= needed * pl.col("factor"), pl.col("guesses") > 4 * pl.col("long"))
        urgent = (pl.col("factor") == 1) | (window == WINDOW)
        found.append(in_or_beside(rows.filter(guess), proved, ["channel"], window).with_columns(fact_urgent=urgent))
    return pl.concat(found).unique("row", keep="first")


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
