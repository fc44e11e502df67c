"""Suppressions: what the site's people have said is their own, and is not to raise alerts or incidents."""
