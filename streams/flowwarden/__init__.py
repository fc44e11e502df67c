"""Intrusion detection for network flow records."""
