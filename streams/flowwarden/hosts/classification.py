"""A record's outcome and size class, as `rows` lists them. These run inside the loop of `extraction`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowwarden.hosts.rows import (
    ANSWERED,
    CONTINUED,
    FAILED,
    LARGE,
    NO_FLAGS,
    ONE_WAY,
    OPENED,
    PROXIED,
    REFUSED,
    REQUESTED,
    SMALL,
    STRAY,
    TINY,
)
from flowwarden_model.flows import ports
from flowwarden_model.flows.failures import mean_packet_size, tcp_outcome
from flowwarden_model.flows.headers import (
    ACK,
    BYTES,
    BYTES_BACK,
    FIN,
    PACKETS,
    PACKETS_BACK,
    RST,
    SECONDS,
    SYN,
    TCP,
    UDP,
    UNKNOWN,
)

# A login takes a handshake and a few messages. In SSH it takes the offer of keys too, which a health check skips.
LOGIN_PACKETS, LOGIN_BYTES, SSH_LOGIN_BYTES = 5, 290, 450
SHORT_SESSION_SENT, SHORT_SESSION_RECEIVED, SHORT_SESSION_SECONDS = 8192, 16_384, 120
# An ordinary DNS query fits in a small datagram, headers included; one that carries data in its name does not.
FEW_DATAGRAMS, SMALL_DATAGRAM, LARGE_DATAGRAM, IPV6_OVERHEAD = 4, 112, 512, 20
PROXY_SIZE_STEP = 1.25
KEEPALIVE_BYTES = 52
_PINGS, _PONGS = (8, 128, UNKNOWN), (0, 129)


def outcome_of(row: Any, header: Any, counts: NDArray[np.float64], at: int, denied: bool) -> int:
    flags, one_way, no_flags = header["flags"], row["marks"] & ONE_WAY != 0, row["marks"] & NO_FLAGS != 0
    failed, _, stray, completed = tcp_outcome(header, counts, at)
    icmp_notice = header["icmp"] and header["icmp_type"] not in _PINGS
    if one_way and header["reply"]:
        keepalive = flags & (SYN | RST | ACK) == ACK or (no_flags and mean_packet_size(counts, at) == KEEPALIVE_BYTES)
        icmp_error = icmp_notice and header["icmp_type"] not in _PONGS
        return REFUSED if denied or icmp_error or (header["tcp"] and not completed and not keepalive) else ANSWERED
    if denied:
        return FAILED
    answered = counts[PACKETS_BACK, at] > 0 or counts[BYTES_BACK, at] > 0
    # A two-way exporter that has forgotten a request takes the late answer for a new attempt.
    late = not one_way and not answered and (header["protocol"] == UDP or flags & ACK != 0)
    if icmp_notice or (late and ports.WEB_DNS_NTP[header["client_port"]] and ports.NO_KNOWN_SERVICE[row["port"]]):
        return STRAY
    if not header["tcp"]:
        return OPENED if answered else REQUESTED if one_way else FAILED
    if completed:
        return OPENED if flags & SYN or no_flags else CONTINUED
    if failed:
        return FAILED
    return CONTINUED if stray and answered and flags & (FIN | RST) == 0 else STRAY


def size_of(row: Any, counts: NDArray[np.float64], at: int) -> int:
    packets, sent = counts[PACKETS, at], counts[BYTES, at]
    if row["protocol"] != TCP:
        packet_size = mean_packet_size(counts, at)
        if packets > FEW_DATAGRAMS or packet_size > LARGE_DATAGRAM:
            return LARGE
        return SMALL if packet_size - IPV6_OVERHEAD * (row["server_high"] != 0) > SMALL_DATAGRAM else TINY
    if row["outcome"] == OPENED and ports.PROXY[row["port"]]:
        return PROXIED + (int(min(np.log(sent) / np.log(PROXY_SIZE_STEP), 64)) if sent > 1 else 0)
    long = counts[BYTES_BACK, at] > SHORT_SESSION_RECEIVED or counts[SECONDS, at] > SHORT_SESSION_SECONDS
    if long or sent > SHORT_SESSION_SENT:
        return LARGE
    too_little = packets < LOGIN_PACKETS or sent < (SSH_LOGIN_BYTES if ports.SSH[row["port"]] else LOGIN_BYTES)
    return TINY if too_little else SMALL
