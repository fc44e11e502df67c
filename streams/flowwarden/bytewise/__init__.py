"""What the parsers are written with: a decorator that compiles a loop, and steps that look at many bytes at once.

Each step is defined here in plain Python, which is what runs under NUMBA_DISABLE_JIT. `machine_code` makes it a few
processor instructions. Those check no bounds, so a caller makes sure that `BLOCK` bytes follow any position it uses.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from flowwarden_model.compiled import loop as loop

Bytes = NDArray[np.uint8]

INSTRUCTIONS = "flowwarden.bytewise.machine_code"
BLOCK = 32  # bytes


def _span(text: Bytes, at: int, size: int) -> Bytes:
    if not 0 <= at <= len(text) - size:
        raise IndexError("index is out of bounds")
    return text[at : at + size]


def byte_at(text: Bytes, at: int) -> int:
    return int(_span(text, at, 1)[0])


def word_at(text: Bytes, at: int) -> int:
    """Eight bytes as a signed number, the first of them lowest."""
    return int.from_bytes(_span(text, at, 8).tobytes(), "little", signed=True)


def put_word(text: Bytes, at: int, word: int) -> None:
    _span(text, at, 8)[:] = list((int(word) % 2**64).to_bytes(8, "little"))


def copy_block(source: Bytes, at: int, target: Bytes, to: int) -> None:
    _span(target, to, BLOCK)[:] = _span(source, at, BLOCK)


def bytes_between(text: Bytes, at: int, low: int, high: int) -> int:
    """A bit for each byte of a block, set if it is from `low` to `high`."""
    block = _span(text, at, BLOCK)
    return int.from_bytes(np.packbits((block >= low) & (block <= high), bitorder="little").tobytes(), "little")


def bytes_differing(text: Bytes, at: int, other: Bytes, other_at: int) -> int:
    """A bit for each byte of two blocks, set where they differ."""
    differing = _span(text, at, BLOCK) != _span(other, other_at, BLOCK)
    return int.from_bytes(np.packbits(differing, bitorder="little").tobytes(), "little")


def lowest_bit(bits: int) -> int:
    """Its position, or 64 if no bit is set."""
    return (int(bits) & -int(bits)).bit_length() - 1 if bits else 64


def highest_bit(bits: int) -> int:
    """Its position, or -1 if no bit is set."""
    return (int(bits) % 2**64).bit_length() - 1


def bit_count(bits: int) -> int:
    return int(bits).bit_count()


def shifted_left(word: int, bits: int) -> int:
    """As a processor does it: what passes the 64th bit is lost, and the result is signed."""
    return ((int(word) << int(bits)) + 2**63) % 2**64 - 2**63


def bits_of(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


def float_of(bits: int) -> float:
    return float(struct.unpack("d", struct.pack("q", bits))[0])


# The rest is made of the steps above.


def first_bytes(word: int, count: int) -> int:
    """A word with only its first `count` bytes, which may be any number from 0."""
    return word if count >= 8 else word & ~(-1 << 8 * count)


def first_bits(bits: int, count: int) -> int:
    """Of the bits of a block, only those of its first `count` bytes."""
    return bits & ~(-1 << min(count, BLOCK))


def bytes_equal(text: Bytes, at: int, byte: int) -> int:
    return bytes_between(text, at, byte, byte)


def copy(source: Bytes, at: int, size: int, target: Bytes, to: int) -> None:
    """It may overwrite a block past the end."""
    done = 0
    while done < size:
        copy_block(source, at + done, target, to + done)
        done += BLOCK


def same_length(text: Bytes, at: int, other: Bytes, other_at: int, size: int) -> int:
    """How many bytes are the same from the start. Past `size` it may stop counting."""
    done = 0
    while size - done > BLOCK and not bytes_differing(text, at + done, other, other_at + done):
        done += BLOCK
    return done + lowest_bit(bytes_differing(text, at + done, other, other_at + done))


def is_same(text: Bytes, at: int, other: Bytes, other_at: int, size: int) -> bool:
    return same_length(text, at, other, other_at, size) >= size


def is_space(byte: int) -> bool:
    return byte == 32 or 9 <= byte <= 13


def trimmed(text: Bytes, at: int, end: int) -> tuple[int, int]:
    while at < end and is_space(byte_at(text, at)):
        at += 1
    while at < end and is_space(byte_at(text, end - 1)):
        end -= 1
    return at, end
