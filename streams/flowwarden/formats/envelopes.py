"""Messages that hold other messages: gzip, JSON arrays, several lines, and what shippers wrap around a record."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from flowwarden.formats.json_objects import leaves
from flowwarden.formats.results import UnreadableError
from flowwarden.formats.shippers import TEXT_KEYS

GZIP = b"\x1f\x8b"

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split_values = msgspec.json.Decoder(msgspec.Raw).decode_lines


def gunzip(piece: bytes, limit: int) -> bytes:
    members, size = [], 0
    while piece:
        stream = zlib.decompressobj(wbits=31)
        try:
            members.append(stream.decompress(piece, limit - size + 1))
        except zlib.error as error:
            raise UnreadableError("malformed", f"broken gzip: {error}") from None
        size += len(members[-1])
        if size > limit or len(members) > 1000:
            raise UnreadableError("too_large", "it expands past max_decompressed_bytes")
        if not stream.eof:
            raise UnreadableError("malformed", "broken gzip: it ends early")
        piece = stream.unused_data
    return b"".join(members)


def split_json(piece: bytes) -> list[bytes] | None:
    """The parts of an array, or of several values in a row. None if the text is at most one value."""
    is_array = piece.startswith(b"[")
    if not is_array and b"\n" not in piece and b"}{" not in piece:
        return None
    try:
        values = _split_values(piece) if not is_array or b"\n" in piece else [piece]
        if len(values) == 1:
            return list(map(bytes, _split_array(piece))) if is_array else None
        return list(map(bytes, values))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        lines = piece.splitlines()
        return lines if len(lines) > 1 and any(line[:1] + line[-1:] == b"{}" for line in lines) else None


def unwrap(value: Mapping[str, Any]) -> list[bytes] | None:
    """What an object that is no flow carries: a record as text, or a list of records as its only list."""
    if (text := _text(value)) is not None:
        return [text]
    lists = [child for _, child in leaves(value) if type(child) is list and child and type(child[0]) is dict]
    if len(lists) != 1:
        return None
    if value.get("messageType") == "CONTROL_MESSAGE":  # CloudWatch checks that the destination is there
        return []
    return [(type(it) is dict and len(it) <= 4 and _text(it)) or msgspec.json.encode(it) for it in lists[0]]


def azure_rows(value: Any, mac: object = "", depth: int = 0) -> Iterator[bytes]:
    """Azure's tuples, which stand some lists deep, each after the MAC of its interface."""
    if type(value) is dict:
        mac, tuples = value.get("mac", value.get("macAddress", mac)), value.get("flowTuples")
        yield from (f"{str(mac)[:40]},{it}".encode() for it in tuples) if type(tuples) is list else ()
    for child in value.values() if type(value) is dict else value:
        if type(child) in (dict, list) and depth < 10:
            yield from azure_rows(child, mac, depth + 1)


def _text(value: Mapping[str, Any]) -> bytes | None:
    for key in TEXT_KEYS:
        if type(text := value.get(key)) is str:
            return text.encode()
    return None
