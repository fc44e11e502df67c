"""How flows become incidents."""

from flowwarden.settings.section import Section


class IncidentSettings(Section):
    pass
