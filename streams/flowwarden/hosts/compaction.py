"""Puts rows in order by channel and time, and folds those of busy channels together.

The result depends only on which flows went in: not on their order, nor on how often rows were compacted on the way.
That is why a file and any number of workers find the same things.
"""

from typing import Any

import numpy as np

from flowwarden.hosts.keys import Keys, Places, grouped, host_key, mix, service_key, slot_of, table_size
from flowwarden.hosts.rows import (
    ANSWERED,
    CONTINUED,
    FOLDED,
    HOUR,
    LATEST_START,
    MILLISECOND,
    MINUTE,
    OPENED,
    REFLECTED,
    SERVER_SIDE,
    SOLICITED,
    Rows,
    day_of,
    owner_key,
)
from flowwarden_model.compiled import compiled, loop
from flowwarden_model.flows.ports import FIRST_REGISTERED

# A client's channel keeps the first so many records of each kind in each hour whole, which shows its rhythm. The rest
# are summed by the minute if they failed, and by SUCCESS_FOLD if they succeeded.
WHOLE_RECORDS = 32
SUCCESS_FOLD = 10 * MINUTE
# A server's rows are summed by the minute. In each hour they name the clients with the lowest keys, from which the
# number of all its clients can be estimated.
NAMED_CLIENTS = 1024

_MAX_COUNT = 2**32 - 1
_RUN = 16  # so many rows are sorted by insertion, before the merges
_DAY, _OWNER, _CHANNEL = range(3)


def channel_key(row: Any) -> Any:
    """A server's rows are grouped by service. Ports that programs pick at random are one service, 0."""
    server = host_key(row["site"], row["server_high"], row["server_low"])
    if not row["marks"] & SERVER_SIDE:
        return service_key(mix(server, owner_key(row)), row["protocol"], row["port"])
    established = row["outcome"] == OPENED or row["outcome"] == CONTINUED or row["outcome"] == ANSWERED
    reflection = row["outcome"] == REFLECTED or row["outcome"] == SOLICITED
    named = established or (row["port"] < FIRST_REGISTERED and not reflection)
    return service_key(server, row["protocol"], row["port"] if named else 0)


def days_of(rows: Rows) -> Keys:
    """Raises ValueError if a start is out of range."""
    return _keys(rows, _DAY)


def owner_keys(rows: Rows) -> Keys:
    return _keys(rows, _OWNER)


def channel_keys(rows: Rows) -> Keys:
    return _keys(rows, _CHANNEL)


@compiled
def _keys(rows: Rows, kind: int) -> Keys:
    keys = np.empty(len(rows), np.uint64)
    for at in range(len(rows)):
        row = rows[at]
        if kind == _DAY and not 0 <= row["start"] < LATEST_START:
            raise ValueError("a row's start is out of range")
        keys[at] = np.uint64(day_of(row)) if kind == _DAY else owner_key(row) if kind == _OWNER else channel_key(row)
    return keys


def compacted(rows: Rows) -> Rows:
    channels, keys, out = np.empty(len(rows), np.uint64), np.empty(len(rows), np.uint64), np.empty_like(rows)
    _read_keys(rows, channels, keys)
    order, edges = grouped(channels)
    longest = int(np.diff(edges).max(initial=0))
    # One hash table serves each channel in turn, for the records counted of each kind and for where each sum is.
    size = table_size(2 * longest)
    table, values = np.empty(size, np.uint64), np.empty(size, np.int64)
    spare = np.empty(longest, rows.dtype), np.empty(longest, np.uint64)
    count = _fold(rows, order, edges, keys, table, values, spare, out)
    out.resize(count, refcheck=False)  # a slice would keep all the room, and a copy would need more
    return out


@loop
def _read_keys(rows: Rows, channels: Keys, keys: Keys) -> None:
    """Each row's channel, and what it is first sorted by: a server's by its client, and a client's by time."""
    for at in range(len(rows)):
        row = rows[at]
        channels[at] = channel_key(row)
        if not row["marks"] & SERVER_SIDE:
            keys[at] = _time_key(row)
        elif row["client_high"] or row["client_low"]:
            keys[at] = host_key(row["site"], row["client_high"], row["client_low"])
        else:
            keys[at] = 0


@loop
def _fold(rows: Rows, order: Any, edges: Any, keys: Keys, table: Keys, values: Any, spare: Any, out: Rows) -> int:
    count = 0
    for group in range(len(edges) - 1):
        members = order[edges[group] : edges[group + 1]]
        if len(members) > 1 and rows[members[0]]["marks"] & SERVER_SIDE:
            begin, count = count, _fold_server(rows, members, keys, table, values, spare[0], out, count)
            _put_in_order(out[begin:count], members[: count - begin], spare[0], spare[1], table, values)
            continue
        _sort(members, keys, table, values)
        if len(members) > WHOLE_RECORDS:
            _gather(rows, members, spare[0])
            count = _fold_client(spare[0][: len(members)], table, values, out, count)
        else:
            _gather(rows, members, out[count:])
            count += len(members)
    return count


def _gather(rows: Rows, members: Places, room: Rows) -> None:
    """A channel's rows lie far apart. In a loop that only copies, the processor fetches many of them at once."""
    for at in range(len(members)):
        room[at] = rows[members[at]]


def _fold_client(rows: Rows, table: Keys, values: Any, out: Rows, count: int) -> int:
    size = table_size(2 * len(rows))
    table[:size] = 0
    for at in range(len(rows)):
        row = rows[at]
        kind = _kind_in_hour(row)
        if row["marks"] & FOLDED or _counted(table, values, size, kind) > WHOLE_RECORDS:
            span = row["start"] // SUCCESS_FOLD if OPENED <= row["outcome"] <= ANSWERED else row["start"] // MINUTE
            count = _add_to_sum(row, mix(kind, span), table, values, size, out, count)
        else:
            out[count] = row
            count += 1
    return count


def _fold_server(
    rows: Rows, members: Any, keys: Keys, table: Keys, values: Any, spare: Rows, out: Rows, count: int
) -> int:
    # Each row adds three keys at most, and the table has over four slots for it.
    size, clients = table_size(2 * len(members)), 0
    table[:size] = 0
    for at in members:
        if len(members) > NAMED_CLIENTS and _counted(table, values, size, keys[at]) == 1:
            clients += 1
    crowded = clients > NAMED_CLIENTS
    if crowded:
        _sort(members, keys, table, values)
    if clients:
        table[:size] = 0
    _gather(rows, members, spare)
    for at in range(len(members)):
        row, client = spare[at], keys[members[at]]
        kind = _kind_in_hour(row)
        if crowded and client:
            # Rows come in the order of their clients, so a client's place in that order is the count of those seen.
            slot = slot_of(table, size, mix(~kind, client) | np.uint64(1))
            if table[slot] == 0:
                table[slot] = mix(~kind, client) | np.uint64(1)
                values[slot] = _counted(table, values, size, kind)
            if values[slot] > NAMED_CLIENTS:
                client = np.uint64(0)
        before = count
        count = _add_to_sum(row, mix(mix(kind, row["start"] // MINUTE), client), table, values, size, out, count)
        if count > before and not client:
            out[before]["client_high"] = out[before]["client_low"] = 0
    return count


def _put_in_order(rows: Rows, places: Places, copies: Rows, keys: Keys, table: Keys, values: Any) -> None:
    for at in range(len(rows)):
        places[at], copies[at], keys[at] = at, rows[at], _time_key(rows[at])
    _sort(places, keys, table, values)
    _gather(copies, places, rows)


def _kind_in_hour(row: Any) -> Any:
    """Only rows that agree on this are ever summed."""
    kind = np.int64(row["outcome"]) << 16 | np.int64(row["size"]) << 8 | (row["marks"] & ~FOLDED)
    return mix(mix(np.uint64(row["exporter"]), row["start"] // HOUR), kind | np.int64(row["sampling_rate"]) << 24)


def _counted(table: Keys, values: Any, size: int, key: Any) -> Any:
    """Count one more of a key, and return how many there are now."""
    slot = slot_of(table, size, key | np.uint64(1))
    if table[slot] == 0:
        table[slot], values[slot] = key | np.uint64(1), 0
    values[slot] += 1
    return values[slot]


def _add_to_sum(row: Any, key: Any, table: Keys, values: Any, size: int, out: Rows, count: int) -> int:
    slot = slot_of(table, size, key | np.uint64(1))
    if table[slot] == 0:
        table[slot], values[slot] = key | np.uint64(1), count
        out[count] = row
        out[count]["marks"] |= FOLDED
        return count + 1
    total = out[values[slot]]
    end = max(total["start"] // MILLISECOND + total["duration"], row["start"] // MILLISECOND + row["duration"])
    total["start"] = min(total["start"], row["start"])
    total["duration"] = min(end - total["start"] // MILLISECOND, _MAX_COUNT)
    total["records"] = min(np.int64(total["records"]) + row["records"], _MAX_COUNT)
    total["flagged"] = min(np.int64(total["flagged"]) + row["flagged"], _MAX_COUNT)
    total["sent_packets"] = min(np.int64(total["sent_packets"]) + row["sent_packets"], _MAX_COUNT)
    total["received_packets"] = min(np.int64(total["received_packets"]) + row["received_packets"], _MAX_COUNT)
    total["sent_bytes"] += row["sent_bytes"]
    total["received_bytes"] += row["received_bytes"]
    total["tcp_flags"] |= row["tcp_flags"]
    total["icmp_type"] = min(total["icmp_type"], row["icmp_type"])
    if total["port"] != row["port"]:
        total["port"] = 0
    if total["client_port"] != row["client_port"]:
        total["client_port"] = 0
    return count


def _time_key(row: Any) -> Any:
    """Rows that start together are ordered by their content, never by their arrival."""
    content = mix(row["sent_bytes"] ^ row["client_low"], np.int64(row["client_port"]) << 8 | row["outcome"])
    return np.uint64(row["start"]) << np.uint64(12) | mix(content, row["exporter"]) >> np.uint64(52)


def _sort(members: Places, keys: Keys, table: Keys, values: Any) -> None:
    """A merge sort, which has little to do where rows arrive nearly in order. The hash table is its scratch space."""
    count = len(members)
    own, spare = table[:count], table[count:]
    for at in range(count):
        member, key, to = members[at], keys[members[at]], at
        while to % _RUN and own[to - 1] > key:
            members[to], own[to] = members[to - 1], own[to - 1]
            to -= 1
        members[to], own[to] = member, key
    width = _RUN
    while width < count:
        for begin in range(0, count - width, 2 * width):
            end = min(begin + 2 * width, count)
            _merge(members[begin:end], own[begin:end], width, values, spare)
        width *= 2


def _merge(members: Places, keys: Keys, middle: int, spare_members: Any, spare_keys: Keys) -> None:
    """Both sides of `middle` are in order. Only the part in which they overlap is moved."""
    to, waiting = middle, 0
    while to and keys[to - 1] > keys[middle]:
        to -= 1
        spare_members[waiting], spare_keys[waiting] = members[to], keys[to]
        waiting += 1
    while waiting:
        if middle < len(keys) and keys[middle] < spare_keys[waiting - 1]:
            members[to], keys[to] = members[middle], keys[middle]
            middle += 1
        else:
            waiting -= 1
            members[to], keys[to] = spare_members[waiting], spare_keys[waiting]
        to += 1
