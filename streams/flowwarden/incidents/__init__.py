"""One event for one attack: scans, floods, guessing and beacons, which no single flow shows.

evidence → summary → (the summary topic) → pool, watches and rules → ledger → findings → documents
"""

from flowwarden.incidents.detector import find_incidents, incident_mask

__all__ = ["find_incidents", "incident_mask"]
