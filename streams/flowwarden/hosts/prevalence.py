"""How many of a site's hosts use a destination or a service, and since when. This needs a view across all hosts."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.hosts.frames import Arrays, Columns, chosen
from flowwarden.hosts.keys import Keys, mix, service_key
from flowwarden.hosts.storage import Records, joined
from flowwarden_model.flows import ports
from flowwarden_model.flows.headers import TCP

# For each key, a bit for each host that was seen with it. Seeing a host twice changes nothing, so sightings can be
# sent again after a crash. Up to about 200 hosts can be told from the bits.
SIGHTING = np.dtype([("key", "<u8"), ("hosts", "<u8")])
_HOSTS_BY_BITS = np.round(64 * np.log(64 / (64 - np.minimum(np.arange(65), 63))))
_ADDRESS, _NETWORK, _SERVICE, _OFFER, _LISTENER, _HOST, _SITE = range(7)
SQUID = 3128
MAX_KEYS_A_DAY = 20_000_000
_MAX_PIECES, _MAX_UNMERGED = 256, 500_000  # of a day's sightings, which repeat each other
# The inside services whose clients are counted.
_COUNTED = ports.REMOTE_SHELL | ports.REMOTE_EXECUTION


class Usage(NamedTuple):
    hosts: float  # on the busiest day so far
    days: int  # earlier days on which any host was seen
    hosts_today: float
    hosts_ever: float = 0  # on any of those days; a host whose address changes counts each time


Table = pl.DataFrame | Columns


def _column(table: Table, name: str) -> Keys:
    column = table[name]
    return (column.to_numpy() if isinstance(column, pl.Series) else column).astype(np.uint64, copy=False)


# Each of these gives a key for each row of a table of channels or rows. `usage` then tells of the hosts that ...
def address_keys(table: Table) -> Keys:
    """... call this outside server."""
    return mix(_column(table, "server"), _ADDRESS)  # type: ignore[no-any-return]


def network_keys(table: Table) -> Keys:
    """... call any server in this outside server's network."""
    return mix(_column(table, "network"), _NETWORK)  # type: ignore[no-any-return]


def service_keys(table: Table) -> Keys:
    """... call this port of this inside host, if it is one for remote shells or remote execution."""
    return _with_port(mix(_column(table, "server"), _SERVICE), table)


def listener_keys(table: Table, host: str) -> Keys:
    """... are this host, and answer on this port. So there is one such host, or none."""
    return _with_port(mix(_column(table, host), _LISTENER), table)


def proxy_keys(table: Table) -> Keys:
    """... are this client, and answer on Squid's port. Other ports of proxies have many other uses."""
    return service_key(mix(_column(table, "client"), _LISTENER), TCP, SQUID)  # type: ignore[no-any-return]


def offer_keys(table: Table) -> Keys:
    """... answer on this port."""
    return _with_port(mix(_column(table, "site"), _OFFER), table)


def host_keys(table: Table, host: str) -> Keys:
    """... are this host, which shows on how many days it was there."""
    return mix(_column(table, host), _HOST)  # type: ignore[no-any-return]


def site_keys(table: Table) -> Keys:
    """... are at this site."""
    return mix(_column(table, "site"), _SITE)  # type: ignore[no-any-return]


def _with_port(keys: Keys, table: Table) -> Keys:
    return service_key(keys, _column(table, "protocol"), _column(table, "port"))  # type: ignore[no-any-return]


def sightings(channels: pl.DataFrame, services: pl.DataFrame) -> Records:
    """From inside clients' channels, and inside servers' services."""
    used = {name: channels[name].to_numpy() for name in ("client", "server", "network", "site", "protocol", "port")}
    inside = channels["server_inside"].to_numpy()
    outbound, internal = (chosen(used, np.flatnonzero(it)) for it in (~inside, inside & _COUNTED.take(used["port"])))
    clients, offered = chosen(used, np.unique(used["client"], return_index=True)[1]), Arrays(services)
    parts = [(outbound, "client", keys(outbound)) for keys in (address_keys, network_keys)]
    parts += [(internal, "client", service_keys(internal)), (clients, "client", site_keys(clients))]
    parts += [(clients, "client", host_keys(clients, "client")), (offered, "server", host_keys(offered, "server"))]
    parts += [(offered, "server", offer_keys(offered)), (offered, "server", listener_keys(offered, "server"))]
    return merged(joined([sighted(keys, _column(table, host)) for table, host, keys in parts]))


def sighted(keys: Keys, hosts: Keys) -> Records:
    records = np.empty(len(keys), SIGHTING)
    records["key"], records["hosts"] = keys, np.uint64(1) << (hosts & np.uint64(63))
    return records


def merged(records: Records) -> Records:
    """One for each key, in order."""
    if not len(records):
        return records
    records = records.take(np.argsort(records["key"]))
    firsts = np.flatnonzero(np.append(True, records["key"][1:] != records["key"][:-1]))
    result = records.take(firsts)
    result["hosts"] = np.bitwise_or.reduceat(records["hosts"], firsts)
    return result


class Prevalence:
    def __init__(self, history_days: int) -> None:
        self._history_days = history_days
        self._days: dict[int, tuple[Keys, Keys]] = {}
        self._arrived: dict[int, list[Records]] = {}

    def add(self, day: int, records: Records) -> None:
        arrived = self._arrived.setdefault(day, [])
        arrived.append(records)
        if len(arrived) > _MAX_PIECES or sum(map(len, arrived)) > max(_MAX_UNMERGED, self.size(day) // 2):
            self.of_day(day)

    def days(self) -> set[int]:
        return self._days.keys() | self._arrived.keys()

    def size(self, day: int) -> int:
        return len(self._days.get(day, ((),))[0]) + sum(map(len, self._arrived.get(day, ())))

    def of_day(self, day: int) -> Records:
        records = np.empty(len(self._days.get(day, ((),))[0]), SIGHTING)
        records["key"], records["hosts"] = self._days.get(day, ((), ()))
        if arrived := self._arrived.pop(day, None):
            records = merged(joined([records, *arrived]))[:MAX_KEYS_A_DAY]
            self._days[day] = records["key"].copy(), records["hosts"].copy()
        return records

    def forget(self, day: int) -> None:
        self._days.pop(day, None)
        self._arrived.pop(day, None)

    def usage(self, keys: Keys, days: NDArray[np.int64]) -> list[Usage]:
        """Each key as it stood at the end of its day. Later days never change an earlier answer."""
        for day in list(self._arrived):
            self.of_day(day)
        most, earlier, today = np.zeros((3, len(keys)), np.int64)
        ever = np.zeros(len(keys), np.uint64)
        for day, (known, hosts) in self._days.items():
            if len(known) and len(at := np.flatnonzero((day <= days) & (days <= day + self._history_days))):
                places = np.minimum(known.searchsorted(keys[at]), len(known) - 1)
                ever[at] |= (seen := hosts[places] * (known[places] == keys[at]))
                bits = np.bitwise_count(seen)
                most[at] = np.maximum(most[at], bits)
                earlier[at] += (bits > 0) & (day < days[at])
                today[at] += bits * (day == days[at])
        columns = _HOSTS_BY_BITS[most], earlier, _HOSTS_BY_BITS[today], _HOSTS_BY_BITS[np.bitwise_count(ever)]
        return list(map(Usage, *(column.tolist() for column in columns)))
