"""AWS VPC flow logs: one-way, space-separated. The pkt-* addresses are those from before any NAT."""

from flowwarden.formats.declaration import BareRow, declare

_DEFAULT = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status"
)

FORMATS = (
    declare(
        "aws-vpc",
        {
            "start": "start",
            "end": "end",
            "src_ip": ("pkt-srcaddr", "srcaddr"),
            "src_port": "srcport",
            "dst_ip": ("pkt-dstaddr", "dstaddr"),
            "dst_port": "dstport",
            "protocol": "protocol",
            "src_packets": "packets",
            "src_bytes": "bytes",
            "tcp_flags": "tcp-flags",
            "exporter": "interface-id",
        },
        required=("src_ip", "src_packets", "src_bytes"),
        only={"log-status": "OK"},
        bare_rows=(BareRow(_DEFAULT, rb"\d++ \w++ eni-(?:\S++ ){10}(?:ACCEPT|REJECT|-) (?:OK|NODATA|SKIPDATA)"),),
    ),
)
