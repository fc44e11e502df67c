"""What each exporter's numbers mean."""

import json

import pytest

from flowwarden.errors import UserError
from testkit.flow_message import FlowMessage, with_length
from testkit.flow_reading import NOON, decode, goflow2, the_flow

ZEEK = {"ts": 1700000000.5, "uid": "C1", "id.orig_h": "10.0.0.1", "id.resp_h": "10.0.0.2", "conn_state": "OTH"}
ZEEK |= {"proto": "tcp", "orig_pkts": 1, "orig_ip_bytes": 84, "resp_pkts": 0, "resp_ip_bytes": 0}
PMACCT = {"event_type": "purge", "ip_src": "10.0.0.1", "ip_proto": "tcp", "packets": 2, "bytes": 120}
EVE = {"timestamp": "2023-11-14T22:13:20.000000+0000", "src_ip": "10.0.0.1", "dest_ip": "10.0.0.2", "proto": "TCP"}
EVE_COUNTS = {"pkts_toserver": 2, "pkts_toclient": 1, "bytes_toserver": 148, "bytes_toclient": 74}
EVE_FLOW = EVE | {"event_type": "flow", "flow": EVE_COUNTS}
NPROBE = {"PROTOCOL": 6, "IN_PKTS": 1, "IN_BYTES": 60}
NFDUMP = {"proto": 6, "in_packets": 1, "in_bytes": 60}


def fields(flow, names):
    return tuple(flow[name] for name in names.split())


@pytest.mark.parametrize(
    ("message", "flags"),
    [
        (goflow2(tcp_flags=26), 26),
        (goflow2(tcp_flags=0), None),
        (goflow2(proto="UDP"), None),
        (PMACCT | {"tcp_flags": "12"}, 12),
        (PMACCT | {"tcp_flags": ["SYN", "ACK"]}, 18),
        (PMACCT | {"tcp_flags": []}, None),
        (EVE_FLOW | {"tcp": {"tcp_flags": "12"}}, 18),
        (NFDUMP | {"tcp_flags": "...AP.S."}, 26),
        (NPROBE | {"CLIENT_TCP_FLAGS": 2, "SERVER_TCP_FLAGS": 20}, 22),
        (ZEEK | {"history": "ShADadFf"}, 19),
        (ZEEK | {"conn_state": "REJ"}, 6),
    ],
)
def test_tcp_flags(message, flags):
    assert the_flow(message)["tcp_flags"] == flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (goflow2(proto="ICMP", icmp_type=3, icmp_code=1, src_port=0, dst_port=0), (1, 3, 1)),
        (goflow2(proto="ICMP", icmp_type=0, icmp_code=0, src_port=0, dst_port=2048), (1, 8, 0)),
        (ZEEK | {"proto": "icmp", "id.orig_p": 0, "id.resp_p": 8}, (1, 0, 0)),
        (ZEEK | {"proto": "icmp", "id.orig_p": 3, "id.resp_p": 3}, (1, 3, 3)),
        (ZEEK | {"proto": "icmp", "id.orig_h": "fe80::1", "id.orig_p": 135, "id.resp_p": 136}, (58, 135, 0)),
        (NPROBE | {"PROTOCOL": 1, "ICMP_TYPE": 771}, (1, 3, 3)),
        (PMACCT | {"ip_proto": "icmp", "port_src": 0, "port_dst": 0}, (1, None, None)),
    ],
)
def test_icmp_has_a_type_and_a_code_and_no_ports(message, expected):
    assert fields(the_flow(message), "protocol icmp_type icmp_code src_port dst_port") == (*expected, None, None)


@pytest.mark.parametrize(
    ("written", "address"),
    [
        ("FE80:0000:0000:0000:0217:F2FF:FED7:CF65", "fe80::217:f2ff:fed7:cf65"),
        ("::ffff:10.1.2.3", "10.1.2.3"),
        ("[2001:db8::1]", "2001:db8::1"),
        ("", None),
    ],
)
def test_addresses_have_one_spelling(written, address):
    assert the_flow(goflow2(src_addr=written))["src_ip"] == address


def test_the_unused_address_family_is_passed_over():
    assert the_flow(NPROBE | {"IPV4_SRC_ADDR": "0.0.0.0", "IPV6_SRC_ADDR": "fe80::1"})["src_ip"] == "fe80::1"
    assert the_flow(NPROBE | {"IPV4_SRC_ADDR": "0.0.0.0", "IPV6_SRC_ADDR": "::"})["src_ip"] == "0.0.0.0"


def test_frames_become_ip_bytes():
    assert fields(the_flow(EVE_FLOW), "src_bytes dst_bytes") == (120, 60)
    assert the_flow(goflow2(type="SFLOW_5", packets=1, bytes=74))["src_bytes"] == 60


@pytest.mark.parametrize(
    ("message", "settings", "expected"),
    [
        (goflow2(sampling_rate=100), {}, (400, 40_000, 100)),
        (goflow2(sampling_rate=100), {"sampling_rate": 10}, (400, 40_000, 100)),
        (goflow2(), {"sampling_rate": 10}, (40, 4000, 10)),
        (goflow2(), {}, (4, 400, None)),
        (NPROBE | {"SAMPLING_INTERVAL": 100}, {"sampling_rate": 10}, (1, 60, 100)),
        (NFDUMP | {"sampled": 1}, {"sampling_rate": 10}, (1, 60, None)),
        (ZEEK, {"sampling_rate": 10}, (1, 84, None)),
        ({"src_packets": 400, "src_bytes": 40_000, "sampling_rate": 100}, {}, (400, 40_000, 100)),
    ],
)
def test_sampling_is_applied_once(message, settings, expected):
    assert fields(the_flow(message, **settings), "src_packets src_bytes sampling_rate") == expected


def test_a_counter_that_was_not_exported_is_unknown_but_silence_is_zero():
    assert fields(the_flow(goflow2(packets=0)), "src_packets src_bytes dst_packets") == (None, 400, None)
    assert fields(the_flow(ZEEK), "dst_packets dst_bytes") == (0, 0)


@pytest.mark.parametrize(
    ("written", "settings", "start"),
    [
        ("2024-07-13 12:00:00.000000", {}, NOON),
        ("2024-07-13 14:00:00", {"timezone": "Europe/Prague"}, NOON),
        ("2024-07-13T12:00:00Z", {"timezone": "Europe/Prague"}, NOON),
        ("2024-07-13T08:00:00.25-04:00", {}, NOON.replace(microsecond=250_000)),
        ("1720872000.000000", {"timezone": "Europe/Prague"}, NOON),
        (1720872000_000, {}, NOON),
        ("13/07/2024 12:00", {}, NOON),
        ("7/13/2024 12:00:00 PM", {}, NOON),
        ("13 Jul 2024 12:00:00", {}, NOON),
        ("07/08/2024 12:00", {"date_order": "month-first"}, NOON.replace(day=8)),
        ("0000-00-00 00:00:00.000000", {}, None),
        (0, {}, None),
        (None, {}, None),
    ],
)
def test_times(written, settings, start):
    assert the_flow(PMACCT | {"timestamp_start": written}, **settings)["start"] == start


def test_fractions_of_any_length_in_one_batch():
    fractions = [".123456", ".5", "", ".123", ".000001999"]
    decoded = decode(*(PMACCT | {"timestamp_start": f"2024-07-13T12:00:00{it}Z"} for it in fractions))
    assert decoded.flows["start"].dt.microsecond().to_list() == [123456, 500000, 0, 123000, 1]


def test_an_ambiguous_date_is_refused_with_the_fix():
    (rejected,) = decode(PMACCT | {"timestamp_start": "07/08/2024 12:00"}).rejected
    assert "'07/08/2024 12:00'" in rejected.detail and "date_order" in rejected.detail


@pytest.mark.parametrize("end", ["2024-07-13 11:59:59", "2024-08-13 12:00:00", "0000-00-00 00:00:00"])
def test_an_end_from_another_clock_leaves_the_duration_unknown(end):
    flow = the_flow(PMACCT | {"timestamp_start": "2024-07-13 12:00:00", "timestamp_end": end})
    assert fields(flow, "start duration") == (NOON, None)


@pytest.mark.parametrize(
    "change",
    [{"src_port": 70000}, {"bytes": -1}, {"packets": 1.5}, {"packets": True}, {"bytes": "many"}, {"bytes": 10**30},
     {"src_addr": "10.0.0.256"}, {"src_addr": 5}, {"proto": 300}, {"dst_port": {"a": 1}}],
)  # fmt: skip
def test_a_bad_value_is_named_and_costs_only_its_message(change):
    decoded = decode(goflow2(), goflow2(**change), goflow2())
    (rejected,) = decoded.rejected
    assert decoded.flows["message"].to_list() == [0, 2]
    assert rejected[:2] == (1, "bad_value") and rejected.detail.startswith(next(iter(change)))


def test_a_port_that_is_no_icmp_type_is_unknown_in_a_batch_of_any_size():
    for size in (1, 2000):
        flows = decode(*[ZEEK | {"proto": "icmp", "id.orig_p": 300, "id.resp_p": 0}] * size).flows
        assert flows["icmp_type"].null_count() == size


def test_a_decimal_in_the_place_of_a_name_has_one_spelling():
    message = b'{"src_packets": 1, "src_bytes": 60, "id": 1.70e3, "label": 0.0}'
    assert fields(the_flow(message), "id label") == ("1700", "benign")


def test_a_shippers_objects_do_not_spoil_a_flow():
    assert fields(the_flow(EVE_FLOW | {"host": {"name": "shipper"}}), "src_packets exporter") == (2, None)


@pytest.mark.parametrize(
    "message",
    [
        {"event_type": "purge_init", "writer_id": "kafka/1"},
        EVE | {"event_type": "dns", "dns": {"rrname": "example.org"}},
        EVE_FLOW | {"event_type": "alert"},
        {"timestamp": EVE["timestamp"], "event_type": "stats", "stats": {"flow": {"tcp": 1}}},
        {"dns": {"ts": 1.5, "uid": "C1", "id.orig_h": "10.0.0.1", "query": "example.org"}},
        "2 123456789012 eni-0123 - - - - - - - 1700000000 1700000060 - NODATA",
        {"messageType": "CONTROL_MESSAGE", "logEvents": [{"id": "", "message": "checking"}]},
    ],
)
def test_what_is_no_flow_is_skipped(message):
    decoded = decode(message)
    assert (decoded.flows.height, decoded.skipped, decoded.rejected) == (0, {"not_a_flow": 1}, [])


def test_dotted_keys_are_found_in_every_spelling_in_one_batch():
    flat = {key.replace(".", "_"): value for key, value in ZEEK.items()}
    nested = {key: value for key, value in ZEEK.items() if "." not in key} | {"id": {"orig_h": "10.0.0.1"}}
    assert decode(ZEEK, flat, nested, {"conn": flat}).flows["src_ip"].to_list() == ["10.0.0.1"] * 4


def test_field_38_is_a_time_only_in_goflow2_v1():
    flow = {"type": 4, "packets": 1, "bytes": 60, "proto": 17, "src_addr": b"\n\0\0\1", "dst_addr": b"\n\0\0\2"}
    first = FlowMessage(**flow, v1_start=int(NOON.timestamp())).SerializeToString()
    second = with_length(FlowMessage(**flow, v1_start=2).SerializeToString())
    assert decode(first, second).flows["start"].to_list() == [NOON, None]


def test_protobuf_addresses_and_fields_of_every_wire_type():
    def flow(address, extra=b""):
        return FlowMessage(type=4, packets=1, bytes=2**40, src_addr=address).SerializeToString() + extra

    custom = b"\x81\x7d" + bytes(8) + b"\x85\x7d" + bytes(4) + b"\x82\x80\x01\x81\x01" + b"\xff" * 129
    addresses = [bytes(10) + b"\xff\xff\n\0\0\1", b"\xfe\x80" + bytes(13) + b"\1", b"", b"\1\2\3"]
    decoded = decode(*map(flow, addresses), flow(b"\n\0\0\2", custom), flow(b"", b"\x18" + b"\xff" * 11 + b"\1"))
    assert decoded.flows["src_ip"].to_list() == ["10.0.0.1", "fe80::1", None, "10.0.0.2"]
    assert set(decoded.flows["src_bytes"]) == {2**40}
    assert [rejected[:2] for rejected in decoded.rejected] == [(3, "bad_value"), (5, "malformed")]


def test_a_protobuf_field_whose_length_takes_over_five_bytes_is_malformed():
    start = FlowMessage(type=4, packets=1, bytes=60).SerializeToString()
    decoded = decode(*(start + b"\x32\x84" + b"\x80" * padding + b"\0" + b"\n\0\0\1" for padding in (3, 4)))
    assert decoded.flows["src_ip"].to_list() == ["10.0.0.1"]
    assert [rejected[:2] for rejected in decoded.rejected] == [(1, "malformed")]


def test_a_protobuf_length_of_123_is_not_taken_for_json():
    flow = {"type": 4, "packets": 1, "bytes": 60, "src_addr": b"\n\0\0\1", "dst_addr": b"\n\0\0\2"}
    message = with_length(FlowMessage(**flow, next_hop=bytes(103)).SerializeToString())
    assert message.startswith(b"{") and the_flow(message)["src_ip"] == "10.0.0.1"


FIREWALL = {
    "fields": {"start": "when", "src_ip": "from.host", "protocol": "p", "src_packets": "n", "src_bytes": "size"},
    "only": {"action": "close"},
    "time_unit": "ms",
    "byte_layer": "frame",
}


def test_an_exporter_of_ones_own():
    record = {"when": 1720872000_000, "from": {"host": "10.0.0.1"}, "p": "udp", "n": 2, "size": 228, "action": "close"}
    table = "when;from.host;p;n;size;action\n1720872000000;10.0.0.1;udp;2;228;close"
    decoded = decode(record, record | {"action": "open"}, table, custom_formats=json.dumps({"firewall": FIREWALL}))
    assert decoded.flows.select("start", "src_ip", "protocol", "src_bytes").rows() == [(NOON, "10.0.0.1", 17, 200)] * 2
    assert decoded.skipped == {"not_a_flow": 1}


def test_a_known_exporter_can_be_changed():
    assert the_flow(NPROBE, custom_formats={"nprobe": {"byte_layer": "frame"}})["src_bytes"] == 46


def test_a_pinned_format_refuses_the_others():
    decoded = decode(goflow2(), ZEEK, format="zeek")
    assert decoded.flows["message"].to_list() == [1]
    assert [rejected.reason for rejected in decoded.rejected] == ["unknown_format"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"format": "zeke"}, "unknown format 'zeke'"),
        ({"header": "a,b,c"}, "header setting fits no format"),
        ({"custom_formats": {"mine": {"fields": {"src_packets": "n"}}}}, "src_bytes"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(UserError, match=cause):
        decode(**settings)
