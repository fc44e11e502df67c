"""Many clients fail at a service that they normally reach. It is no attack, and must not be taken for a flood."""

import numpy as np
import polars as pl

from flowwarden.behaviours.behaviour import Behaviour, Knowledge
from flowwarden.behaviours.flood import MODEST_PACKETS
from flowwarden.behaviours.sums import Mask, Over, Sums, in_or_beside
from flowwarden.behaviours.terms import RECORDS, SUCCEEDED, TCP, UDP, UNANSWERED, outcome
from flowwarden.documents.vocabulary import QUEUE
from flowwarden.hosts.frames import Arrays, frame_of
from flowwarden.hosts.keys import is_among, keys_of
from flowwarden.hosts.rows import ANSWERED, MINUTE
from flowwarden.hosts.traffic import DayTraffic
from flowwarden.settings.behaviours import Outage

WINDOW = 4 * MINUTE
FAILURES_PER_SUCCESS = 3
# A service is normally reached if it had this many successes on the same day, or on one of the last few.
USUAL_SUCCESSES, RECENT_DAYS = 10, 4
# More outside clients than so many times its usual peak are a flood, whether or not they try again.
TIMES_USUAL = 3
_SERVICE = ["server", "protocol", "port"]
_OFFERED = pl.col("server_inside") & (TCP | UDP)
_WEIGHTS = {
    "failed": UNANSWERED,
    "failures": RECORDS * UNANSWERED - RECORDS * (UDP & outcome(ANSWERED)),
    "successes": RECORDS * SUCCEEDED,
}


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits, services = known.tuning.outage, Arrays(day.services, offered=_OFFERED)
    failing = services["offered"] & (services["failures"] >= min(limits.inside_clients, limits.outside_clients))
    if not failing.any():
        return None
    # Failures on ports above 1023 are all kept as the service 0, apart from their successes.
    suspect = services["offered"] & is_among(services["server"], services["server"][failing])
    rows = frame_of(day.columns(services["channel"][suspect]))
    # Most reviews end here, before the earlier days are searched.
    if not _failed_in_outages(rows, limits, np.inf).any():
        return None
    rows = rows.join(_usual(day, day.services.filter(suspect)), _SERVICE, maintain_order="left")
    return rows.filter(_failed_in_outages(rows, limits, rows["usual"].to_numpy()))


def _usual(day: DayTraffic, services: pl.DataFrame) -> pl.DataFrame:
    """The services of these servers that are normally reached, with the lowest of their days' peaks."""
    earlier = day.history.habits(services["server"]).filter("server_side", pl.col("days_ago") <= RECENT_DAYS)
    days = pl.concat(
        it.select(*_SERVICE, pl.col("successes", "peak_flows").cast(pl.Float64))
        for it in (earlier.rename({"key": "server"}), services)
    )
    return days.filter(pl.col("successes") >= USUAL_SUCCESSES).group_by(_SERVICE).agg(usual=pl.col("peak_flows").min())


def _failed_in_outages(table: pl.DataFrame, limits: Outage, usual: Sums | float) -> Mask:
    rows, minutes = Arrays(table, **_WEIGHTS), WINDOW // MINUTE
    named = rows["failed"] & (rows["client"] > 0)

    def proves(window: Over) -> Mask:
        failures = window.sum(rows["failures"])
        if not (down := failures > FAILURES_PER_SUCCESS * window.sum(rows["successes"])).any():
            return down
        clients, packets = window.distinct(rows["client"], named), window.sum(rows["sent_packets"] * named)
        inside = 2 * window.sum(rows["client_inside"] & named) > window.sum(named)
        retrying = (packets >= 2 * window.sum(rows["records"] * named)) & (failures <= TIMES_USUAL * minutes * usual)
        enough = np.where(inside, clients >= limits.inside_clients, retrying & (clients >= limits.outside_clients))
        return down & enough & (packets <= MODEST_PACKETS * minutes * clients)

    return rows["failed"] & in_or_beside(keys_of(*(rows[name] for name in _SERVICE)), rows["start"], WINDOW, proves)


BEHAVIOUR = Behaviour(
    name="outage",
    find=find,
    track=("server",),
    severity=lambda _: QUEUE,
    headline="Outage of {service} for {clients}",
    reason="{clients} failed to reach {service} {times} in {time}. It normally answers them; see whether it is up.",
    peers="client",
    claims=True,
    needs_history=True,
)
