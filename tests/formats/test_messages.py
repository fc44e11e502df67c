"""Envelopes, limits, and bytes of every sort."""

import gzip
import json
from functools import cache

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowwarden.formats import Decoder
from flowwarden.formats.packed import PADDING, Packed
from flowwarden.settings.formats import FormatSettings
from testkit import records
from testkit.exporter_samples import SAMPLES
from testkit.flow_reading import GOFLOW2, as_message, decode, goflow2

AWS = "2 123456789012 eni-0123 10.0.0.1 10.0.0.2 40000 443 6 4 400 1700000000 1700000060 ACCEPT OK"
ONE = goflow2()


@pytest.mark.parametrize(
    "message",
    [
        [GOFLOW2] * 3,
        b"\n".join([ONE] * 3),
        ONE * 3,
        json.dumps([GOFLOW2] * 3, indent=2),
        gzip.compress(b"\r\n".join([ONE] * 3)),
        {"host": "shipper", "message": "\n".join([AWS] * 3)},
        gzip.compress(json.dumps({"logEvents": [{"id": "1", "message": AWS}] * 3}).encode()),
        "srcaddr packets bytes\n" + "10.0.0.1 4 400\n" * 3,
    ],
)
def test_a_message_may_hold_many_flows(message):
    decoded = decode(ONE, message, ONE)
    assert decoded.flows.select("message", "index").rows() == [(0, 0), (1, 0), (1, 1), (1, 2), (2, 0)]
    assert decoded.flows["src_bytes"].to_list() == [400] * 5


@pytest.mark.parametrize("text", [12, -0.5, None, True, [AWS], {}, "12", "", AWS, AWS + "\n", AWS + " é", "<\x01>"])
def test_a_shippers_object_comes_to_the_same_behind_others_like_it(text):
    usual, odd = ({"labels": {}, "log": {"offset": 0}, "message": it} for it in (AWS, text))
    # With a key that is too long, an object gets no reader.
    together, alone = decode(usual, odd), decode(odd | {"k" * 201: 0})
    assert outcome(together, 1) == outcome(alone, 0)
    assert [it.detail[:30] for it in together.rejected] == [it.detail[:30] for it in alone.rejected]


def test_the_readable_records_of_a_bad_message_are_kept():
    decoded = decode([GOFLOW2, GOFLOW2 | {"bytes": -1}, GOFLOW2])
    assert decoded.flows["index"].to_list() == [0, 2]
    assert decoded.rejected[0].detail.startswith("record 2: bytes")


def wrapped(times):
    return json.dumps({"message": wrapped(times - 1).decode()}).encode() if times else ONE


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b" \n", "empty"),
        (ONE[:-20], "malformed"),
        (gzip.compress(ONE)[:-12], "malformed"),
        (b"\x08\x04\x32\x7f\x01", "malformed"),
        (b"\x08\x04", "bad_value"),
        (b"ab,cd\n" * 50_000, "unknown_format"),
        (b"\x00\x01\x02", "unknown_format"),
        (b"hello", "unknown_format"),
        (b"42", "unknown_format"),
        (b'{"a": 1}', "unknown_format"),
        (ONE + b" " * 2**20, "too_large"),
        (gzip.compress(bytes(2**25), 1), "too_large"),
        (b"[" + b"{}," * 100_001 + b"{}]", "too_large"),
        (b"[" * 100_000, "too_deep"),
        (ONE[:-1] + b', "x":' + b'{"a":' * 50_000 + b"1" + b"}" * 50_001, "too_deep"),
        (wrapped(7), "too_deep"),
        (gzip.compress(gzip.compress(ONE)), "too_deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(message, reason):
    decoded = decode(ONE, message, ONE)
    assert [(rejected.message, rejected.reason) for rejected in decoded.rejected] == [(1, reason)]
    assert decoded.flows["message"].to_list() == [0, 2]


def test_an_unknown_format_names_what_it_saw_and_the_nearest_format():
    (rejected,) = decode(goflow2(bytes=None, octets=400)).rejected
    assert "'octets'" in rejected.detail and "nearest format is goflow2, which also needs 'bytes'" in rejected.detail


def test_messages_are_postponed_once_enough_has_been_unpacked():
    many = gzip.compress(b"\n".join([ONE] * 10))
    decoded = Decoder(FormatSettings()).decode([ONE, many, many, ONE, many, b"junk"], max_unpacked=15 * len(ONE))
    assert decoded.flows["message"].to_list() == [0, *[1] * 10, *[2] * 10, 3]
    assert (decoded.postponed.tolist(), decoded.rejected) == ([4, 5], [])
    assert decode(many, many, wrapped(6)).postponed.tolist() == []


def test_an_empty_batch_is_an_empty_table():
    assert decode().flows.schema == decode(ONE).flows.schema


def test_halves_of_json_never_join_across_messages():
    for cut in range(1, len(ONE), 7):
        decoded = decode(ONE[:cut], ONE[cut:], ONE, ONE[:cut] + b"\n", b"\n" + ONE[cut:])
        assert decoded.flows["message"].to_list() == [2]
        assert [rejected.message for rejected in decoded.rejected] == [0, 1, 3, 4]


@pytest.mark.parametrize("format", ["goflow2", "goflow2-protobuf", "zeek-tsv"])
def test_what_lies_around_a_message_in_its_buffer_does_not_matter(format):
    messages = records.messages(format, records.flows_for(format, 300))
    decoder = Decoder(FormatSettings())
    expected = [decoder.decode(messages) for _ in range(3)][-1]
    packed = Packed.of(messages)
    packed = packed._replace(buffer=packed.buffer[: -len(PADDING)] + b"\x81" * len(PADDING))
    packed.ends[::2] -= 30
    decoded = decoder.decode(packed)
    cut = decoder.decode(packed.messages())
    assert decoded.flows.equals(cut.flows) and decoded.rejected == cut.rejected != []
    assert decoded.flows.filter(pl.col("message") % 2 == 1).equals(expected.flows[1::2])


FORMATS = (
    *("goflow2", "zeek-kafka", "suricata", "pmacct", "goflow2-protobuf", "zeek-tsv", "aws-vpc", "argus"),
    *("suricata-filebeat", "fortigate-syslog"),
)
SCRAPS = [
    b"\n",
    b"\r",
    b'"',
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b"\t",
    b" ",
    b"-",
    b"0",
    b".",
    b"e",
    b"null",
    b"\xff",
]


@cache
def sound_messages():
    flows = records.varied_flows(4, ipv6=0.3)
    return [message for format in FORMATS for message in records.messages(format, flows)] + [
        as_message(message) for message, _ in SAMPLES.values()
    ]


@st.composite
def damaged(draw):
    message = draw(st.sampled_from(sound_messages()))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(message)))
        end = start + draw(st.sampled_from([0, 1, 5, 1000]))
        message = message[:start] + draw(st.sampled_from([b"", *SCRAPS]) | st.binary(max_size=4)) + message[end:]
    return message


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([*GOFLOW2, "message"]), inner, max_size=2)
    ),
    max_leaves=4,
)
WRONG_TYPES = st.dictionaries(st.sampled_from(list(GOFLOW2)), JSON_VALUES, max_size=2).map(lambda it: goflow2(**it))
ANY_MESSAGE = damaged() | WRONG_TYPES | st.binary(max_size=40) | st.lists(st.sampled_from(SCRAPS)).map(b"".join)


def outcome(decoded, message):
    flows = decoded.flows.filter(message=message).drop("message")
    return flows.rows(), [rejected.reason for rejected in decoded.rejected if rejected.message == message]


@settings(max_examples=60)
@given(st.lists(ANY_MESSAGE | st.deferred(lambda: st.sampled_from(sound_messages())), min_size=2, max_size=8))
def test_a_message_comes_to_the_same_in_any_company(messages):
    decoder = Decoder(FormatSettings())
    together = decoder.decode(messages)
    skipped = 0
    for number, message in enumerate(messages):
        alone = decoder.decode([message])
        assert outcome(together, number) == outcome(alone, 0)
        assert alone.flows.height or alone.skipped or alone.rejected
        skipped += sum(alone.skipped.values())
    assert sum(together.skipped.values()) == skipped
