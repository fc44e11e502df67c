"""goflow2's protobuf."""

import re

import numpy as np

from flowwarden.bytewise import Bytes, bits_of, byte_at, loop, put_word
from flowwarden.flow.address_text import MAX_TEXT, packed_address, write_address
from flowwarden.formats.builder import Records, records_of
from flowwarden.formats.cells import FLOAT, TEXT, Cells, Heap, cell_at, cell_table
from flowwarden.formats.declaration import Format
from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed, message_at

# A flow starts with its type, field 1, whose value is 1 to 4. Its length may stand before that.
looks_like_protobuf = re.compile(rb"(?:[\x80-\xff]{0,2}[\x00-\x7f])??\x08[\x01-\x04]").match

# Field numbers, under the keys that the same fields have in v2's JSON. Protobuf leaves zeros out.
_TIMES = {"time_flow_start_ns": 111, "time_flow_end_ns": 112, "time_received_ns": 110}
_ZERO_IF_ABSENT = {"proto": 20, "src_port": 21, "dst_port": 22, "icmp_type": 31, "icmp_code": 32}
_OTHERS = {"type": 1, "sampling_rate": 3, "bytes": 9, "packets": 10, "tcp_flags": 26, "forwarding_status": 24}
_ADDRESSES = {"src_addr": 6, "dst_addr": 7, "sampler_address": 11}
_KEYS = (*_TIMES, *_ZERO_IF_ABSENT, *_OTHERS, *_ADDRESSES)
_NUMBERS = np.array([*_TIMES.values(), *_ZERO_IF_ABSENT.values(), *_OTHERS.values(), *_ADDRESSES.values()])
_TIMES_END, _ZEROS_END, _ADDRESSES_START = len(_TIMES), len(_TIMES | _ZERO_IF_ABSENT), len(_KEYS) - len(_ADDRESSES)
# For each time, v1's fields of milliseconds and of seconds. No field has the number 0.
_V1_TIMES = np.array([[63, 38], [64, 5], [0, 2]])
_MAX_NUMBER, _MAX_FIELDS = 127, 200
_MAX_VARINT_32 = 5  # bytes of a tag or a length
_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_LINE_FEED = ord("\n")
_BROKEN = 2**62  # as a position, it is past the end of any message
_ROOM = 8 * len(_KEYS) + 5 * MAX_TEXT  # bytes of heap for a flow, with its two ends respelled
_WRONG_SIZES = np.array([*(b"%d bytes" % size for size in range(100)), b"too long"]).view("<i8")


class ProtobufReader:
    def __init__(self, format: Format) -> None:
        self._format = format

    def read(self, pieces: Packed) -> tuple[Records, Positions]:
        heap, cells = Heap(pieces.size * _ROOM), cell_table(len(_KEYS), pieces.size)
        fields, taken = np.empty((2, _MAX_NUMBER + 1), np.int64), np.empty(pieces.size, np.int64)
        rows, heap.used = _scan_flows(*pieces.arrays(), fields, heap.bytes, cells, taken)
        return records_of(self._format, _KEYS, heap, cells, rows), taken[:rows]


def split_delimited(data: bytes) -> tuple[Packed, int]:
    """The whole length-prefixed flows at the start of `data`, and where they end. A line feed may follow each."""
    packed, edges = Packed.of([data]), np.empty((2, len(data) // 2 + 1), np.int64)
    count = _find_flows(packed.arrays()[0], len(data), edges)
    starts, ends = edges[:, :count]
    return Packed(packed.buffer, starts, ends), int(ends[-1]) if count else 0


@loop
def _find_flows(data: Bytes, size: int, edges: Positions) -> int:
    count = at = 0
    while True:
        start = at + (byte_at(data, at) == _LINE_FEED and _is_prefixed(data, at + 1, size))
        if not _is_prefixed(data, start, size):
            return count
        length, body = _varint(data, start)
        if body + length > size or length < 2:
            return count
        at = body + length
        edges[0, count], edges[1, count], count = start, at, count + 1


def _is_prefixed(data: Bytes, at: int, end: int) -> bool:
    body = _varint(data, at)[1]
    return body <= at + 3 and _is_type(data, body, end)


def _is_type(data: Bytes, at: int, end: int) -> bool:
    return at + 2 <= end and byte_at(data, at) == 8 and 1 <= byte_at(data, at + 1) <= 4


@loop
def _scan_flows(
    data: Bytes, starts: Positions, ends: Positions, fields: Positions, heap: Bytes, cells: Cells, taken: Positions
) -> tuple[int, int]:
    """Each message that is `taken` gives a row of `cells`. The results are the rows, and the bytes of `heap` used."""
    rows = used = 0
    for message in range(len(starts)):
        at, end = message_at(data, starts, ends, message)
        if not _is_type(data, at, end):
            length, at = _varint(data, at)
            if length != end - at or not _is_type(data, at, end):
                continue
        if not _walk(data, at, end, fields):
            continue
        for column in range(_ADDRESSES_START):
            value = _time(fields, column) if column < _TIMES_END else int(fields[0, _NUMBERS[column]])
            if value or _TIMES_END <= column < _ZEROS_END:
                put_word(heap, used, bits_of(float(value) + (2.0**64 if value < 0 else 0.0)))
                cells[column, rows], used = cell_at(used, 8, FLOAT), used + 8
        for column in range(_ADDRESSES_START, len(_NUMBERS)):
            at = int(fields[1, _NUMBERS[column]])
            after = _write_address(data, at, heap, used) if at else used
            if after > used:
                cells[column, rows], used = cell_at(used, after - used, TEXT), after
        taken[rows], rows = message, rows + 1
    return rows, used


def _walk(data: Bytes, at: int, end: int, fields: Positions) -> bool:
    """Whether the message is sound. By field number, `fields` gets each varint, and where each sized value is."""
    for number in range(_MAX_NUMBER + 1):
        fields[0, number] = fields[1, number] = 0
    for _ in range(_MAX_FIELDS):
        tag, start = _varint(data, at)
        number, wire = tag >> 3, tag & 7
        if start >= end or start - at > _MAX_VARINT_32 or not 0 < number < 2**29:
            return False
        if wire == _VARINT or wire == _SIZED:
            value, at = _varint(data, start)
            if wire == _SIZED:
                at, value = at + value if at - start <= _MAX_VARINT_32 and value < 2**31 else _BROKEN, start
            if number <= _MAX_NUMBER:
                fields[wire >> 1, number] = value
        else:
            at = start + 8 if wire == _FIXED_64 else start + 4 if wire == _FIXED_32 else _BROKEN
        if at >= end:
            return at == end
    return False


def _varint(data: Bytes, at: int) -> tuple[int, int]:
    """Its 64 bits as a signed number, and where it ends."""
    value = byte_at(data, at)
    if value < 128:
        return value, at + 1
    value &= 127
    for place in range(1, 9):
        byte = byte_at(data, at + place)
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, at + place + 1
    byte = byte_at(data, at + 9)
    return value | -(byte & 1) << 63, at + 10 if byte < 128 else _BROKEN


def _time(fields: Positions, column: int) -> int:
    time, scale = int(fields[0, _NUMBERS[column]]), 1_000_000
    for unit in range(2):
        # v2 keeps IP flags, a small number, in the field that held v1's start.
        old = int(fields[0, _V1_TIMES[column, unit]])
        if not time and 255 < old < 9e18 / scale:
            time = old * scale
        scale *= 1000
    return time


def _write_address(data: Bytes, at: int, heap: Bytes, used: int) -> int:
    """Of a value that is no address, its size is written."""
    size, at = _varint(data, at)
    is_address, high, low = packed_address(data, at, size)
    if is_address:
        return write_address(high, low, heap, used)
    put_word(heap, used, _WRONG_SIZES[min(size, len(_WRONG_SIZES) - 1)])
    return used + (size > 0) * (7 + (size > 9))
