"""Plugs learning into the worker."""

import threading

from flowwarden.learning import samples
from flowwarden.learning.learner import Learner
from flowwarden.learning.limit import Limit
from flowwarden.learning.sampler import Sampler
from flowwarden.worker.parts import Parts


def attach(parts: Parts) -> None:
    settings = parts.settings
    if not settings.learning:
        return
    sampler, limit = Sampler(settings), Limit(settings.alert_budget)
    parts.topics += samples.topics(settings)
    parts.taps += [sampler, limit]
    parts.holds["learning"] = limit.hold
    for name, work in (("sampler", sampler.run), ("learner", Learner(parts).run)):
        threading.Thread(target=work, name=name, daemon=True).start()
