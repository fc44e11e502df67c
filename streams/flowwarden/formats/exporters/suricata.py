"""Suricata's EVE: `flow` events are two-way, and `netflow` events repeat the same traffic one way at a time."""

from flowwarden.formats.declaration import declare

FORMATS = (
    declare(
        "suricata",
        {
            "event": "event_type",
            "start": ("flow.start", "netflow.start"),
            "end": ("flow.end", "netflow.end"),
            "src_ip": "src_ip",
            "src_port": "src_port",
            "dst_ip": "dest_ip",
            "dst_port": "dest_port",
            "protocol": "proto",
            "src_packets": ("flow.pkts_toserver", "netflow.pkts"),
            "src_bytes": ("flow.bytes_toserver", "netflow.bytes"),
            "dst_packets": "flow.pkts_toclient",
            "dst_bytes": "flow.bytes_toclient",
            "tcp_flags": "tcp.tcp_flags",
            "icmp_type": "icmp_type",
            "icmp_code": "icmp_code",
            "exporter": "host",
            "id": "flow_id",
        },
        required=("event", "dst_ip"),
        only={"event_type": ("flow", "netflow")},
        byte_layer="frame",
        flag_encoding="hex",
        once_two_way="skip-one-way",
        others=(("timestamp", "event_type"),),
    ),
)
