"""nfdump's JSON and CSV: one-way unless there are reverse counters. Its times are local."""

from flowwarden.formats.declaration import ACL_DROP, BareRow, declare, destination, firewall_events, source

_DATE, _ADDRESS = rb"\d{4}-\d\d-\d\d [\d:.]++,", rb" *[\da-f]*+[.:][\da-f.:]++,"
_ENDPOINTS = (_ADDRESS + rb"[\d.]++,") * 2
_OLD, _OLD_ROW = "ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt,ibyt,opkt,obyt", _DATE * 2 + rb"[\d.]++," + _ADDRESS * 2
_NEW = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows"
_FAST = "cnt,af,firstSeen,lastSeen,proto,srcAddr,srcPort,dstAddr,dstPort,srcAS,dstAS,,,flags,,packets,bytes"
_NUMBER = rb'"?\d++(\.\d++)?'
_TOTALS = rb'(%b"?[,;\t] ?){5}%b[,;\t"\r]*+$' % (_NUMBER, _NUMBER)
_SUMMARY = rb'(?i)"?(Summary|No matching flows)\W*$|"?flows\W+bytes\W+packets|' + _TOTALS
# It prints zero reverse counters whether or not the exporter counts that direction.
_TERMS = {"flag_encoding": "letters", "icmp_ports": "packed", "counters": "sampled", "zero_replies": "doubtful"}

JSON = declare(
    "nfdump",
    source("src4_addr|src6_addr", "src_port", "in_packets", "in_bytes"),
    destination("dst4_addr|dst6_addr", "dst_port", "out_packets", "out_bytes"),
    {"start": "first|t_first", "end": "last|t_last", "received": "t_event|received|t_received", "protocol": "proto"},
    {"tcp_flags": "tcp_flags", "icmp_type": "icmp_type", "icmp_code": "icmp_code", "already_scaled": "sampled"},
    {"exporter": "ip4_router|ip6_router", "id": "connect_id"},
    **_TERMS | firewall_events("event", "nat_event", {"fwd_status": ACL_DROP}),
)
CSV = declare(
    "nfdump-csv",
    source("sa|srcAddr", "sp|srcPort", "ipkt|packets|inPackets", "ibyt|bytes|inBytes"),
    destination("da|dstAddr", "dp|dstPort", "opkt|outPackets", "obyt|outBytes"),
    {"start": "ts|firstSeen", "end": "te|lastSeen", "duration": "td|duration", "received": "eventTime|tr|received"},
    {"protocol": "pr|proto", "tcp_flags": "flg|flags", "icmp_type": "icmpType", "icmp_code": "icmpCode"},
    {"exporter": "ra|routerIP", "id": "connectionID|flowID"},
    required=("src_ip", "src_bytes"),
    other_lines=_SUMMARY,
    bare_rows=[
        BareRow(_OLD + "," * 30 + "ra,,,tr", _OLD_ROW, fewest_cells=48),
        BareRow(_OLD, _OLD_ROW, most_cells=47),
        BareRow(_NEW, _DATE + rb"[\d.]++,\w++," + _ENDPOINTS + rb"\d++,\d++,\d++\s*$"),
        BareRow(_FAST, rb"\d++,\d\d?,(?:\d++,){3}" + _ENDPOINTS),
    ],
    **_TERMS | firewall_events("event", "natEvent", {"fwd": ACL_DROP, "fwdStatus": ACL_DROP, "pfAction": "block"}),
)
