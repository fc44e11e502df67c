"""The two ways in which Kafka writes an integer, for compiled loops."""

from flowwarden.bytewise import Bytes, byte_at


def fixed_integer(data: Bytes, at: int, size: int) -> int:
    """Signed, with its highest byte first."""
    number = (byte_at(data, at) ^ 128) - 128
    for place in range(1, size):
        number = number << 8 | byte_at(data, at + place)
    return number


def unsigned_varint(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """The number, which is never negative, and the position after it. One that runs into `stop` ends there."""
    value = shift = 0
    while at < stop:
        byte = byte_at(data, at)
        value, shift, at = value | (byte & 127) << min(shift, 56), shift + 7, at + 1
        if byte < 128:
            break
    return value, at


def varint(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Likewise, but zigzag-coded."""
    value, at = unsigned_varint(data, at, stop)
    return value >> 1 ^ -(value & 1), at
