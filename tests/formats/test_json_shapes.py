"""A JSON record comes to the same whether the scanner reads it or msgspec does."""

import random
import re

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from flowwarden.formats import Decoder, decoder, json_shapes
from flowwarden.formats.packed import Packed
from flowwarden.settings.formats import FormatSettings
from testkit import records
from testkit.flow_reading import goflow2

VALUES = [
    *b"0 00 01 -1 +1 1. .5 1.5 2.000 -0 1e3 1E+2 1e999 1e 0x1".split(),
    *b"12345678 123456789 1234567890123456 12345678901234567".split(),
    *b"9223372036854775807 9223372036854775808 99999999999999999999 null true nul NaN [] [1] {} 1,1 1}".split(),
    *(b'""', b'"5"', b'"a\\"b"', b'"\\u0031"', b'"\xff"', b'"a\nb"', b'"\x00"', b'"', b"", b" 1", b"1 "),
    *(b'"%b"' % (b"1" * length) for length in (15, 16, 17, 32, 64, 65)),
]
_MEMBER = re.compile(rb',? ?"[\w.]+": ?("[^"]*"|[-\w.]+)')


def changed(message, chance):
    """With a value replaced, a member dropped or repeated, or a byte damaged."""
    member = chance.choice(list(_MEMBER.finditer(message)))
    at = chance.randrange(len(message))
    return chance.choice(
        [
            *[message[: member.start(1)] + chance.choice(VALUES) + message[member.end() :]] * 3,
            message[: member.start()] + message[member.end() :],
            message[: member.end()] + member[0] + message[member.end() :],
            message[:at] + bytes([chance.randrange(256)]) + message[at + 1 :],
            message[:at],
        ]
    )


@pytest.mark.parametrize("format", ["goflow2", "zeek-kafka", "suricata", "pmacct", "flowwarden", "suricata-filebeat"])
def test_damaged_batches_come_to_the_same_with_and_without_the_scanner(format, monkeypatch):
    chance = random.Random(1)
    sound = records.messages(format, records.flows_for(format, 300))
    batches = [[changed(it, chance) if chance.random() < 0.5 else it for it in sound] for _ in range(3)]
    scanned, scan = [], json_shapes.scan_objects
    monkeypatch.setattr(json_shapes, "scan_objects", lambda *it: scanned.append(scan(*it)) or scanned[-1])
    quick = list(map(Decoder(FormatSettings()).decode, batches))
    assert sum(rows for rows, _ in scanned) > 450

    monkeypatch.setattr(decoder, "_MAX_READERS", 0)
    scanned.clear()
    for found, expected in zip(quick, map(Decoder(FormatSettings()).decode, batches), strict=True):
        assert_frame_equal(found.flows, expected.flows, check_exact=True)
        assert [rejected[:2] for rejected in found.rejected] == [rejected[:2] for rejected in expected.rejected]
        assert found.skipped == expected.skipped
    assert not scanned


def test_a_value_that_never_changed_is_still_checked():
    sound, broken = goflow2(in_if=12, out_if=3), goflow2(in_if=12, out_if=3).replace(b"12,", b"1x,")
    decoded = Decoder(FormatSettings()).decode([*[sound] * 5, broken, sound, goflow2(in_if=7, out_if=3), broken])
    assert decoded.flows["message"].to_list() == [0, 1, 2, 3, 4, 6, 7]
    assert [it[:2] for it in decoded.rejected] == [(5, "malformed"), (8, "malformed")]


def test_of_an_object_that_is_repeated_only_the_last_counts_though_each_gap_was_seen_before():
    first, last = '"source":{"ip":"10.0.0.1","port":5,"bytes":60}', '"source":{"ip":"10.0.0.3","bytes":60}'
    other = '"destination":{"ip":"10.0.0.2","port":80}'
    messages = [f"{{{','.join(parts)}}}".encode() for parts in ((first, other), (other, last), (first, other, last))]
    flows = Decoder(FormatSettings()).decode(messages * 3).flows
    assert flows.select("src_ip", "src_port").rows() == [("10.0.0.1", 5), ("10.0.0.3", None), ("10.0.0.3", None)] * 3


def test_a_buffer_without_padding_is_not_read_past_its_end():
    warmed = Decoder(FormatSettings())
    warmed.decode([message := goflow2()])
    with pytest.raises(IndexError, match="padding"):
        warmed.decode(Packed(message, np.array([0]), np.array([len(message)])))
