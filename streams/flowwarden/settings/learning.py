"""How a site model is learned."""

from flowwarden.settings.section import Section


class LearningSettings(Section):
    pass
