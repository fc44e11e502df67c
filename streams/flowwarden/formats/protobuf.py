"""goflow2's protobuf, read a field at a time across all the messages of a batch."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.formats.addresses import ipv4_text, ipv6_text
from flowwarden.formats.converter import Records
from flowwarden.formats.declaration import Format
from flowwarden.formats.numbers import Mask, Positions
from flowwarden.formats.packed import Packed

# A flow starts with its type, field 1, whose value is 1 to 4. Its length may stand before that.
looks_like_protobuf = re.compile(rb"(?:[\x80-\xff]{0,2}[\x00-\x7f])??\x08[\x01-\x04]").match
_PREFIXED = re.compile(rb"\n?([\x80-\xff]{0,2}[\x00-\x7f])\x08[\x01-\x04]")

# Field numbers, under the keys that the same fields have in v2's JSON. 38 is a time only in v1, which has no 110.
_VARINTS = {
    "type": 1, "sampling_rate": 3, "bytes": 9, "packets": 10, "proto": 20, "src_port": 21, "dst_port": 22,
    "tcp_flags": 26, "icmp_type": 31, "icmp_code": 32, "time_flow_start_ns": 111, "time_flow_end_ns": 112,
    "v1_start_ms": 63, "v1_end_ms": 64, "v1_start": 38, "v1_end": 5,
}  # fmt: skip
_ADDRESSES = {"src_addr": 6, "dst_addr": 7, "sampler_address": 11}
_TAGS = [number << 3 for number in _VARINTS.values()] + [number << 3 | 2 for number in _ADDRESSES.values()]
_SLOTS = dict(zip((*_VARINTS, *_ADDRESSES), range(len(_TAGS)), strict=True))
_MOST_FIELDS = 200
_BROKEN = 2**40  # a step this long leaves any message
_STOP_BITS = np.uint64(0x8080808080808080)

Words = NDArray[np.uint64]


def _tag_tables() -> tuple[NDArray[np.int64], ...]:
    """By a field's first two bytes: where it is kept, the length of its tag, and its wire type."""
    first, second = np.arange(2**16) & 0xFF, np.arange(2**16) >> 8
    tag = np.where(first < 128, first, first & 127 | second << 7)
    slots = np.full(2**15, len(_TAGS))
    slots[_TAGS] = range(len(_TAGS))
    # Custom fields from 2048 up have a third byte.
    return slots[tag], 1 + (first >= 128) + ((first >= 128) & (second >= 128)), np.where(tag < 8, 7, tag & 7)


_SLOT, _TAG_LENGTH, _WIRE = (table.astype(np.uint8) for table in _tag_tables())
_FIXED_LENGTH = np.array([0, 8, 0, _BROKEN, _BROKEN, 4, _BROKEN, _BROKEN])


class _Buffer:
    """Messages end to end, where eight bytes can be loaded from any position. Position 0 holds zeros."""

    def __init__(self, pieces: Sequence[bytes]) -> None:
        self.data = b"".join([bytes(16), *pieces, bytes(48)])
        self.words: Words = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=(1,))
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        self.ends = lengths.cumsum() + 16
        self.starts = self.ends - lengths

    def varint_lengths(self, at: Positions, words: Words) -> NDArray[np.uint8]:
        stops = ~words & _STOP_BITS
        lengths: NDArray[np.uint8] = (np.bitwise_count(stops - 1 & ~stops) >> 3) + 1
        if len(long := np.flatnonzero(lengths == 9)):
            lengths[long] += (self.words[at[long] + 8] >> 7 & 1).astype(np.uint8)
        return lengths

    def varints(self, at: Positions) -> Words:
        words = self.words[at]
        if not (words & 0x80).any():
            return words & 0x7F
        stops = ~words & _STOP_BITS
        value = words & (stops - 1 ^ stops) & ~_STOP_BITS
        value = value & 0x007F007F007F007F | (value & 0x7F007F007F007F00) >> 1
        value = value & 0x00003FFF00003FFF | (value & 0x3FFF00003FFF0000) >> 2
        value = value & 0x000000000FFFFFFF | (value & 0x0FFFFFFF00000000) >> 4
        if not stops.all():
            rest = self.words[at + 8] * (stops == 0)
            value |= (rest & 0x7F) << 56 | (rest >> 7 & rest >> 8) << 63
        return value


class ProtobufReader:
    def __init__(self, format: Format) -> None:
        self._format = format

    def read(self, packed: Packed) -> Iterator[tuple[Records, Positions]]:
        pieces = packed.messages()
        buffer = _Buffer(pieces)
        places, sound = _walk(buffer)
        positions = np.flatnonzero(sound)
        if not len(positions):
            return
        if len(positions) < len(pieces):
            places = places[:, positions]
        numbers = {key: buffer.varints(places[_SLOTS[key]]) for key in _VARINTS if places[_SLOTS[key]].any()}
        _times_of_v1(numbers)
        zeros = np.zeros(len(positions), np.uint64)  # protobuf leaves zeros out
        columns = {key: pl.Series(numbers.get(key, zeros)) for key in _VARINTS if not key.startswith("v1")}
        columns |= {key: _addresses(buffer, places[_SLOTS[key]]) for key in _ADDRESSES}
        yield Records(self._format, columns, len(positions)), positions


def _walk(buffer: _Buffer) -> tuple[Positions, Mask]:
    """Where each wanted field's value is in each message (0 if absent), and which messages end where they should."""
    count = len(buffer.starts)
    head = buffer.words[buffer.starts]
    after = buffer.starts + buffer.varint_lengths(buffer.starts, head)
    bare = _is_type(head)
    prefixed = _is_type(buffer.words[after]) & (buffer.varints(buffer.starts).view(np.int64) == buffer.ends - after)
    rows = np.flatnonzero((bare | prefixed) & (buffer.ends > buffer.starts))
    at, ends = np.where(bare, buffer.starts, after)[rows], buffer.ends[rows]
    places, sound = np.zeros((len(_TAGS) + 1) * count, np.int64), np.zeros(count, bool)
    for _ in range(_MOST_FIELDS):
        if (over := at >= ends).any():
            sound[rows[at == ends]] = True
            going = np.flatnonzero(~over)
            rows, at, ends = rows[going], at[going], ends[going]
        if not len(rows):
            break
        tags = (buffer.words[at] & 0xFFFF).view(np.int64)
        at += _TAG_LENGTH.take(tags)
        places[_SLOT.take(tags) * np.int64(count) + rows] = at
        wire = _WIRE.take(tags)
        step = buffer.varint_lengths(at, buffer.words[at]).astype(np.int64)
        if len(other := np.flatnonzero(wire)):
            sized = step[other] + np.minimum(buffer.varints(at[other]), _BROKEN).view(np.int64)
            step[other] = np.where(wire[other] == 2, sized, _FIXED_LENGTH.take(wire[other]))
        at += step
    return places.reshape(-1, count), sound


def _is_type(words: Words) -> Mask:
    is_type: Mask = (words & 0xFF == 8) & ((words >> 8 & 0xFF) - 1 < 4)
    return is_type


def _times_of_v1(numbers: dict[str, Words]) -> None:
    for edge in ("start", "end"):
        key = f"time_flow_{edge}_ns"
        for old, scale in ((f"v1_{edge}_ms", 10**6), (f"v1_{edge}", 10**9)):
            if old in numbers:
                # v2 keeps IP flags, a small number, in the field that held v1's start.
                usable = np.where((numbers[old] > 255) & (numbers[old] < 2**63 // scale), numbers[old] * scale, 0)
                numbers[key] = np.where(numbers[key] > 0, numbers[key], usable) if key in numbers else usable


def _addresses(buffer: _Buffer, at: Positions) -> pl.Series:
    words = buffer.words[at]
    lengths = words & 0xFF
    text = ipv4_text((words >> 8).astype(np.uint32).byteswap())
    if len(rows := np.flatnonzero(lengths != 4)):
        others = [
            ipv6_text(buffer.data[start + 1 : start + 17]) if length == 16 else f"{length} bytes" if length else None
            for start, length in zip(at[rows].tolist(), lengths[rows].tolist(), strict=True)
        ]
        text.scatter(rows, pl.Series(others, dtype=pl.String))
    return text


def split_delimited(data: bytes) -> tuple[list[bytes], int]:
    """The whole length-prefixed flows at the start of `data`, and where they end. A line feed may follow each."""
    flows, at = [], 0
    while prefix := _PREFIXED.match(data, at):
        digits = prefix[1]
        length = digits[0] if len(digits) == 1 else sum((byte & 127) << 7 * place for place, byte in enumerate(digits))
        start, body = prefix.span(1)
        if body + length > len(data):
            break
        at = body + length
        flows.append(data[start:at])
    return flows, at
