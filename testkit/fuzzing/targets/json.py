"""The JSON scanner against msgspec."""

import re

import msgspec
import numpy as np

from flowwarden.formats.cells import Column, text_of
from flowwarden.formats.json_scanner import ANYTHING, NO_OBJECT
from flowwarden.formats.json_shapes import ObjectScanner
from flowwarden.formats.packed import PADDING, Packed

LONG = "a key that is longer than one block of bytes"
READ = [("n",), ("s",), ("é",), ("o", "n"), ("o", "o", "s"), (LONG,)]
COLUMNS = {path: column for column, path in enumerate(READ)} | {("any",): ANYTHING, ("flat",): NO_OBJECT}
OBJECTS = {(), ("o",), ("o", "o")}
SEEDS = [
    b'{"n":12,"s":"text","any":0,"flat":[],"o":{"n":-1.5e-07,"o":{"s":null}}}',
    b'{"n": 0, "s": "a\\"b\\u00e9\\n", "\xc3\xa9": "\xc3\xa9\xff", "flat": [1, "x", {"y": [true]}], "o": {}}',
    b'{\n "any": {"k": [[], {}, "v", 0.5, false], "l": null},\r\n\t"%b": ["SYN","ACK"], "n": true }\n' % LONG.encode(),
    b'{"o":{"o":{},"n":1740992400003000000},"s":"%b","n":-0}' % (b"0123456789" * 7),
]
WORDS = [
    *rb'{ } [ ] , : " \ \u \ud83d {} - 0 . e E+ e999 null true false "n":1, ,"s":"" "o":{ "any":'.split(),
    b" ",
    b"\0",
]
# What the scanner may leave to msgspec, though it is sound.
MAY_DECLINE = re.compile(rb"[0-9]{32}|[eE][-+]?[0-9]{3}|(?:[^{\[]*+[{\[]){58}")


def scanned(message):
    """Its values, or None. The seed most like it teaches the scanner its gaps, and neighbours look like more of it."""
    first = max(SEEDS, key=lambda seed: sum(map(int.__eq__, seed, message)))
    packed = Packed.of([first, message, message])
    packed = packed._replace(buffer=packed.buffer[: -len(PADDING) - 1] + b'1"}]' * (len(PADDING) // 4))
    heap, cells, taken = ObjectScanner(COLUMNS, [("n",)]).scan(packed)
    assert taken.tolist() in ([0], [0, 1, 2])
    words, places = Column(heap, cells[:, 1:3].T.flatten()).words()
    first, second = np.array(words, object)[places].reshape(2, -1).tolist()
    assert first == second
    return first if len(taken) > 1 else None


def members(value, path=()):
    if path in OBJECTS and isinstance(value, dict):
        return {it: leaf for key, child in value.items() for it, leaf in members(child, (*path, key)).items()}
    return {path: value}


def check(data):
    found = scanned(data)
    try:
        value = msgspec.json.decode(data.decode(errors="replace"))
    except (msgspec.DecodeError, RecursionError):
        assert found is None
        return False
    leaves = members(value)
    filled_objects = {path for path, leaf in leaves.items() if type(leaf) is dict and leaf}
    if not (leaves.keys() <= COLUMNS.keys() and filled_objects <= {("any",)}) or ("n",) not in leaves:
        assert found is None
        return False
    expected, plain = [text_of(leaves.get(path)) for path in READ], msgspec.json.encode(value)
    assert found in (None, expected)
    assert found or scanned(plain) == expected or MAY_DECLINE.search(plain)
    return found is not None
