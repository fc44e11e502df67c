"""The reading of key=value lines against a regular expression."""

import re

import msgspec

from flowwarden.formats.packed import Packed
from flowwarden.formats.pairs import as_json

SEEDS = [
    b'date=2024-07-13 devname="edge 1" srcname="a dstport=1" note="say \\"so\\"" sent=900 empty= last=""',
    b'src="10.1.0.7",src_port=51000u,count=-1i,\xc3\xa9.x=\xff\tpath=C:\\a open="never closed',
    b"no pair = here, but=1",
]
WORDS = [b"=", b'"', b"\\", b" ", b",", b"\t", b"u", b"1i", b"a=", b'="', b"\n"]
_KEY = rb"[\w.\x80-\xff]"
_PAIRS = re.compile(rb'(?<!%b)(%b++)=(?:"((?:[^"\\]|\\.)*+)"|(\d{1,31})[ui](?![^ \t,"])|([^ \t,"]*+))' % (_KEY, _KEY))


def check(data):
    lines, is_single = Packed.of([b'a="', data, b'"']).single_lines()
    line = data.rstrip(b"\r\n")
    assert is_single[1] == (not re.search(rb"[\x00-\x08\n-\x1f]", line))
    if not is_single[1]:
        return False
    pairs = ((key, b"".join(values)) for key, *values in _PAIRS.findall(line))
    expected = {key.decode(errors="replace"): value.decode(errors="replace") for key, value in pairs}
    assert msgspec.json.decode(as_json(lines).message(1).decode(errors="replace")) == expected
    return bool(expected)
