"""The console: one page, and the small server behind it."""
