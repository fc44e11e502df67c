"""Hosts and groups of flows as 64-bit numbers, which are far cheaper to sum by than text."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.settings.incidents import DetectionSettings

Keys = NDArray[np.uint64]
SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND

_ODD = np.uint64(0x9E3779B97F4A7C15)


def mix(*columns: NDArray[Any]) -> Keys:
    """One key for each combination of whole numbers. Its high bits are the well-mixed ones."""
    key = columns[0].astype(np.uint64)
    for column in columns[1:]:
        key *= _ODD
        key += column.view(np.uint64) if column.itemsize == 8 else column.astype(np.uint64)
    key *= _ODD
    return key


def sites(flows: pl.DataFrame, settings: DetectionSettings) -> pl.Series:
    """Each flow's site; empty for the site that all unnamed exporters share."""
    if not settings.sites:
        return pl.Series([""] * flows.height, dtype=pl.String)
    exporters = flows["exporter"].fill_null("")
    named = settings.site_of_exporter
    return exporters.replace(named) if "*" in settings.sites else exporters.replace_strict(named, default="")


def host_keys(flows: pl.DataFrame, settings: DetectionSettings) -> tuple[Keys, Keys]:
    """Sources and destinations. One address at two sites is two hosts."""
    sources, destinations = flows["src_ip"].hash().to_numpy(), flows["dst_ip"].hash().to_numpy()
    if not settings.sites:
        return sources, destinations
    site = sites(flows, settings).hash().to_numpy()
    return sources ^ site, destinations ^ site
