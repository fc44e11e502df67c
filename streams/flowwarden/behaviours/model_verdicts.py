"""A trusted flow model flags many of one source's flows."""

import polars as pl

from flowwarden.behaviours.behaviour import Behaviour, Knowledge, by_source
from flowwarden.behaviours.sums import Mask, Over, in_or_beside
from flowwarden.behaviours.terms import UNCLAIMED, marked, outcome
from flowwarden.documents.vocabulary import CONTEXT, QUEUE
from flowwarden.hosts.frames import Arrays, frame_of
from flowwarden.hosts.rows import ANSWERED, MINUTE, REFUSED, TRUSTED
from flowwarden.hosts.traffic import DayTraffic

WINDOW, ONE_IN = 10 * MINUTE, 16
_JUDGED = marked(TRUSTED) & ~outcome(ANSWERED, REFUSED) & UNCLAIMED


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    needed, channels = known.tuning.model_verdicts.flagged_flows, Arrays(day.channels)
    if not channels["flagged"].any():
        return None
    suspects = channels["channel"][Over(channels["client"]).sum(channels["flagged"]) >= needed]
    rows = frame_of(day.columns(suspects)).filter(_JUDGED)
    judged = Arrays(rows)

    def proves(window: Over) -> Mask:
        flagged = window.sum(judged["flagged"])
        return (flagged >= needed) & (flagged * ONE_IN > window.sum(judged["records"]))

    return rows.filter((judged["flagged"] > 0) & in_or_beside(judged["client"], judged["start"], WINDOW, proves))


BEHAVIOUR = Behaviour(
    name="model_verdicts",
    find=find,
    track=("client",),
    severity=by_source(CONTEXT, QUEUE),
    headline="Flagged flows to {service} from {clients}",
    reason="The model flagged {flows} from {clients} to {service} in {time}.",
    explained_by=frozenset({"*"}),
)
