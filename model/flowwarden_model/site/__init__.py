"""Learns what is normal on one network, from no labels or few."""
