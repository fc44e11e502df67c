"""What alerts look like."""

from flowwarden.settings.section import Section


class AlertSettings(Section):
    pass
