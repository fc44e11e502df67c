"""Verdicts and incidents as documents that a SIEM, or a person, can read."""

from flowwarden.alerts.writer import AlertWriter

__all__ = ["AlertWriter"]
