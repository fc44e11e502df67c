"""Puts names, roles, countries and network owners into documents, from the files as they are now."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from flowwarden.documents.columns import JSON, Column
from flowwarden.documents.template import Document, without_gaps
from flowwarden.errors import UserError
from flowwarden.flow.networks import Keys, address_keys
from flowwarden.names.assets import Asset, Assets
from flowwarden.names.geoip import GeoDatabase, Place
from flowwarden.settings.incidents import AssetSettings

T = TypeVar("T")
ENDS = ("source", "destination")
DIRECTORY_FIELDS = [f"{end}.{field}" for end in ENDS for field in (*Asset._fields, *Place._fields)]

log = logging.getLogger(__name__)


class Directory:
    """Raises UserError if a file cannot be read. It is false, and adds nothing, if the settings name no file."""

    def __init__(self, settings: AssetSettings) -> None:
        self._inventory: _FollowedFile[_Inventory] | None = None
        if settings.assets:
            self._inventory = _followed(settings.assets, _Inventory)
        self._databases: list[_FollowedFile[GeoDatabase]] = [_followed(path, GeoDatabase) for path in settings.geoip]

    def __bool__(self) -> bool:
        return bool(self._inventory or self._databases)

    @property
    def assets(self) -> Assets | None:
        return self._inventory.current().assets if self._inventory else None

    def asset(self, address: str | None) -> Asset:
        return assets.of(address) if (assets := self.assets) else Asset()

    def describe(self, address: str) -> Document:
        """What is known of one address: `domain`, `geo` and `as` as in ECS's `source`, `role` and `criticality`."""
        ecs, ours = _fields(self._rows(address_keys([address]))[0].tolist())
        return without_gaps(ecs | ours)

    def add_columns(self, alerts: Document) -> None:
        """To a document of columns, whose cells get their values from `columns`."""
        for end in ENDS:
            leaves = [Column(field, JSON) for field in DIRECTORY_FIELDS if field.startswith(end)]
            ecs, alerts["flowwarden"][end] = _fields(leaves)
            alerts[end] |= ecs

    def columns(self, keys: Keys) -> dict[str, list[Any]]:
        """`keys` has two rows: the sources and the destinations."""
        values = [column for addresses in keys for column in self._rows(addresses).T.tolist()]
        return dict(zip(DIRECTORY_FIELDS, values, strict=True))

    def named(self, incident: Document) -> Document:
        if not self:
            return incident
        ends = [incident.get(end, {}) for end in ENDS]
        rows = self._rows(address_keys([*(end.get("ip") for end in ends), *incident.get("related", {}).get("ip", ())]))
        names = sorted(set(filter(None, rows[:, 0])))
        incident = incident | {"related": incident.get("related", {}) | {"hosts": names or None}}
        for end, known, row in zip(ENDS, ends, rows.tolist(), strict=False):
            ecs, ours = _fields(row)
            incident |= {end: known | ecs, "flowwarden": incident["flowwarden"] | {end: ours}}
        return without_gaps(incident)

    def _rows(self, keys: Keys) -> NDArray[np.object_]:
        """The fields of `Asset` and then of `Place`, with None for what is unknown. An earlier MMDB file wins."""
        rows = np.full((len(keys), len(Asset._fields) + len(Place._fields)), None)
        assets, places = np.split(rows, [len(Asset._fields)], axis=1)
        if self._inventory:
            inventory = self._inventory.current()
            assets[:] = inventory.rows[inventory.assets.positions(keys)]
        for database in reversed(self._databases):
            found = database.current().places(keys)
            np.copyto(places, found, where=found.astype(bool))
        return rows


def _fields(row: list[Any]) -> tuple[Document, Document]:
    """Those that ECS has for an end of a flow, and our own."""
    name, role, criticality, country_code, country, as_number, owner = row
    ecs = {
        "domain": name,
        "geo": {"country_iso_code": country_code, "country_name": country},
        "as": {"number": as_number, "organization": {"name": owner}},
    }
    return ecs, {"role": role, "criticality": criticality}


class _Inventory:
    def __init__(self, path: Path) -> None:
        self.assets = Assets(path)
        self.rows = np.array(self.assets.listed, object)
        self.rows[self.rows == ""] = self.rows[0] = None


class _FollowedFile(Generic[T]):
    """Reads a file again when it has changed. If it has become unreadable, what was read before stands."""

    def __init__(self, path: Path, read: Callable[[Path], T]) -> None:
        self._path, self._read = path.expanduser(), read
        self._version = self._version_now()
        self._content = read(path)

    def current(self) -> T:
        if (version := self._version_now()) != self._version:
            self._version = version
            try:
                self._content = self._read(self._path)
            except UserError as error:
                log.warning("%s; going on with what it said before", error)
        return self._content

    def _version_now(self) -> tuple[int, int, int] | None:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns


# All of a worker's agents share one copy of each file.
_followed: Callable[[Path, Callable[[Path], Any]], _FollowedFile[Any]] = functools.lru_cache(16)(_FollowedFile)
