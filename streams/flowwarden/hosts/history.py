"""What is kept of a day once its rows are gone, and looking things up in the days before another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.bytewise import Bytes, loop, word_at
from flowwarden.flow.networks import IPV4_BASE, NetworkSet
from flowwarden.hosts.frames import Columns, as_bytes, columns_of, frame_of
from flowwarden.hosts.keys import Keys, is_ipv4, mix, network_key, partition_of, service_key
from flowwarden.hosts.rows import DAY, MINUTE, OPENED, ROW, Rows
from flowwarden.hosts.storage import Records, as_records, joined, spans
from flowwarden_model.flows.ports import FIRST_EPHEMERAL

# Most channels are used once. All that stays of those is that they were used, and with which server.
_USED = [("key", "<u8"), ("port", "<u2"), ("protocol", "u1")]
USED_IPV4 = np.dtype([*_USED, ("server_low", "<u4")])
USED_IPV6 = np.dtype([*_USED, ("server_high", "<u8"), ("server_low", "<u8")])
# fmt: off
# A channel that repeats, lasts or carries much. The fields are those of `channels.CHANNEL`.
NOTABLE = np.dtype([
    ("key", "<u8"), ("first", "<i8"), ("last", "<i8"), ("longest", "<f4"), ("calls", "<f4"), ("failures", "<f4"),
    ("sent_bytes", "<f4"), ("received_bytes", "<f4"), ("gap", "<f4"), ("gap_spread", "<f4"), ("hours", "<u4"),
    ("peak_flows", "<f4"),
])
# A service that an inside host (`key`) used or, with `server_side`, offered. `peers` counts the servers of one that it
# used, and `server_inside` says where they are.
HABIT = np.dtype([
    ("key", "<u8"), ("high", "<u8"), ("low", "<u8"), ("site", "<u4"), ("peers", "<u4"), ("calls", "<f4"),
    ("successes", "<f4"), ("sent_bytes", "<f4"), ("received_bytes", "<f4"), ("peak_flows", "<f4"),
    ("peak_packets", "<f4"), ("hours", "<u4"), ("port", "<u2"), ("protocol", "u1"), ("server_side", "?"),
    ("server_inside", "?"),
])
# fmt: on
REPEATED_FLOWS, LASTING, HEAVY_BYTES = 10, 10 * MINUTE, 10_000_000
_LOW_HALF = np.uint64(0xFFFFFFFF)


@dataclass(frozen=True)
class DaySummary:
    """One day of one partition's inside hosts. Each array is in the order of its `key`."""

    used_ipv4: Records = field(default_factory=lambda: np.empty(0, USED_IPV4))
    used_ipv6: Records = field(default_factory=lambda: np.empty(0, USED_IPV6))
    notable: Records = field(default_factory=lambda: np.empty(0, NOTABLE))
    habits: Records = field(default_factory=lambda: np.empty(0, HABIT))

    @classmethod
    def of(cls, channels: pl.DataFrame, services: pl.DataFrame) -> "DaySummary":
        """From a `DayTraffic`'s services, and those of its channels that are `remembered`."""
        channels = channels.with_columns(key=used_keys(channels))
        notable = channels.filter(
            (pl.col("flows") >= REPEATED_FLOWS)
            | (pl.col("longest") >= LASTING)
            | (pl.col("sent_bytes") + pl.col("received_bytes") >= HEAVY_BYTES)
        )
        used = channels.select("port", "protocol", "server_high", "server_low", "key")
        ipv4 = is_ipv4(used["server_high"].to_numpy(), used["server_low"].to_numpy())
        tables = used.filter(ipv4), used.filter(~ipv4), notable, _habits(channels, services)
        dtypes = USED_IPV4, USED_IPV6, NOTABLE, HABIT
        return cls(*(_in_order(as_records(table, dtype)) for table, dtype in zip(tables, dtypes, strict=True)))

    def arrays(self) -> dict[str, Records]:
        return {it.name: getattr(self, it.name) for it in fields(self)}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    def by_partition(self, partitions: int) -> dict[int, "DaySummary"]:
        parts: dict[int, dict[str, Records]] = defaultdict(dict)
        for name, array in self.arrays().items():
            owners = array["key"]
            if name == "habits":
                networks = network_key(array["site"], array["high"], array["low"])
                owners = np.where(array["server_side"], networks, owners)
            numbers = partition_of(owners, partitions)
            for number in np.flatnonzero(np.bincount(numbers.astype(np.intp))).tolist():
                parts[number][name] = array.compress(numbers == number)
        return {number: DaySummary(**arrays) for number, arrays in parts.items()}

    def contacts_with(self, networks: NetworkSet, day: int) -> Rows:
        """A row for each channel to a server in `networks`. It has the hosts and the service, and nothing else."""
        clients = self.habits.compress(~self.habits["server_side"])
        found = []
        for used in (self.used_ipv4, self.used_ipv6) if len(clients) else ():
            high, low = np.zeros(len(used), np.uint64), used["server_low"] | np.uint64(IPV4_BASE)
            if used is self.used_ipv6:
                high, low = used["server_high"], used["server_low"]
            at = np.flatnonzero(networks.holds_numbers(high, low))
            hosts = clients.take(_search(clients, used["key"][at] & ~_LOW_HALF)[0], mode="clip")
            rows = np.zeros(len(at), ROW)
            rows["client_high"], rows["client_low"], rows["site"] = hosts["high"], hosts["low"], hosts["site"]
            rows["server_high"], rows["server_low"] = high[at], low[at]
            rows["port"], rows["protocol"] = used["port"][at], used["protocol"][at]
            rows["start"], rows["records"], rows["outcome"] = day * DAY, 1, OPENED
            found.append(rows)
        return joined([np.empty(0, ROW), *found])

    def with_late(self, late: "DaySummary") -> "DaySummary":
        """Add what came after the day's rows were gone. Only channels and services that it lacks are worth the room."""
        merged = {}
        for name in ("used_ipv4", "used_ipv6", "habits"):
            both = joined([getattr(self, name), getattr(late, name)])
            keys = service_key(both["key"], both["protocol"], both["port"])
            if name == "habits":
                keys = mix(keys, 2 * both["server_side"] + both["server_inside"])
            merged[name] = _in_order(both.take(np.unique(keys, return_index=True)[1]))
        return DaySummary(**self.arrays() | merged)

    def has_used(self, keys: Keys) -> NDArray[np.bool_]:
        """`keys` are from `used_keys`."""
        found = np.zeros(len(keys), np.bool_)
        for used in filter(len, (self.used_ipv4, self.used_ipv6)):
            found |= np.less(*_search(used, keys))
        return found


def remembered() -> pl.Expr:
    """A scan's probes are not worth remembering, and must not make their targets look familiar."""
    return pl.col("answered") | (pl.col("flows") >= REPEATED_FLOWS)


def used_keys(channels: pl.DataFrame) -> Keys:
    """Half of the client's key and half of the channel's, so that the host can be told from the key."""
    return np.asarray(channels["client"].to_numpy() & ~_LOW_HALF | channels["key"].to_numpy() & _LOW_HALF)


class EarlierDays:
    """The summaries of the days before `today`, each with its day."""

    def __init__(self, today: int, summaries: Sequence[tuple[int, DaySummary]]) -> None:
        self.summaries = summaries
        self._today = today

    def days_used(self, channels: pl.DataFrame) -> pl.Series:
        """On how many earlier days each channel was used."""
        keys = used_keys(channels)
        days = np.zeros(len(keys), np.int32)
        if self.summaries and len(keys):
            order = keys.argsort()
            keys = keys[order]
            days[order] = sum(summary.has_used(keys) for _, summary in self.summaries)
        return pl.Series("days_used", days)

    def channels(self, channels: pl.DataFrame) -> Columns:
        """NOTABLE's fields, `days_ago` and `channel`, for each day on which one of these channels was notable."""
        keys = used_keys(channels)
        found, order = self._matching("notable", NOTABLE, keys), keys.argsort()
        found["channel"] = channels["channel"].to_numpy()[order[keys[order].searchsorted(found["key"])]]
        return found

    def habits(self, hosts: pl.Series) -> pl.DataFrame:
        """HABIT's fields and `days_ago`, for each service and day of these hosts."""
        return frame_of(self._matching("habits", HABIT, hosts.to_numpy()))

    def _matching(self, name: str, dtype: np.dtype[np.void], wanted: Keys) -> Columns:
        keys = np.unique(wanted)
        parts, ages = [np.empty(0, dtype)], [0]
        for day, summary in self.summaries if len(keys) else ():
            records = getattr(summary, name)
            begins, ends = _search(records, keys)
            if (begins < ends).any():
                parts.append(records.take(spans(begins, ends)))
                ages.append(self._today - day)
        days_ago = np.repeat(ages, list(map(len, parts)))
        return columns_of(joined(parts), np.arange(len(days_ago))) | {"days_ago": days_ago}


def _search(records: Records, keys: Keys) -> NDArray[np.intp]:
    """Where the records of each key begin, and where they end. It is quickest for keys that are in order."""
    assert records.dtype.fields
    ranges = np.empty((2, len(keys)), np.intp)
    _gallop(as_bytes(records), records.itemsize, records.dtype.fields["key"][1], keys, ranges)
    return ranges


@loop
def _gallop(content: Bytes, size: int, key_offset: int, keys: Keys, ranges: NDArray[np.intp]) -> None:
    """From the place of the key before, steps double until they pass the key, and then halve."""
    count, begin = len(content) // size, 0
    for at in range(len(keys)):
        if at and keys[at] < keys[at - 1]:
            begin = 0
        step, passed = 1, False
        while step:
            probe = begin + step - 1
            if probe < count and _key_at(content, probe * size + key_offset) < keys[at]:
                begin += step
            else:
                passed = True
            step = step // 2 if passed else step * 2
        end = begin
        while end < count and _key_at(content, end * size + key_offset) == keys[at]:
            end += 1
        ranges[0, at], ranges[1, at] = begin, end


def _key_at(content: Bytes, at: int) -> np.uint64:
    return np.uint64(np.int64(word_at(content, at)))


def _in_order(records: Records) -> Records:
    return records.take(np.argsort(records["key"]))


def _habits(channels: pl.DataFrame, services: pl.DataFrame) -> pl.DataFrame:
    def summed(table: pl.DataFrame, host: str, port: pl.Expr) -> pl.LazyFrame:
        return (
            table.lazy()
            .group_by("server_side", "server_inside", "protocol", port, key=host)
            .agg(
                pl.col("calls", "successes", "sent_bytes", "received_bytes").sum(),
                pl.col("peak_flows", "peak_packets", "site").max(),
                pl.col("hours").bitwise_or(),
                peers=pl.len(),
                high=pl.col(f"{host}_high").first(),
                low=pl.col(f"{host}_low").first(),
            )
        )

    port = pl.col("port")
    used = summed(channels, "client", port * (port < FIRST_EPHEMERAL))
    offered = summed(services.filter("server_inside", remembered()), "server", port)
    return pl.concat([used, offered], how="vertical_relaxed").collect(engine="in-memory")
