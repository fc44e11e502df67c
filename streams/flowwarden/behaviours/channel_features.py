"""The inputs of the channel model. No address and no time of day is among them. docs/channel-model.md explains each."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from flowwarden.behaviours.behaviour import Case
from flowwarden.hosts.frames import Arrays, frame_of
from flowwarden_model.flows import headers, ports

# What the host agent knows of a series of calls, and what the incident agent adds from `prevalence`.
RHYTHM = (
    *("calls", "span", "active_hours", "gaps", "gap", "gap_10", "gap_25", "gap_75", "gap_90", "bursts"),
    *("size", "size_spread", "answer", "answer_spread", "seconds"),
)
HOST_FACTS = ("servers", "neighbours", "days_used", "proxied")
USAGE = {  # each one's field of `Usage`, and the questions of which the first that was asked gives it
    "address_hosts": ("hosts", "address", "alike"),
    "address_days": ("days", "address", "alike"),
    "network_hosts": ("hosts", "network", "alike"),
    "network_days": ("days", "network", "alike"),
    "site_hosts": ("hosts", "site"),
    "site_days": ("days", "site"),
}
# The periods that programmers write, in seconds.
ROUND_PERIODS = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 300, 600, 900, 1200, 1800, 3600, 7200, 14_400])


def of_cases(cases: Sequence[Case]) -> pl.DataFrame:
    columns = {name: [case.finding.facts.get(name, 0) for case in cases] for name in (*RHYTHM, *HOST_FACTS)}
    for name, (field, *questions) in USAGE.items():
        answers = (next(case.usage[it] for it in questions if it in case.usage) for case in cases)
        columns[name] = [getattr(answer, field) for answer in answers]
    table = {name: np.array(values, np.float64) for name, values in columns.items()}
    table["port"] = np.array([case.finding.port or 0 for case in cases])
    table["protocol"] = np.array([case.finding.protocol or 0 for case in cases])
    return features(frame_of(table))


def features(series: pl.DataFrame) -> pl.DataFrame:
    """From RHYTHM, HOST_FACTS, USAGE, `port` and `protocol`."""
    given = Arrays(series)
    port, gap, proxied = given["port"], given["gap"], given["proxied"] > 0
    derived = {
        # Numbers are encoded by their logarithm, so small shares are given in hundredths.
        "jitter": 100 * (given["gap_75"] - given["gap_25"]),
        "coverage": 100 * given["calls"] * (1 - given["bursts"]) * gap / np.maximum(given["span"], 1),
        "held_open": 100 * given["seconds"] / gap,
        "roundness": 100 * np.abs(gap[:, None] / ROUND_PERIODS - 1).min(axis=1),
        "network_others": given["network_hosts"] - given["address_hosts"],
        "udp": given["protocol"] == headers.UDP,
        "web_port": proxied | (port == 80) | (port == ports.HTTPS),
        "periodic_port": proxied | ports.PERIODIC.take(port),
    }
    columns = {name: given[name] for name in (*RHYTHM, *HOST_FACTS, *USAGE)} | derived
    return frame_of({name: column.astype(np.float64) for name, column in columns.items()})
