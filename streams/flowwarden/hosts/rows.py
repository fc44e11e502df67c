"""The row: a flow as host memory keeps it, turned so that the client is the end that began the exchange.

Every flow gives a row to its client. Unless it goes from inside to outside, it also gives one to its server's network.
A row states facts and no judgement, so a new behaviour can read the rows that are already stored.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowwarden.hosts.keys import host_key, network_key

Rows = NDArray[np.void]

SECOND = 1_000_000
MILLISECOND, MINUTE, HOUR, DAY = SECOND // 1000, 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
# From 1970 to 2112, which leaves 12 bits beside a start time in a 64-bit sort key.
LATEST_START = 1 << 52

# fmt: off
ROW = np.dtype([
    # In a server's row, a client of 0 and 0 stands for several.
    ("client_high", "<u8"), ("client_low", "<u8"), ("server_high", "<u8"), ("server_low", "<u8"),
    ("start", "<i8"),  # microseconds since 1970
    ("sent_bytes", "<u8"), ("received_bytes", "<u8"),  # by the client
    # In each 8 bytes, what varies most comes first, which `differences` packs best.
    ("duration", "<u4"),  # milliseconds
    ("records", "<u4"),  # more than 1 once rows are folded together
    ("sent_packets", "<u4"), ("flagged", "<u4"),  # the second is the records that the model called an attack
    ("received_packets", "<u4"), ("site", "<u4"),
    ("client_port", "<u2"), ("port", "<u2"),  # 0 for none, or for several
    ("exporter", "<u4"),
    ("outcome", "u1"), ("size", "u1"), ("tcp_flags", "u1"), ("marks", "u1"), ("protocol", "u1"), ("icmp_type", "u1"),
    ("sampling_rate", "<u2"),
])
# fmt: on

# The outcome of a record that the client sent, or of a two-way record.
FAILED = 0  # a connection that never opened, a datagram known to be unanswered, or a flow that a firewall denied
REQUESTED = 1  # one-way datagrams: only another record can show whether they were answered
STRAY = 2  # packets of no connection, such as a lone ACK or an answer that came too late
OPENED = 3  # a connection that opened, or datagrams that were answered
CONTINUED = 4  # a later piece of a connection
# Of a one-way record that the server sent.
ANSWERED = 5
REFUSED = 6  # resets, or an answer to a SYN that came to nothing
# Only in the rows of a host that may be the target of a reflection attack.
REFLECTED = 7  # a long answer from a service that attackers use as a reflector
SOLICITED = 8  # the host's own request to such a service

# Marks.
SERVER_SIDE, ONE_WAY, FOLDED, TRUSTED, MIRRORED, NO_FLAGS = (1 << bit for bit in range(6))

# A record's size class. In TCP: too few packets for a login, a short session, anything more. In other protocols: a
# few small packets, a few larger ones, anything more.
TINY, SMALL, LARGE = range(3)
# Everything that a client sends through a proxy shares one channel, and only sizes tell its programs apart. So there
# a session's class is PROXIED plus a step that grows with the logarithm of the bytes sent.
PROXIED = 3


def owner_key(row: Any) -> Any:
    """The key that decides which partition holds a row. A network's servers share one, so that floods show whole."""
    if row["marks"] & SERVER_SIDE:
        return network_key(row["site"], row["server_high"], row["server_low"])
    return host_key(row["site"], row["client_high"], row["client_low"])


def end_of(row: Any) -> Any:
    return row["start"] + np.int64(row["duration"]) * MILLISECOND


def day_of(row: Any) -> Any:
    """A record is sent when it ends, so one that lasted over an hour belongs to the day of its end."""
    return (end_of(row) if row["duration"] > HOUR // MILLISECOND else row["start"]) // DAY


def timestamp(microseconds: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
