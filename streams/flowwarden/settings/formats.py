"""How records are read."""

from flowwarden.settings.section import Section


class FormatSettings(Section):
    pass
