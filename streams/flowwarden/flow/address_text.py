"""Addresses from text and back, for compiled loops. An address is its high and low 64 bits, here as signed numbers."""

import numpy as np

from flowwarden.bytewise import (
    Bytes,
    byte_at,
    bytes_between,
    bytes_equal,
    first_bits,
    lowest_bit,
    put_word,
    shifted_left,
    word_at,
)
from flowwarden.flow.networks import IPV4_BASE

MAX_TEXT = 39  # bytes
_ZERO, _NINE, _DOT, _COLON, _PERCENT, _OPEN, _CLOSE = b"09.:%[]"
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_HEX_VALUES = np.array([b"0123456789abcdef".find(bytes([byte]).lower()) for byte in range(256)])
# The text of each octet and a dot after it, and in the fifth byte its length.
_OCTETS = np.array([int.from_bytes(b"%d." % it, "little") | len(f"{it}.") << 32 for it in range(256)])


def is_ipv4(high: int, low: int) -> bool:
    return high == 0 and low >> 32 == IPV4_BASE >> 32


def read_address(text: Bytes, at: int, end: int) -> tuple[bool, int, int]:
    """Whether it is an address, and its halves."""
    number = read_ipv4(text, at, end)
    return (True, 0, IPV4_BASE | number) if number >= 0 else read_ipv6(text, at, end)


def read_ipv6(text: Bytes, at: int, end: int) -> tuple[bool, int, int]:
    """It may stand in brackets, and have a zone."""
    while at < end and (byte_at(text, at) == _OPEN or byte_at(text, at) == _CLOSE):
        at += 1
    while at < end and (byte_at(text, end - 1) == _OPEN or byte_at(text, end - 1) == _CLOSE):
        end -= 1
    zone = at
    while zone < end and byte_at(text, zone) != _PERCENT:
        zone += 1
    return _groups(text, at, zone)


def read_ipv4(text: Bytes, at: int, end: int) -> int:
    """-1 if it is none. The lengths of octets vary at random, so nothing here branches on them."""
    size, number, first, is_wrong = end - at, 0, 0, False
    dots = first_bits(bytes_equal(text, at, _DOT), size)
    if not 7 <= size <= 15 or first_bits(~bytes_between(text, at, _ZERO, _NINE), size) != dots:
        return -1
    dots |= 1 << size
    for _ in range(4):
        digits = lowest_bit(dots) - first
        if not 1 <= digits <= 3:
            return -1
        word = word_at(text, at + first) & 0x0F0F0F
        aligned = word << 8 * (3 - digits)
        octet = (aligned & 0xFF) * 100 + (aligned >> 8 & 0xFF) * 10 + (aligned >> 16 & 0xFF)
        is_wrong |= (octet > 255) | ((digits > 1) & (word & 0xFF == 0))
        number, first, dots = number << 8 | octet, first + digits + 1, dots & (dots - 1)
    return -1 if is_wrong or dots else number


def _groups(text: Bytes, at: int, end: int) -> tuple[bool, int, int]:
    """Groups are shifted in from the right. Those before :: are set aside, and moved to the top at the end."""
    high = low = top_high = top_low = groups = 0
    before_gap = -1
    if at + 1 < end and byte_at(text, at) == _COLON and byte_at(text, at + 1) == _COLON:
        at, before_gap = at + 2, 0
    while at < end:
        start, value, count = at, 0, 1
        while at < min(end, start + 4) and _HEX_VALUES[byte_at(text, at)] >= 0:
            value, at = value << 4 | int(_HEX_VALUES[byte_at(text, at)]), at + 1
        if at < end and byte_at(text, at) == _DOT:
            value, count, at = read_ipv4(text, start, end), 2, end
        if at == start or value < 0 or (at < end and (byte_at(text, at) != _COLON or at + 1 == end)):
            return False, 0, 0
        high, low = _shifted(high, low, 16 * count)
        low, groups, at = low | value, groups + count, at + 1
        if at < end and byte_at(text, at) == _COLON and before_gap < 0:
            top_high, top_low, high, low, before_gap, at = high, low, 0, 0, groups, at + 1
    if groups != 8 if before_gap < 0 else groups > 7:
        return False, 0, 0
    for _ in range(max(before_gap, 0), 8):
        top_high, top_low = _shifted(top_high, top_low, 16)
    return True, top_high | high, top_low | low


def _shifted(high: int, low: int, bits: int) -> tuple[int, int]:
    return shifted_left(high, bits) | (low >> 64 - bits & ~(-1 << bits)), shifted_left(low, bits)


def packed_address(data: Bytes, at: int, size: int) -> tuple[bool, int, int]:
    """From 4 or 16 bytes in network order."""
    high = low = 0
    for place in range(at, at + size if size == 4 or size == 16 else at):
        high, low = _shifted(high, low, 8)
        low |= byte_at(data, place)
    return size == 4 or size == 16, high, low | IPV4_BASE * (size == 4)


def write_address(high: int, low: int, text: Bytes, at: int) -> int:
    """Dotted IPv4, or IPv6 as RFC 5952 has it. The result is where it ends; a word past that may be overwritten."""
    if is_ipv4(high, low):
        for shift in (24, 16, 8, 0):
            octet = int(_OCTETS[low >> shift & 0xFF])
            put_word(text, at, octet)
            at += octet >> 32
        return at - 1
    gap, longest, zeros = -1, 1, 0
    for place in range(8):
        zeros = 0 if _group(high, low, place) else zeros + 1
        if zeros > longest:
            gap, longest = place + 1 - zeros, zeros
    place = 0
    while place < 8:
        if place == gap:
            put_word(text, at, _COLON << 8 | _COLON)
            at, place = at + 2, place + longest
            continue
        if place and (gap < 0 or place != gap + longest):
            put_word(text, at, _COLON)
            at += 1
        group = _group(high, low, place)
        for shift in (12, 8, 4, 0):
            put_word(text, at, _HEX_DIGITS[group >> shift & 15])
            at += (group >> shift != 0) | (shift == 0)
        place += 1
    return at


def _group(high: int, low: int, place: int) -> int:
    return (high if place < 4 else low) >> 48 - 16 * (place & 3) & 0xFFFF
