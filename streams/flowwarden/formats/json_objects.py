"""The general way to read JSON: look at an object's keys, and find its format and a fast reader for its like."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from flowwarden.formats.catalogue import Catalogue, FormatMatch, plain
from flowwarden.formats.declaration import Format
from flowwarden.formats.json_shapes import ANYTHING, SCALAR, JsonShape, Path
from flowwarden.formats.results import UnreadableError

MAX_WRAPPERS = 32  # of the objects in a message, those that are tried as a record
_MAX_KEY_DEPTH = 4
_MAX_CACHED_BYTES = 8192  # of a message whose keys are cached


class ObjectKind(NamedTuple):
    """What objects with certain keys are: flows of `format`, an exporter's other records, or unknown."""

    format: Format | None = None
    paths: Mapping[str, Path] = {}
    shape: JsonShape | None = None
    outline: Mapping[Path, str] = {}  # what `shape` must know to read such objects
    is_other: bool = False
    explanation: str = ""

    def record(self, leaves: Mapping[Path, Any]) -> dict[str, Any]:
        """An object in the place of a value becomes text, which no field takes."""
        return {key: leaves.get(path, "{...}") for key, path in self.paths.items()}


def parse(piece: bytes) -> Any:
    try:
        return msgspec.json.decode(piece.decode(errors="replace"))
    except RecursionError:
        raise UnreadableError("too_deep", "the JSON is nested about 1,000 levels deep, or more") from None
    except msgspec.DecodeError as error:
        raise UnreadableError("malformed", str(error)) from None


def leaves(value: Mapping[str, Any], above: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, child in value.items():
        if type(child) is dict and child and len(above) < _MAX_KEY_DEPTH:
            yield from leaves(child, (*above, key))
        else:
            yield (*above, key), child


class ObjectKinds:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._remembered = lru_cache(1024)(self._find)
        self._shape = lru_cache(256)(lambda name, *required: JsonShape(required, lambda it: self._find(it).shape))

    def of(self, paths: tuple[Path, ...], message_size: int) -> ObjectKind:
        return self._remembered(paths) if message_size <= _MAX_CACHED_BYTES else self._find(paths)

    def _find(self, paths: tuple[Path, ...]) -> ObjectKind:
        # A shipper, or Zeek's Kafka plugin, may put the record under a key.
        wrappers = list(dict.fromkeys(path[:1] for path in paths if len(path) > 1))[:MAX_WRAPPERS]
        is_other = False
        for wrapper in ((), *wrappers):
            inside = [path for path in paths if path[: len(wrapper)] == wrapper]
            names = [".".join(path[len(wrapper) :]) for path in inside]
            if match := self._catalogue.match(names):
                return self._of_format(match, paths, wrapper, inside, names)
            if refusal := self._catalogue.refusal(names):
                return ObjectKind(explanation=refusal)
            is_other = is_other or self._catalogue.is_other(names)
        return ObjectKind(is_other=is_other, explanation=self._catalogue.explain([".".join(path) for path in paths]))

    def _of_format(
        self, match: FormatMatch, paths: tuple[Path, ...], wrapper: Path, inside: list[Path], names: list[str]
    ) -> ObjectKind:
        """Objects share a shape only if any object with its required keys and no new ones is matched as they are."""
        format, found = match.format, {key: inside[at] for key, at in match.positions.items()}
        objects = {path[len(wrapper)] for path in inside if len(path) > len(wrapper) + 1}
        if misplaced := objects.intersection(format.keys) - format.words:
            return ObjectKind(format, found | {key: (*wrapper, key) for key in misplaced})
        needed = [next(key for key in keys if key in found) for keys in format.needs]
        is_contested = self._catalogue.is_contested(match, names)
        needed += sorted(key for key, at in match.positions.items() if is_contested or names[at] != key)
        read = {found[key]: key for key in reversed(format.keys) if key in found}
        outline = dict((path, read[path]) if path in read else self._unread(path, wrapper) for path in paths)
        return ObjectKind(format, found, self._shape(format.name, *(found[key] for key in needed)), outline)

    def _unread(self, path: Path, wrapper: Path) -> tuple[Path, str]:
        """Whatever stands under a name that starts no format's key can be passed over whole."""
        first = len(wrapper) if path[: len(wrapper)] == wrapper else 0
        for depth in range(first + 1, len(path) + 1):
            if plain("".join(path[first:depth])) not in self._catalogue.prefixes:
                return path[:depth], ANYTHING
        return path, SCALAR
