"""One day of some hosts' traffic, as the tables that behaviours read."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.flow.networks import NetworkSet
from flowwarden.hosts.channels import DUPLICATE, PIECE, summarise
from flowwarden.hosts.frames import Columns, columns_of, frame_of
from flowwarden.hosts.history import EarlierDays
from flowwarden.hosts.keys import host_key, is_ipv4
from flowwarden.hosts.rows import MILLISECOND, Rows
from flowwarden.hosts.storage import spans
from flowwarden_model.flows.headers import TCP

_COUNTS = ("records", "flagged", "sent_packets", "received_packets", "sent_bytes", "received_bytes")


class DayTraffic:
    """`channels` has a row for each client's use of a service, and `services` one for each service of a server.

    Both have the fields of `channels.CHANNEL`, and `channel` (a number), `client_inside`, `server_inside` and
    `answered`. Multicast and broadcast are left out, since nobody answers them.
    """

    def __init__(self, day: int, rows: Rows, home: NetworkSet, history: EarlierDays) -> None:
        """`rows` are compacted."""
        self.day, self.home, self.history, self.all_rows = day, home, history, rows
        # The rows that a finding already holds, which later behaviours may pass over.
        self.claimed = np.zeros(len(rows), np.bool_)
        summed, self._roles = summarise(rows)
        self._channels = channels = columns_of(summed, np.arange(len(summed)))
        client_inside = home.holds_numbers(channels["client_high"], channels["client_low"])
        channels["channel"] = np.arange(len(summed), dtype=np.int32)
        channels["client_inside"] = client_inside & ~channels["server_side"]
        channels["server_inside"] = home.holds_numbers(channels["server_high"], channels["server_low"])
        channels["answered"] = channels["successes"] > 0
        table, unicast = frame_of(channels), ~is_group_address(channels, client_inside & channels["server_inside"])
        self.channels = table.filter(unicast & ~channels["server_side"] & channels["seen"])
        self.services = table.filter(unicast & channels["server_side"])

    def rows(self, channels: pl.DataFrame, *carried: str) -> pl.DataFrame:
        """The `columns` of some channels or services as a table, with the `carried` columns of `channels`."""
        numbers = channels["channel"].to_numpy()
        rows = self.columns(numbers)
        if not carried:
            return frame_of(rows)
        places = np.empty(len(self._channels["channel"]), np.uint32)
        places[numbers] = np.arange(len(numbers))
        return frame_of(rows).hstack(channels[list(carried)][places[rows["channel"]]])

    def columns(self, channels: NDArray[np.int32]) -> Columns:
        """The rows of some channels or services, each channel's in order of time, and without duplicates.

        They have the fields of `rows.ROW`; their channel's `channel`, `server`, `network` and `server_inside`; and
        `row` (a position in `all_rows`), `client`, `client_inside`, `end`, `piece` and `claimed`.
        """
        numbers = np.sort(channels)
        begins, ends = self._channels["begin"][numbers], self._channels["end"][numbers]
        at, channel = spans(begins, ends), np.repeat(numbers, ends - begins)
        once = self._roles[at] != DUPLICATE
        at, channel = at[once], channel[once]
        rows = columns_of(self.all_rows, at)
        named = (rows["client_high"] | rows["client_low"]) > 0
        rows |= {name: rows[name].astype(np.int64) for name in _COUNTS}
        rows |= {name: self._channels[name].take(channel) for name in ("server", "network", "server_inside")}
        rows |= {
            "row": at,
            "channel": channel,
            "client": host_key(rows["site"], rows["client_high"], rows["client_low"]) * named,
            "client_inside": self.home.holds_numbers(rows["client_high"], rows["client_low"]) & named,
            "end": rows["start"] + rows["duration"].astype(np.int64) * MILLISECOND,
            "piece": self._roles[at] == PIECE,
            "claimed": self.claimed[at],
        }
        return rows


def is_group_address(table: Columns, both_inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether the server is a multicast or broadcast address. x.x.x.255 is one only to its neighbours."""
    high, low, protocol = (table[name] for name in ("server_high", "server_low", "protocol"))
    ipv4 = (low >> np.uint64(28) & np.uint64(0xF) >= 0xE) | ((low & np.uint64(0xFF) == 0xFF) & both_inside)
    group: NDArray[np.bool_] = np.where(is_ipv4(high, low), ipv4, high >> np.uint64(56) == 0xFF) & (protocol != TCP)
    return group
