"""Labelled public data sets that have columns of their own."""

import numpy as np

from flowwarden.formats.builder import FlowBuilder
from flowwarden.formats.declaration import BareRow, declare, destination, source
from flowwarden.formats.exporters import zeek
from flowwarden.formats.flags import NAMED


def _refine_luflow(builder: FlowBuilder) -> None:
    """Its times lost their decimal point and their trailing zeros."""
    digits = np.fmax(builder.read_number("digits"), 1)
    builder["start"] = np.where(digits < 1e9, np.nan, np.rint(digits * 10 ** (15 - np.floor(np.log10(digits)))))


def _refine_westermo(builder: FlowBuilder) -> None:
    """Its "sender" is just the lower address. The side that began is the only one that sent, or that sent no ACK."""
    for flag in NAMED:
        builder[flag] = np.fmax(builder.read_number(f"s_{flag}"), builder.read_number(f"r_{flag}"))
    swap = (builder["src_packets"] == 0) | (builder["r_ack"] < builder["s_ack"])
    for one, other in (("src_packets", "dst_packets"), ("src_bytes", "dst_bytes")):
        builder[one], builder[other] = np.where(swap, (builder[other], builder[one]), (builder[one], builder[other]))
    builder.exchange_addresses(swap)


_UNSW = "srcip,sport,dstip,dsport,proto,state,dur,sbytes,dbytes,,,,,,,,spkts,dpkts" + "," * 11 + "stime" + "," * 19
_UNSW_ROW = rb"(?:[\d.]{7,15}+,[\w-]++,){2}[\w./+-]++,[A-Za-z]++,(?:[^,]*+,){42}"

LUFLOW = declare(
    "luflow",
    source("", "src_port", "num_pkts_out", "bytes_out"),  # its addresses are AS numbers
    destination("", "dest_port", "num_pkts_in", "bytes_in"),
    {"digits": "time_start", "duration": "duration", "protocol": "proto"},
    byte_layer="payload",
    refine=_refine_luflow,
)
WESTERMO = declare(
    "westermo",
    source("sIPs", "", "sPackets", "sBytesSum") | destination("rIPs", "", "rPackets", "rBytesSum"),
    {"start": "start", "duration": "duration", "protocol": "protocol", "label": "NST_M_Label"},
    {f"{side}_{flag}": f"{side}{flag.title()}Rate" for side in "sr" for flag in NAMED},
    refine=_refine_westermo,
)
TON_IOT = declare(
    "ton-iot",
    source("src_ip", "src_port", "src_pkts", "src_ip_bytes"),
    destination("dst_ip", "dst_port", "dst_pkts", "dst_ip_bytes"),
    {"start": "ts", "duration": "duration", "protocol": "proto", "state": "conn_state", "attack": "type"},
    icmp_ports="type-code",
    refine=zeek.refine,
)
UNSW_NB15 = declare(
    "unsw-nb15",
    source("srcip", "sport", "spkts", "sbytes") | destination("dstip", "dsport", "dpkts", "dbytes"),
    {"start": "stime", "duration": "dur", "protocol": "proto", "attack": "attack_cat"},
    bare_rows=[BareRow(_UNSW + "attack_cat,label", _UNSW_ROW)],
)
