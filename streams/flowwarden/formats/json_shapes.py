"""Reads one format's JSON objects in bulk, by the keys that such objects have had."""

from collections.abc import Callable, Collection, Mapping

import msgspec
import numpy as np

from flowwarden.bytewise import BLOCK, Bytes
from flowwarden.formats import json_scanner
from flowwarden.formats.builder import Records, records_of
from flowwarden.formats.cells import Cells, Heap, cell_table
from flowwarden.formats.declaration import Format
from flowwarden.formats.json_scanner import MEMBER, Members, scan_objects
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed

Path = tuple[str, ...]
# In an outline, in place of a format's key: a value that is not read, and one that must be no object either.
ANYTHING, SCALAR = "\0anything", "\0scalar"
_UNREAD = {ANYTHING: json_scanner.ANYTHING, SCALAR: json_scanner.NO_OBJECT}
MAX_PATHS = 300


class JsonShape:
    """Reads the messages that are one object with the `required` paths, and with no path that it has not learnt."""

    def __init__(self, required: Collection[Path], shape_of: Callable[[tuple[Path, ...]], object]) -> None:
        self._required, self._shape_of = required, shape_of
        self.outline: dict[Path, str] = {}

    def learn(self, format: Format, outline: Mapping[Path, str]) -> bool:
        """Whether an object's outline was news. It replaces the earlier ones if no object could have them all."""
        if outline.items() <= self.outline.items() or len(outline) > MAX_PATHS:
            return False
        merged = self.outline | dict(outline)
        keys = [key for key in merged.values() if key not in _UNREAD]
        extends = self.outline.items() <= merged.items() and len(set(keys)) == len(keys) and len(merged) <= MAX_PATHS
        extends = extends and not any(path[:depth] in merged for path in merged for depth in range(1, len(path)))
        self.outline = merged if extends and self._shape_of(tuple(merged)) is self else dict(outline)
        self._format, self._keys = format, [key for key in self.outline.values() if key not in _UNREAD]
        columns = _UNREAD | {key: column for column, key in enumerate(self._keys)}
        self._scanner = ObjectScanner({path: columns[key] for path, key in self.outline.items()}, self._required)
        return True

    def read(self, pieces: Packed) -> tuple[Records, Positions]:
        heap, cells, positions = self._scanner.scan(pieces)
        return records_of(self._format, self._keys, heap, cells, len(positions)), positions


class ObjectScanner:
    """`columns` has every path that an object may have, with its column of cells, or how it is passed over."""

    def __init__(self, columns: Mapping[Path, int], required: Collection[Path]) -> None:
        self._members, self._width = _members_of(columns, required), max(columns.values()) + 1

    def scan(self, pieces: Packed) -> tuple[Heap, Cells, Positions]:
        """A row of cells for each piece that it takes, and the positions of those pieces."""
        heap, cells, taken = pieces.heap(), cell_table(self._width, pieces.size), np.empty(pieces.size, np.int64)
        rows, heap.used = scan_objects(*pieces.arrays(), *self._members, heap.bytes, cells, taken)
        return heap, cells, taken[:rows]


def _members_of(columns: Mapping[Path, int], required: Collection[Path]) -> tuple[Members, Bytes]:
    """The scanner's table of these paths and the objects that hold them, and the text of its keys."""
    paths = dict.fromkeys(path[:depth] for path in columns for depth in range(len(path) + 1))
    numbers = {path: number for number, path in enumerate(paths)}
    members: Members = np.zeros(len(paths), MEMBER)
    keys = bytearray()
    for member, path in zip(members, paths, strict=True):
        key = msgspec.json.encode(path[-1]) if path else b""
        member.key_at, member.key_size, member.parent = len(keys), len(key), numbers[path[:-1]]
        member.column, member.is_required = columns.get(path, json_scanner.OBJECT), path in required
        keys += key
    # Past 63 objects, some share a bit. They then look like one that is repeated, and their messages are declined.
    objects = np.flatnonzero(members["column"] == json_scanner.OBJECT)[1:]
    members["bit"][objects] = 1 << np.arange(len(objects)) % 63
    return members, np.frombuffer(keys + bytes(BLOCK), np.uint8)
