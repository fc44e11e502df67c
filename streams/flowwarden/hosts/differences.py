"""Packs a record as its difference from the one before. For rows that is as small as LZ4, and several times as fast.

Each 8-byte word is XORed with the same word of the record before, and its high bytes are dropped while they are zero.
A packed record is half a byte for each word, which says how many bytes were kept, and then those bytes.
"""

import numpy as np
from numpy.typing import NDArray

from flowwarden.bytewise import Bytes, byte_at, first_bytes, highest_bit, loop, put_word, word_at

Words = NDArray[np.int64]

PAIR = 16  # bytes; a record's size must be a multiple of this


def words_of(records: NDArray[np.void]) -> Words:
    """A row of words for each record."""
    return np.require(records, requirements=["C", "W"]).view(np.int64).reshape(len(records), records.itemsize // 8)


def most_bytes(record_size: int) -> int:
    """That a packed record can take."""
    return record_size + record_size // PAIR


def pack_differences(records: NDArray[np.void]) -> bytes:
    words, content = words_of(records), np.empty(len(records) * most_bytes(records.itemsize), np.uint8)
    return content[: _pack(words, np.zeros(words.shape[1], np.int64), content)].tobytes()


def unpack_differences(content: bytes, records: NDArray[np.void]) -> bool:
    """Fills `records`, and says whether `content` held just so many."""
    padded = np.frombuffer(content + bytes(2 * most_bytes(records.itemsize)), np.uint8)
    return _unpack(padded, len(content), words_of(records), np.zeros(records.itemsize // 8, np.int64))


def append(record: Words, last: Words, content: Bytes, at: int) -> int:
    """Writes a record, which becomes the `last`. The result is where it ends."""
    to = at + len(record) // 2
    for pair in range(len(record) // 2):
        sizes = 0
        for half in range(2):
            difference, last[2 * pair + half] = record[2 * pair + half] ^ last[2 * pair + half], record[2 * pair + half]
            size = highest_bit(difference) + 8 >> 3
            put_word(content, to, difference)
            to, sizes = to + size, sizes | size << 4 * half
        content[at + pair] = sizes
    return to


@loop
def _pack(words: Words, last: Words, content: Bytes) -> int:
    at = 0
    for row in range(len(words)):
        at = append(words[row], last, content, at)
    return at


@loop
def _unpack(content: Bytes, end: int, words: Words, last: Words) -> bool:
    at = 0
    for row in range(len(words)):
        if at >= end:
            return False
        sizes_at, at = at, at + len(last) // 2
        for pair in range(len(last) // 2):
            for half in range(2):
                size = byte_at(content, sizes_at + pair) >> 4 * half & 15
                last[2 * pair + half] ^= first_bytes(word_at(content, at), size)
                words[row, 2 * pair + half], at = last[2 * pair + half], at + size
    return at == end
