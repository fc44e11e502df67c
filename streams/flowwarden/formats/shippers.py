"""Takes records out of the objects that a shipper, such as Filebeat or Vector, has put around them as text."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from flowwarden.formats.json_shapes import Path
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed

# Where Filebeat, Vector, CloudWatch, Fluent Bit and kcat put the original text.
TEXT_KEYS = ("message", "log", "payload", "value")
_MAX_PATHS, _MAX_KEY_LENGTH = 200, 200
_NO_TEXT = int | float | bool | list[Any] | None
_NOTHING = msgspec.defstruct("Nothing", [], forbid_unknown_fields=True)


class EnvelopeReader:
    """Reads the objects that have just these leaves. If one of them is no flow, none is."""

    def __init__(self, types: Iterable[tuple[Path, Any]], text_key: str) -> None:
        self._decode = msgspec.json.Decoder(_struct_of(dict(types), text_key)).decode

    def read(self, pieces: Packed) -> tuple[list[bytes], Positions]:
        objects = np.flatnonzero(pieces.first_bytes() == ord("{"))
        texts, positions = [], []
        for position, piece in zip(objects.tolist(), pieces.take(objects).messages(), strict=True):
            try:
                texts.append(self._decode(piece).text.encode())
                positions.append(position)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                pass
        return texts, np.array(positions, np.int64)


_reader = lru_cache(64)(EnvelopeReader)


def envelope_reader(leaves: Mapping[Path, Any]) -> EnvelopeReader | None:
    """For objects like one that is no flow. None if it carries no text, or is too odd to be worth a reader."""
    text_key = next((key for key in TEXT_KEYS if type(leaves.get((key,))) is str), None)
    keys = (key for path in leaves for key in path)
    if not text_key or len(leaves) > _MAX_PATHS or not all(map(_is_plain, keys)):
        return None
    return _reader(tuple((path, _type_of(path, leaf)) for path, leaf in leaves.items()), text_key)


def _is_plain(key: str) -> bool:
    return len(key) <= _MAX_KEY_LENGTH and key.isprintable() and '"' not in key and "\\" not in key


def _type_of(path: Path, leaf: object) -> Any:
    """Another value of this type gives the same leaves, and leaves the text under the same key."""
    if type(leaf) is dict:
        return dict if leaf else _NOTHING
    if len(path) == 1 and path[0] in TEXT_KEYS:
        return str if type(leaf) is str else _NO_TEXT
    return str | _NO_TEXT


def _struct_of(types: Mapping[Path, Any], text_key: str | None = None) -> Any:
    fields, names = [], {}
    for number, key in enumerate(dict.fromkeys(path[0] for path in types)):
        inside = {path[1:]: it for path, it in types.items() if path[0] == key}
        names[name := "text" if key == text_key else f"field_{number}"] = key
        fields.append((name, inside[()] if () in inside else _struct_of(inside)))
    return msgspec.defstruct("Envelope", fields, rename=names, forbid_unknown_fields=True, gc=False)
