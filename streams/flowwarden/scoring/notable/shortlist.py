"""The scoring agent's part: drops probes and plain repeats, so that few documents are made however many flows come."""

import time

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.documents.columns import encoded
from flowwarden.documents.ends import named_headers, read_addresses
from flowwarden.flow.networks import Home
from flowwarden.scoring.noise import outside_noise
from flowwarden.scoring.notable import BUDGET, PROBE, REPEAT
from flowwarden.settings.incidents import DetectionSettings
from flowwarden_model.compiled import compiled
from flowwarden_model.flows.failures import Mask
from flowwarden_model.flows.ports import EPHEMERAL, PORT_RANK

# The candidates that one worker sends for an hour of the flows' own time, if they share the things on the left.
# Flows from outside are counted apart, so they never take a place from one that began inside.
_SOURCE, _DESTINATION, _SERVICE = 1, 2, 4
_QUOTAS = np.array(
    [
        (_SOURCE | _DESTINATION | _SERVICE, 1),
        (_SOURCE | _SERVICE, 2),
        (_SOURCE | _DESTINATION, 2),
        (_DESTINATION | _SERVICE, 4),
        (_SOURCE, 8),
        (0, 500),
    ]
)
_SLOT_BITS = 16
_HOUR = 3600 * 10**6
_ODD = np.uint64(0x9E3779B97F4A7C15)
_PASSED, _PROBE, _REPEAT, _BUDGET = range(4)


class Shortlist:
    """What it forgets only makes more candidates, since the alert agent has the last word."""

    def __init__(self, settings: DetectionSettings) -> None:
        self._home, self._by_exporter = Home(settings.home_networks), bool(settings.sites)
        # A key and its count in each slot. A new key takes the slot from an old one.
        self._counts = np.zeros((1 << _SLOT_BITS, 2), np.uint64)

    def forget(self) -> None:
        """Call it when candidates were thrown away, or their flows would come again as repeats."""
        self._counts[:] = 0

    def choose(self, flagged: pl.DataFrame) -> tuple[pl.DataFrame, Mask, dict[str, int]]:
        """The candidates among attack verdicts, which of those began inside, and how many each stage held."""
        headers = named_headers(flagged)
        text, spans = encoded(flagged.get_column("src_ip").to_list() + flagged.get_column("dst_ip").to_list())
        addresses = read_addresses(text, spans.reshape(2, -1), headers.records)
        ends = list(zip(addresses.high, addresses.low, strict=True))
        at_home = (self._home.holds_numbers(high, low) | ((high | low) == 0) for high, low in ends)
        noise = outside_noise(flagged, headers, *at_home)
        outcomes = noise.probe * np.uint8(_PROBE)
        if len(rows := np.flatnonzero(~noise.probe)):
            starts = flagged.get_column("start").to_numpy()
            hours = np.where(np.isnat(starts), int(time.time() * 1e6), starts.view(np.int64)) // _HOUR
            source, destination = (high * _ODD + low for high, low in ends)
            if self._by_exporter:
                exporters = flagged.get_column("exporter").hash().to_numpy()
                source, destination = source ^ exporters, destination ^ exporters
            port = headers.service_port * (~headers.icmp & (PORT_RANK.take(headers.service_port) != EPHEMERAL))
            service, scope = (it.astype(np.uint64) for it in (headers.protocol << 17 | port, hours * 2 + noise.outside))
            rows = rows[np.argsort(-flagged.get_column("score").to_numpy()[rows])]
            _apply_quotas(rows, scope, source, destination, service, self._counts, outcomes)
        counts, passed = np.bincount(outcomes, minlength=4).tolist(), np.flatnonzero(outcomes == _PASSED)
        held = {PROBE: counts[_PROBE], REPEAT: counts[_REPEAT], BUDGET: counts[_BUDGET]}
        return flagged[passed] if len(passed) else flagged.clear(), ~noise.outside[passed], held


@compiled
def _apply_quotas(
    rows: NDArray[np.intp],
    scope: NDArray[np.uint64],
    source: NDArray[np.uint64],
    destination: NDArray[np.uint64],
    service: NDArray[np.uint64],
    counts: NDArray[np.uint64],
    outcomes: NDArray[np.uint8],
) -> None:
    keys, shift = np.empty(len(_QUOTAS), np.uint64), np.uint64(64 - _SLOT_BITS)
    for row in rows:
        for quota in range(len(_QUOTAS)):
            shared, limit = _QUOTAS[quota]
            key = (scope[row] * np.uint64(8) + np.uint64(shared + 1)) * _ODD
            for bit, value in ((_SOURCE, source[row]), (_DESTINATION, destination[row]), (_SERVICE, service[row])):
                if shared & bit:
                    key = (key ^ (key >> np.uint64(32)) ^ value) * _ODD
            keys[quota] = key
            if counts[key >> shift, 0] == key and counts[key >> shift, 1] >= limit:
                outcomes[row] = _REPEAT if shared else _BUDGET
                break
        else:
            for key in keys:
                if counts[key >> shift, 0] != key:
                    counts[key >> shift, 0], counts[key >> shift, 1] = key, 0
                counts[key >> shift, 1] += np.uint64(1)
