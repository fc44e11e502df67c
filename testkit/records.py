"""Seeded flows with no repeated row, written as each exporter would write them.

Every row becomes one record. A one-way exporter writes a row's forward direction, so give it `one_way(flows)`.
"""

import json
import re
import socket
from datetime import UTC, datetime
from functools import partial

import numpy as np
import polars as pl

from flowwarden.formats import flow_lines
from testkit.flow_message import FlowMessage, with_length
from testkit.half_hour import office_flows

START = datetime(2025, 3, 3, 9, tzinfo=UTC)
FLOWS_PER_SECOND = 500
c = pl.col


def varied_flows(count, seed=0, ipv6=0.05):
    """Two-way office traffic in time order, with its sizes, durations and client ports scattered."""
    random = np.random.default_rng(seed)
    flows = office_flows(START, seed).sample(count, with_replacement=True, shuffle=True, seed=seed)
    offsets = np.cumsum(random.integers(1, 2 * 1000 // FLOWS_PER_SECOND, count))
    in_ipv6 = pl.Series(random.random(count) < ipv6) & (c("protocol") != 1)

    def scattered(name):
        size = (c(name) * random.uniform(1, 1.2, count)).cast(pl.Int64) + random.integers(0, 12, count)
        return pl.when(c(name) > 0).then(size).otherwise(0).alias(name)

    def address(name):
        groups = c(name).str.replace_all(".0.", ".a.", literal=True).str.replace_all(".0.", ".b.", literal=True)
        groups = groups.str.replace_all(".", ":", literal=True).str.replace(r":0$", ":c")
        return pl.when(in_ipv6).then("2001:db8::" + groups).otherwise(name).alias(name)

    return flows.with_columns(
        (pl.lit(START) + pl.duration(milliseconds=pl.Series(offsets))).alias("start"),
        (c("duration") * random.uniform(0.8, 1.25, count)).round(3),
        *map(scattered, ("src_bytes", "dst_bytes")),
        *map(address, ("src_ip", "dst_ip")),
        src_port=pl.when(c("src_port").is_not_null()).then(pl.Series(random.integers(32768, 61000, count, np.uint16))),
        exporter=pl.lit("192.0.2.1"),
        id=pl.int_range(count).cast(pl.String),
        label=pl.lit(None, pl.String),
    )


def one_way(flows):
    """As many one-way records as there are rows: each flow's request, then its reply if it had one."""
    pairs = [("src_ip", "dst_ip"), ("src_port", "dst_port"), ("src_packets", "dst_packets"), ("src_bytes", "dst_bytes")]
    swapped = [c(one).alias(other) for pair in pairs for one, other in (pair, pair[::-1])]
    replies = flows.filter(c("dst_packets") > 0).with_columns(swapped)
    records = pl.concat([flows, replies]).sort("start", maintain_order=True).head(flows.height)
    nothing = pl.lit(None, pl.Int64)
    return records.with_columns(dst_packets=nothing, dst_bytes=nothing, id=pl.int_range(flows.height).cast(pl.String))


_FLAGS = c("tcp_flags").fill_null(0)
_IS_IPV6 = c("src_ip").str.contains(":")
_END = c("start") + pl.duration(microseconds=(c("duration") * 1e6).round().cast(pl.Int64))


def _named(values, names):
    return values.replace_strict(names, return_dtype=pl.String)


def _by_family(ipv4, ipv6):
    return pl.when(_IS_IPV6).then(ipv6).otherwise(ipv4)


def _letters(flags, absent):
    return "".join(letter if flags >> (7 - bit) & 1 else absent for bit, letter in enumerate("CEUAPRSF"))


def _history(flags):
    return "".join(letters for bit, letters in ((2, "S"), (16, "ADad"), (1, "Ff"), (4, "r")) if flags & bit) or "Dd"


def _times(edge, time):
    written = {"local": "%F %T%.6f", "seconds": "%F %T", "iso": "%FT%T%.3f", "eve": "%FT%T%.6f+0000"}
    written |= {"argus": "%Y/%m/%d %T%.6f", "cic": "%d/%m/%Y %I:%M:%S %p", "epoch": "%s%.6f"}
    return {f"{edge}_{unit}": time.dt.epoch(unit) for unit in ("s", "ms", "ns")} | {
        f"{edge}_{name}": time.dt.to_string(pattern) for name, pattern in written.items()
    }


def _sizes(side):
    size, packets = c(f"{side}_bytes"), c(f"{side}_packets")
    headers = _by_family(20, 40) + pl.when(c("protocol") == 6).then(20).otherwise(8)
    return {f"{side}_frames": size + 14 * packets, f"{side}_payload": (size - headers * packets).clip(0)}


# What a template can name in <angle brackets>, beside the flow table's own columns.
_TERMS = {
    **_times("start", c("start")),
    **_times("end", _END),
    **_sizes("src"),
    **_sizes("dst"),
    **{name: c(name).fill_null(0) for name in ("src_port", "dst_port", "tcp_flags", "icmp_type", "icmp_code")},
    **{f"{side}_ipv4": _by_family(c(f"{side}_ip"), pl.lit("0.0.0.0")) for side in ("src", "dst")},
    **{f"{side}_ipv6": _by_family(pl.lit("::"), c(f"{side}_ip")) for side in ("src", "dst")},
    **{name: (_FLAGS & bit) // bit for name, bit in (("fin", 1), ("syn", 2), ("rst", 4), ("psh", 8), ("ack", 16))},
    "row": pl.int_range(pl.len()),
    **{name: c(end).hash(0) % 48 for name, end in (("in_if", "src_ip"), ("out_if", "dst_ip"))},
    **{f"{side}_as": c(f"{side}_ip").hash(1) % 65_000 for side in ("src", "dst")},
    "tos": c("src_bytes") % 3 * 40,
    "ttl": c("src_ip").hash(2) % 80 + 48,
    "datagram": pl.int_range(pl.len()) // 30,
    "uid": "C" + (pl.int_range(pl.len()) * 7919 + 10**16).cast(pl.String),
    "version": _by_family(4, 6),
    "etype": _by_family(0x0800, 0x86DD),
    "microseconds": (c("duration") * 1e6).round().cast(pl.Int64),
    "packets": c("src_packets") + c("dst_packets"),
    "frames": c("src_bytes") + c("dst_bytes") + 14 * (c("src_packets") + c("dst_packets")),
    "PROTO": _named(c("protocol"), {1: "ICMP", 6: "TCP", 17: "UDP"}),
    "proto": _named(c("protocol"), {1: "icmp", 6: "tcp", 17: "udp"}),
    "hex": _named(_FLAGS, {flags: f"{flags:02x}" for flags in range(256)}),
    "dotted": _named(_FLAGS, {flags: _letters(flags, ".") for flags in range(256)}),
    "state": _named(_FLAGS, {flags: _letters(flags, "") + "_" if flags else "CON" for flags in range(256)}),
    "history": _named(_FLAGS, {flags: _history(flags) for flags in range(256)}),
    "conn_state": pl.when(c("dst_packets") == 0).then(pl.lit("S0")).otherwise(pl.lit("SF")),
}


def _filled(template, flows):
    parts = re.split(r"<(\w+)>", template)
    cells = [_TERMS.get(part, c(part)) if at % 2 else pl.lit(part) for at, part in enumerate(parts)]
    return flows.select(pl.concat_str(cells).cast(pl.Binary)).to_series().to_list()


def _protobuf(flows, version):
    names = ("datagram", "start_ns", "end_ns", "etype", "protocol", "src_port", "dst_port", "tcp_flags", "icmp_type")
    names += ("src_packets", "src_bytes", "src_ip", "dst_ip")
    values = []
    for datagram, start, end, etype, *numbers, source, destination in flows.select(
        _TERMS.get(name, c(name)).alias(name) for name in names
    ).iter_rows():
        family = socket.AF_INET6 if ":" in source else socket.AF_INET
        times = {"time_received_ns": end + 10**9, "time_flow_start_ns": start, "time_flow_end_ns": end}
        if version == 1:
            times = {"v1_received": end // 10**9 + 1, "v1_start": start // 10**9, "v1_end": end // 10**9}
            times |= {"v1_start_ms": start // 10**6, "v1_end_ms": end // 10**6}
        keys = ("proto", "src_port", "dst_port", "tcp_flags", "icmp_type", "packets", "bytes")
        body = FlowMessage(
            type=4,
            sequence_num=datagram,
            sampler_address=b"\xc0\x00\x02\x01",
            src_addr=socket.inet_pton(family, source),
            dst_addr=socket.inet_pton(family, destination),
            etype=etype,
            in_if=2,
            out_if=3,
            **dict(zip(keys, numbers, strict=True)),
            **times,
        ).SerializeToString()
        values.append(with_length(body) if version == 2 else body)
    return values


_GOFLOW2 = (
    '{"type":"IPFIX","time_received_ns":<end_ns>,"sequence_num":<datagram>,"sampling_rate":0,'
    '"sampler_address":"<exporter>","time_flow_start_ns":<start_ns>,"time_flow_end_ns":<end_ns>,"bytes":<src_bytes>,'
    '"packets":<src_packets>,"src_addr":"<src_ip>","dst_addr":"<dst_ip>","etype":"IPv<version>","proto":"<PROTO>",'
    '"src_port":<src_port>,"dst_port":<dst_port>,"in_if":2,"out_if":3,"src_mac":"00:00:00:00:00:00",'
    '"dst_mac":"00:00:00:00:00:00","src_vlan":0,"dst_vlan":0,"vlan_id":0,"ip_tos":0,"forwarding_status":0,"ip_ttl":0,'
    '"ip_flags":0,"tcp_flags":<tcp_flags>,"icmp_type":<icmp_type>,"icmp_code":<icmp_code>,"ipv6_flow_label":0,'
    '"fragment_id":0,"fragment_offset":0'
)
_GOFLOW2_ROUTING = (
    ',"src_as":0,"dst_as":0,"next_hop":"","next_hop_as":0,"src_net":"0.0.0.0/0","dst_net":"0.0.0.0/0",'
    '"bgp_next_hop":"","bgp_communities":[],"as_path":[],"mpls_ttl":[],"mpls_label":[],"mpls_ip":[],'
    '"observation_domain_id":0,"observation_point_id":0,"layer_stack":[],"layer_size":[],'
    '"ipv6_routing_header_addresses":[],"ipv6_routing_header_seg_left":0'
)
# From a router that fills in what a probe leaves at zero, so that ten fields which nobody reads vary too.
_GOFLOW2_FROM_A_ROUTER = (
    (_GOFLOW2 + _GOFLOW2_ROUTING)
    .replace('"in_if":2,"out_if":3', '"in_if":<in_if>,"out_if":<out_if>')
    .replace('"ip_tos":0', '"ip_tos":<tos>')
    .replace('"ip_ttl":0', '"ip_ttl":<ttl>')
    .replace('"src_as":0,"dst_as":0,"next_hop":""', '"src_as":<src_as>,"dst_as":<dst_as>,"next_hop":"10.9.0.<out_if>"')
    .replace('"src_net":"0.0.0.0/0","dst_net":"0.0.0.0/0"', '"src_net":"<src_ip>/32","dst_net":"<dst_ip>/32"')
    .replace('"bgp_next_hop":""', '"bgp_next_hop":"10.8.0.<out_if>"')
)
_ZEEK = (
    '{"ts":<start_epoch>,"uid":"<uid>","id.orig_h":"<src_ip>","id.orig_p":<src_port>,"id.resp_h":"<dst_ip>",'
    '"id.resp_p":<dst_port>,"proto":"<proto>","duration":<duration>,"orig_bytes":<src_payload>,'
    '"resp_bytes":<dst_payload>,"conn_state":"<conn_state>","local_orig":true,"local_resp":false,"missed_bytes":0,'
    '"history":"<history>","orig_pkts":<src_packets>,"orig_ip_bytes":<src_bytes>,"resp_pkts":<dst_packets>,'
    '"resp_ip_bytes":<dst_bytes>,"ip_proto":<protocol>}'
)
_JSON = {
    "goflow2": _GOFLOW2 + _GOFLOW2_ROUTING + "}",
    "goflow2-router": _GOFLOW2_FROM_A_ROUTER + "}",
    "goflow2-short": _GOFLOW2 + "}",  # as with a mapping file that drops the routing fields
    "goflow2-v1": (
        '{"Type":"IPFIX","TimeReceived":<end_s>,"SequenceNum":<datagram>,"SamplingRate":0,"FlowDirection":0,'
        '"SamplerAddress":"<exporter>","TimeFlowStart":<start_s>,"TimeFlowEnd":<end_s>,"TimeFlowStartMs":<start_ms>,'
        '"TimeFlowEndMs":<end_ms>,"Bytes":<src_bytes>,"Packets":<src_packets>,"SrcAddr":"<src_ip>",'
        '"DstAddr":"<dst_ip>","Etype":<etype>,"Proto":<protocol>,"SrcPort":<src_port>,"DstPort":<dst_port>,"InIf":2,'
        '"OutIf":3,"SrcMac":"00:00:00:00:00:00","DstMac":"00:00:00:00:00:00","SrcVlan":0,"DstVlan":0,"VlanId":0,'
        '"IpTos":0,"ForwardingStatus":0,"IpTtl":0,"TcpFlags":<tcp_flags>,"IcmpType":<icmp_type>,'
        '"IcmpCode":<icmp_code>,"Ipv6FlowLabel":0,"FragmentId":0,"FragmentOffset":0,"SrcAs":0,"DstAs":0,"NextHop":""}'
    ),
    "zeek": _ZEEK,
    "zeek-kafka": f'{{"conn": {_ZEEK}}}',
    "suricata": (
        '{"timestamp":"<end_eve>","flow_id":<start_ms>,"in_iface":"eth0","event_type":"flow","src_ip":"<src_ip>",'
        '"src_port":<src_port>,"dest_ip":"<dst_ip>","dest_port":<dst_port>,"proto":"<PROTO>","app_proto":"tls",'
        '"flow":{"pkts_toserver":<src_packets>,"pkts_toclient":<dst_packets>,"bytes_toserver":<src_frames>,'
        '"bytes_toclient":<dst_frames>,"start":"<start_eve>","end":"<end_eve>","age":1,"state":"closed",'
        '"reason":"timeout","alerted":false},"tcp":{"tcp_flags":"<hex>","tcp_flags_ts":"<hex>","tcp_flags_tc":"00",'
        '"syn":true,"ack":true,"state":"closed"},"host":"sensor-1"}'
    ),
    "pmacct": (
        '{"event_type": "purge", "peer_ip_src": "<exporter>", "ip_src": "<src_ip>", "ip_dst": "<dst_ip>", '
        '"port_src": <src_port>, "port_dst": <dst_port>, "tcp_flags": "<tcp_flags>", "ip_proto": "<proto>", '
        '"sampling_rate": 1, "timestamp_start": "<start_local>", "timestamp_end": "<end_local>", '
        '"packets": <src_packets>, "bytes": <src_bytes>, "writer_id": "kafka/1234"}'
    ),
    "nprobe": (
        '{"IPV4_SRC_ADDR":"<src_ipv4>","IPV4_DST_ADDR":"<dst_ipv4>","IPV6_SRC_ADDR":"<src_ipv6>",'
        '"IPV6_DST_ADDR":"<dst_ipv6>","IP_PROTOCOL_VERSION":<version>,"L4_SRC_PORT":<src_port>,'
        '"L4_DST_PORT":<dst_port>,"PROTOCOL":<protocol>,"IN_PKTS":<src_packets>,"IN_BYTES":<src_bytes>,'
        '"OUT_PKTS":<dst_packets>,"OUT_BYTES":<dst_bytes>,"FLOW_START_MILLISECONDS":<start_ms>,'
        '"FLOW_END_MILLISECONDS":<end_ms>,"TCP_FLAGS":<tcp_flags>,"TOTAL_FLOWS_EXP":<row>}'
    ),
    "nfdump": (
        '{"type":"FLOW","sampled":0,"export_sysid":1,"first":"<start_iso>","last":"<end_iso>","received":"<end_iso>",'
        '"in_packets":<src_packets>,"in_bytes":<src_bytes>,"proto":<protocol>,"tcp_flags":"<dotted>",'
        '"src_port":<src_port>,"dst_port":<dst_port>,"src_tos":0,"src<version>_addr":"<src_ip>",'
        '"dst<version>_addr":"<dst_ip>","input_snmp":2,"output_snmp":3,"ip4_router":"<exporter>"}'
    ),
}


def _table(separator, cells, unread=0):
    """A header and a row template from "name=value" pairs, with some more columns that no flow needs."""
    pairs = [cell.split("=") for cell in cells.split(";")] + [(f"statistic {n}", "<duration>") for n in range(unread)]
    return tuple(separator.join(cell.strip() for cell in side) for side in zip(*pairs, strict=True))


_TABLES = {
    "zeek-tsv": _table(
        "\t",
        "#fields\tts=<start_epoch>; uid=<uid>; id.orig_h=<src_ip>; id.orig_p=<src_port>; id.resp_h=<dst_ip>; "
        "id.resp_p=<dst_port>; proto=<proto>; service=-; duration=<duration>; orig_bytes=<src_payload>; "
        "resp_bytes=<dst_payload>; conn_state=<conn_state>; local_orig=T; local_resp=F; missed_bytes=0; "
        "history=<history>; orig_pkts=<src_packets>; orig_ip_bytes=<src_bytes>; resp_pkts=<dst_packets>; "
        "resp_ip_bytes=<dst_bytes>; tunnel_parents=-",
    ),
    "pmacct-csv": _table(
        ",",
        "SRC_IP=<src_ip>; DST_IP=<dst_ip>; SRC_PORT=<src_port>; DST_PORT=<dst_port>; TCP_FLAGS=<tcp_flags>; "
        "PROTOCOL=<proto>; TOS=0; TIMESTAMP_START=<start_local>; TIMESTAMP_END=<end_local>; PACKETS=<src_packets>; "
        "BYTES=<src_bytes>",
    ),
    "nfdump-csv": _table(
        ",",
        "ts=<start_seconds>; te=<end_seconds>; td=<duration>; sa=<src_ip>; da=<dst_ip>; sp=<src_port>; dp=<dst_port>; "
        "pr=<PROTO>; flg=<dotted>; fwd=0; stos=0; ipkt=<src_packets>; ibyt=<src_bytes>; opkt=0; obyt=0; ra=<exporter>",
        unread=32,
    ),
    "argus": _table(
        ",",
        "StartTime=<start_argus>; Dur=<duration>; Proto=<proto>; SrcAddr=<src_ip>; Sport=<src_port>; Dir=->; "
        "DstAddr=<dst_ip>; Dport=<dst_port>; State=<state>; sTos=0; dTos=0; TotPkts=<packets>; TotBytes=<frames>; "
        "SrcBytes=<src_frames>; SrcPkts=<src_packets>",
    ),
    "nfstream": _table(
        ",",
        "id=<row>; src_ip=<src_ip>; src_port=<src_port>; dst_ip=<dst_ip>; dst_port=<dst_port>; protocol=<protocol>; "
        "bidirectional_first_seen_ms=<start_ms>; bidirectional_last_seen_ms=<end_ms>; src2dst_packets=<src_packets>; "
        "src2dst_bytes=<src_frames>; dst2src_packets=<dst_packets>; dst2src_bytes=<dst_frames>; "
        + "; ".join(f"bidirectional_{flag}_packets=<{flag}>" for flag in ("syn", "ack", "psh", "rst", "fin")),
        unread=69,
    ),
    "cicflowmeter": _table(
        ",",
        "Flow ID=<src_ip>-<dst_ip>-<src_port>-<dst_port>-<protocol>; Src IP=<src_ip>; Src Port=<src_port>; "
        "Dst IP=<dst_ip>; Dst Port=<dst_port>; Protocol=<protocol>; Timestamp=<start_cic>; "
        "Flow Duration=<microseconds>; Total Fwd Packet=<src_packets>; Total Bwd packets=<dst_packets>; "
        "Total Length of Fwd Packet=<src_payload>.0; Total Length of Bwd Packet=<dst_payload>.0; "
        + "; ".join(f"{flag.upper()} Flag Count=<{flag}>" for flag in ("fin", "syn", "rst", "psh", "ack")),
        unread=67,
    ),
    "aws-vpc": _table(
        " ",
        "version=2; account-id=123456789012; interface-id=eni-0123456789abcdef0; srcaddr=<src_ip>; dstaddr=<dst_ip>; "
        "srcport=<src_port>; dstport=<dst_port>; protocol=<protocol>; packets=<src_packets>; bytes=<src_bytes>; "
        "start=<start_s>; end=<end_s>; action=ACCEPT; log-status=OK",
    ),
}
_FILEBEAT = (
    '{"@timestamp":"<end_iso>Z","@metadata":{"beat":"filebeat","type":"_doc","version":"8.15.0"},'
    '"log":{"offset":<row>,"file":{"path":"/var/log/suricata/eve.json"}},"message":%s,"input":{"type":"filestream"},'
    '"ecs":{"version":"8.0.0"},"host":{"name":"sensor"},"agent":{"name":"sensor","type":"filebeat","version":"8.15.0"}}'
)
_FORTIGATE = (
    'date=2025-03-03 time=09:00:00 devname="edge" devid="FG100F0000000000" eventtime=<end_ns> tz="+0000" '
    'logid="0000000013" type="traffic" subtype="forward" level="notice" vd="root" srcip=<src_ip> srcport=<src_port> '
    'srcintf="port1" srcintfrole="lan" dstip=<dst_ip> dstport=<dst_port> dstintf="wan1" dstintfrole="wan" '
    'srccountry="Reserved" dstcountry="Reserved" sessionid=<row> proto=<protocol> action="close" policyid=1 '
    'policytype="policy" service="ALL" trandisp="noop" duration=<duration> sentbyte=<src_bytes> '
    'rcvdbyte=<dst_bytes> sentpkt=<src_packets> rcvdpkt=<dst_packets> appcat="unscanned"'
)
# Records that must be taken out of something first.
_WRAPPED = {
    "suricata-filebeat": partial(_filled, _FILEBEAT % json.dumps(_JSON["suricata"])),
    "fortigate-syslog": lambda flows: [b"<189>" + line for line in _filled(_FORTIGATE, flows)],
}
HEADERS = {name: header for name, (header, _) in _TABLES.items()}
WRITERS = {
    **{name: partial(_filled, template) for name, template in _JSON.items()},
    "goflow2-protobuf": partial(_protobuf, version=2),
    "goflow2-v1-protobuf": partial(_protobuf, version=1),
    "flowwarden": lambda flows: flow_lines(flows).splitlines(),
    **{name: partial(_filled, template) for name, (_, template) in _TABLES.items()},
    **_WRAPPED,
}
NEED_A_HEADER = ("pmacct-csv", "nfstream", "cicflowmeter")  # on a topic, the header setting
ONE_WAY = ("goflow2", "pmacct", "nfdump", "aws-vpc")


def flows_for(format, count, seed=0):
    """Flows as the format's exporter sees them: one-way or two-way."""
    flows = varied_flows(count, seed)
    return one_way(flows) if format.startswith(ONE_WAY) else flows


def messages(format, flows):
    """A Kafka value for each row."""
    return WRITERS[format](flows)


def file_bytes(format, flows):
    """The rows as the exporter saves them."""
    if "protobuf" in format:
        return b"".join(
            value if format == "goflow2-protobuf" else with_length(value) for value in messages(format, flows)
        )
    header = [HEADERS[format].encode()] if format in HEADERS else []
    return b"\n".join([*header, *messages(format, flows), b""])
