"""The packing of rows as differences, against a plain reading of its format."""

import numpy as np

from flowwarden.hosts.differences import pack_differences, unpack_differences

RECORD = np.dtype([("first", "<u8"), ("second", "<u8")])
SEEDS = [
    pack_differences(np.array(records, RECORD))
    for records in ([(0, 0)], [(2**64 - 1, 1), (2**63, 1), (5, 2**40)], [(7, 300)] * 20)
]
WORDS = [b"\0", b"\x88", b"\x01", b"\x10", b"\xff"]


def records_in(data):
    """And whether the last of them ends where the data does."""
    records, last, at = [], [0, 0], 0
    while at < len(data):
        sizes, at = (data[at] & 15, data[at] >> 4), at + 1
        for word, size in enumerate(sizes):
            last[word], at = last[word] ^ int.from_bytes(data[at : at + min(size, 8)], "little"), at + size
        records.append(tuple(last))
    return records, at == len(data)


def check(data):
    expected, is_whole = records_in(data)
    found = np.empty(len(expected), RECORD)
    assert not unpack_differences(data, np.empty(len(expected) + 1, RECORD))
    assert unpack_differences(data, found) == is_whole
    if is_whole:
        assert found.tolist() == expected
        assert records_in(pack_differences(found)) == (expected, True)
    return is_whole
