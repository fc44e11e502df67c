"""What each flow, taken alone, is evidence of. Most flows are evidence of nothing, and go no further."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.incidents import ports
from flowwarden.incidents.keys import host_keys, mix, numbers
from flowwarden.networks import at_home
from flowwarden.settings.incidents import DetectionSettings
from flowwarden_model.replies import ACK, FIN, RST, SYN, UDP, Headers

Mask = NDArray[np.bool_]

# The largest TCP packet that holds only headers: an IPv6 SYN with options.
BARE_PACKET = 84
# Ordinary flows are too many to send, so one in this many stands for the rest.
SAMPLE = 16
# A sampled exporter's record stands for many flows, but a few records must not prove a flood.
MOST_UPSCALING = 10
SHORT_SESSION_BYTES, SHORT_SESSION_SECONDS = 8192, 120


@dataclass(frozen=True)
class Weighed:
    """Rows of a flow table. A positive weight is evidence; a negative one excuses that much evidence."""

    rows: NDArray[np.intp]
    weights: NDArray[np.int32]


class Evidence:
    """A flow table as arrays, with each record turned so that the client is whoever began the exchange."""

    def __init__(self, flows: pl.DataFrame, settings: DetectionSettings) -> None:
        self._flows, self._home = flows, settings.home_networks
        self._headers = headers = Headers(flows)
        self._udp = headers.protocol == UDP
        self._packets, self._bytes = numbers(flows["src_packets"]), numbers(flows["src_bytes"])
        self._answers, self._answer_bytes = numbers(flows["dst_packets"]), numbers(flows["dst_bytes"])
        self._seconds = np.fmax(numbers(flows["duration"]), 0)
        self._size = self._bytes / np.fmax(self._packets, 1)
        self.attack: Mask = flows["attack"].to_numpy() if "attack" in flows.columns else np.zeros(len(flows), np.bool_)
        self.protocol = headers.protocol

        # A long answer from a reflector is an attack on its receiver, so it keeps the direction that it has.
        service = headers.service_port
        self._reflected = headers.reply & self._udp & (self._size >= 400)
        if self._reflected.any():
            self._reflected &= ports.REFLECTORS.take(service) & ((service != 53) | (self._size >= 1200))
            service = np.where(self._reflected, headers.client_port, service)
        self.reply = headers.reply & ~self._reflected
        self.port = (service * ~headers.icmp).astype(np.uint16)

        sources, destinations = host_keys(flows, settings)
        exchange = (sources ^ destinations) * self.reply
        self.client, self.server = sources ^ exchange, destinations ^ exchange
        self.start: NDArray[np.int64] = flows["start"].to_physical().to_numpy()
        # A flow's place in a fixed random order. Samples are taken by it, so every worker takes the same ones.
        self.rank = mix(sources, destinations, self.start, headers.client_port, service)
        self._sampled: Mask = (self.rank >> 32).astype(np.uint8) < 256 // SAMPLE
        # UDP with a payload is there to fill a link, not to find a port.
        self.bulk: Mask = self._udp & ((self._packets > 4) | (self._size > 512))

    def pools(self, trusted: bool) -> dict[str, Weighed]:
        flagged = self.attack & trusted
        failed, stray, completed = self._tcp_outcomes()
        pools = self._attempts(failed, stray, completed)
        # Later slices of a long connection recur like a beat, but have no SYN.
        flags = self._headers.flags
        fresh = self._headers.tcp & ~failed & ~stray & ~self.reply & ((flags & SYN > 0) | (flags == 0))
        short = (self._bytes <= SHORT_SESSION_BYTES) & (self._seconds <= SHORT_SESSION_SECONDS)
        pools["logins"] = self._logins(fresh & (self._packets >= 4), short)
        pools["beats"] = self._beats(short & (fresh | (self._udp & ~self._headers.reply)), flagged)
        if trusted:
            pools["verdicts"] = _weighed(flagged, 1, self._sampled & ~flagged, 1)
        return pools

    def volume(self, rows: NDArray[np.intp]) -> dict[str, NDArray[np.int64]]:
        """Packets and bytes in both directions, and when each flow ended. Absurd values are capped."""
        chosen = self._flows.select("src_packets", "dst_packets", "src_bytes", "dst_bytes")[rows].fill_null(0)
        counts = [column.to_numpy().clip(0, 1 << 40) for column in chosen]
        length = (np.fmin(self._seconds.take(rows), 3600) * 1e3).round().astype(np.int64) * 1000
        return {
            "packets": counts[0] + counts[1],
            "bytes": counts[2] + counts[3],
            "last": self.start.take(rows) + length,
        }

    def _tcp_outcomes(self) -> tuple[Mask, Mask, Mask]:
        """Connections that never opened; packets that belong to no connection; and connections that did open."""
        flags, packets = self._headers.flags.astype(np.uint8), self._packets
        silent = self._answers == 0
        bare = ~(self._size > BARE_PACKET) & ~(self._answer_bytes > BARE_PACKET * self._answers)
        # Retries and floods repeat one packet. A download has as little payload on this side, but of mixed sizes.
        repeated = self._size == np.floor(self._size)
        opening = flags & (SYN | FIN) == SYN
        retried = (flags & ACK == 0) & (packets <= 8) & (self._size <= 64)
        failed = bare & opening & ((packets <= 2) | repeated | retried)
        failed |= bare & (flags & (SYN | ACK | RST) == 0) & (packets <= 3) & repeated  # null, FIN and Xmas probes
        failed |= silent & (flags & (ACK | RST) == 0)
        stray = ~failed & (silent | (bare & (flags & SYN == 0) & (packets <= 2)))
        completed = ~failed & ~stray & (~bare | (packets > 2)) & ~(self.reply & repeated & bare)
        asked = self._headers.tcp & ~self.reply
        return asked & failed, asked & stray, self._headers.tcp & completed

    def _attempts(self, failed: Mask, stray: Mask, completed: Mask) -> dict[str, Weighed]:
        """Failures, and hints: flows that prove something only in far greater numbers."""
        headers, udp = self._headers, self._udp
        kind = headers.icmp_type
        echo = headers.icmp & ((kind == 8) | (kind == 128) | (kind == 256))
        echoed = headers.icmp & headers.reply & ((kind == 0) | (kind == 129))
        answered = self._answers > 0
        # A one-way request does not say whether it was answered. It counts as a failure, which its reply excuses.
        request = udp & ~self.reply & ~answered & ~ports.UNANSWERED.take(self.port)
        everyday = udp & ports.EVERYDAY.take(self.port) & (self.port != 80)
        streaming = ports.STREAMING.take(self.port)

        # One record can hold a whole flood, so its packets in a minute weigh as flows do.
        per_minute = self._packets * (60 / np.fmax(self._seconds, 60))
        torrent = request & ~streaming & (self._packets >= 1000 * np.fmax(self._seconds, 1))
        load = per_minute * ((failed | echo) / np.float32(20) + torrent / np.float32(600))
        oversized = (self._size > 512) & ~streaming
        unsure = headers.one_way & request & ~torrent & ((everyday & ~oversized) | self._reflected)
        failures = failed | (request & ~unsure) | (echo & (~answered | (load >= 10)))

        scale: Any = 1
        if (self._flows["sampling_rate"].max() or 1) != 1:
            scale = np.fmin(np.fmax(numbers(self._flows["sampling_rate"]), 1), MOST_UPSCALING)
        weight = np.fmin(np.fmax(load, 1), 5000) * scale
        # Four successes excuse a failure. A reply excuses two requests, since some replies are always missed.
        succeeded = self._sampled & (completed | ((udp | echo) & answered))
        everyday_reply = self._sampled & everyday & self.reply
        other_reply = echoed | (udp & self.reply & ~everyday)
        excuse = (
            succeeded * np.float32(SAMPLE / 4) + everyday_reply * np.float32(2 * SAMPLE) + other_reply * 2
        ) * scale
        return {
            "failures": _weighed(failures, weight, succeeded | everyday_reply | other_reply, excuse),
            "hints": _weighed(unsure | stray, scale, (succeeded & completed) | everyday_reply, excuse),
        }

    def _logins(self, sessions: Mask, short: Mask) -> Weighed:
        inbound = self._keep(sessions & ports.BACK_OFFICE.take(self.port), "src_ip", home=False)
        sessions = (sessions & ports.REMOTE_ACCESS.take(self.port)) | self._keep(inbound, "dst_ip", home=True)
        tries = sessions & short & ~(self._answer_bytes > 2 * SHORT_SESSION_BYTES)
        return _weighed(tries, 1, sessions & ~tries, 4)

    def _beats(self, calls: Mask, flagged: Mask) -> Weighed:
        calls = calls & (flagged | ~ports.BEATING.take(self.port))
        rows = np.flatnonzero(self._keep(self._keep(calls, "dst_ip", home=False), "src_ip", home=True))
        return Weighed(rows, np.ones(len(rows), np.int32))

    def _keep(self, mask: Mask, end: str, *, home: bool) -> Mask:
        """Narrow a mask by where one end is. Parsing addresses is dear, so this comes last."""
        if len(rows := np.flatnonzero(mask)):
            mask[rows] = at_home(self._flows[end].gather(rows), self._home).to_numpy() == home
        return mask


def _weighed(evidence: Mask, weight: Any, excuses: Mask, excuse: Any) -> Weighed:
    rows = np.flatnonzero(evidence | excuses)
    weight, excuse = (value.take(rows) if np.ndim(value) else value for value in (weight, excuse))
    return Weighed(rows, np.where(evidence.take(rows), weight, -excuse).astype(np.int32))
