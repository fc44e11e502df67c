"""The reading of a record out of a shipper's object, against msgspec."""

import re

import msgspec

from flowwarden.formats.json_objects import leaves
from flowwarden.formats.packed import Packed
from flowwarden.formats.shippers import envelope_reader
from testkit.fuzzing.targets.json import MAY_DECLINE

_OBJECT = b'{"log":{"offset":7},"labels":{},"message":%b}'
SEEDS = [
    _OBJECT % rb'"{\"src_ip\":\"10.0.0.1\",\"path\":\"C:\\\\a\\/b\",\"note\":\"\\\"\",\"bytes\":60}\r\n"',
    _OBJECT % (b'"%b"' % (rb"\\" * 20 + b"x" + rb"\t\"" * 20)),
    _OBJECT % b'"1700000000 10.0.0.1 10.0.0.2 443 - a row with no escapes at all"',
    _OBJECT % b'"caf\\u00e9 \xc3\xa9 \xff"',
    _OBJECT % b'"-12a"',
]
WORDS = [*rb'" \ \\ \" \n \u \u0041 \ud83d {} [] null -12 1.5 , : "message":'.split(), b"\xc3", b"x" * 31]
_LEAVES = dict(leaves(msgspec.json.decode(SEEDS[0])))


def text_in(message):
    """What the reader takes out of it, or None. Its neighbours must come out whole."""
    texts, positions = envelope_reader(_LEAVES).read(Packed.of([SEEDS[0], message, SEEDS[0]]))
    found = dict(zip(positions.tolist(), texts.messages(), strict=True))
    assert found[0] == found[2] == _LEAVES["message",].encode()
    return found.get(1)


def check(data):
    found = text_in(data)
    try:
        value = msgspec.json.decode(data.decode(errors="replace"))
    except (msgspec.DecodeError, RecursionError):
        value = None
    if type(value) is not dict or dict(leaves(value)).keys() != _LEAVES.keys() or type(value["message"]) is not str:
        assert found is None
        return False
    expected, plain = value["message"].encode(), msgspec.json.encode(value)
    assert found in (None, expected)
    assert found or text_in(plain) == expected or MAY_DECLINE.search(plain) or re.fullmatch(rb"-?\d*", expected)
    return found is not None
