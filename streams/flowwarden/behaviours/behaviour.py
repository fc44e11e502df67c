"""What a behaviour is made of. It works in two steps, because no host agent sees the whole site:

1. `find` runs in the host agent, on a day of some hosts, and picks the rows that are evidence.
2. `severity` runs in the incident agent, which also knows how the site's other hosts use the same servers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.behaviours.finding import Finding
from flowwarden.flow.networks import NetworkSet
from flowwarden.hosts.keys import Keys, is_among
from flowwarden.hosts.prevalence import Usage, address_keys
from flowwarden.hosts.traffic import DayTraffic
from flowwarden.settings.behaviours import Tuning
from flowwarden_model.model import Model

# A finding that is nothing by itself, but belongs to an incident that earlier findings of its track have opened.
SEQUEL = 0
# Likewise, but it also becomes an incident if its host shows another stage of an attack.
WEAK = 1
# An address that this many of a site's hosts use in a day is an ordinary one.
COMMON_HOSTS = 10


class Technique(NamedTuple):
    """In MITRE ATT&CK's terms."""

    tactic_id: str
    tactic: str
    id: str
    name: str


COMMAND_AND_CONTROL = ("TA0011", "Command and Control")
ACTIVE_SCANNING = Technique("TA0043", "Reconnaissance", "T1595", "Active Scanning")
SERVICE_DISCOVERY = Technique("TA0007", "Discovery", "T1046", "Network Service Discovery")
APPLICATION_LAYER = Technique(*COMMAND_AND_CONTROL, "T1071", "Application Layer Protocol")


@dataclass(frozen=True)
class Knowledge:
    """What a host agent knows besides its own hosts' traffic."""

    common_addresses: Keys  # `prevalence.address_keys` that COMMON_HOSTS use, so no finding need ask about them
    threats: NetworkSet | None
    tuning: Tuning

    def is_common(self, channels: pl.DataFrame) -> NDArray[np.bool_]:
        return is_among(address_keys(channels), self.common_addresses)


class Case(NamedTuple):
    """A finding, with the answer to each of its questions. `site` and `host` are always asked."""

    finding: Finding
    usage: dict[str, Usage]
    tuning: Tuning
    score: float | None = None  # the channel model's, for a behaviour that has `features`
    expected: str | None = None  # a sentence on the role that explains it


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    name: str
    # Returns rows from `DayTraffic.rows`, or None. A column `fact_NAME` becomes the finding's fact NAME, and one
    # `ask_NAME` of keys from `prevalence` becomes its question NAME.
    find: Callable[[DayTraffic, Knowledge], pl.DataFrame | None]
    # Rows that agree on `track` are one incident. Each host's part of it, divided by `split`, is judged on its own.
    track: tuple[str, ...]
    split: tuple[str, ...] = ()
    # None if the finding is nothing after all.
    severity: Callable[[Case], int | None]
    # The inputs of the channel model, if it has a say.
    features: Callable[[Sequence[Case]], pl.DataFrame] | None = None
    # Both may use the fields of `wording.phrases`.
    headline: str
    reason: str | Callable[[Case], str]
    # For a source outside the home networks, and for one inside them.
    techniques: tuple[Technique, Technique] | None = None
    # The end of which an incident can have many.
    peers: str = "server"
    # Whether each finding has one client, and may have several servers. Those are then listed in place of more peers.
    moves_between_servers: bool = False
    # Whether its rows stop being evidence for later behaviours. Only for one whose findings always stand.
    claims: bool = False
    # Whether it rests on what is new or rare, which cannot be known while earlier flows are still unread.
    needs_history: bool = False
    # Whether it goes on for days, so that a night or a weekend does not end its incident.
    persists: bool = False
    # Whether sites also do it on purpose, at fixed times.
    may_be_scheduled: bool = False
    # Whether it is the server, and not the client, that acts.
    about_the_server: bool = False
    # Behaviours whose incident with the same hosts, at the same time, tells the same story; * stands for any.
    explained_by: frozenset[str] = field(default_factory=frozenset)


def by_source(outside: int | None, inside: int | None) -> Callable[[Case], int | None]:
    """A severity that depends only on where the source is."""
    return lambda case: inside if case.finding.from_inside else outside


def scored(behaviour: Behaviour, cases: Sequence[Case], model: Model) -> Sequence[Case]:
    """Scores are rescaled so that the model's threshold is at 0.5."""
    if not behaviour.features or not cases:
        return cases
    scores, threshold = model.score(behaviour.features(cases)).score, model.threshold
    odds = scores * (1 - threshold)
    rescaled = odds / (odds + (1 - scores) * threshold + 1e-12)
    return [case._replace(score=score) for case, score in zip(cases, rescaled.tolist(), strict=True)]
