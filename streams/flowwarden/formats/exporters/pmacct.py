"""pmacct: one-way, as JSON or CSV. Once it has renormalised the counters it reports a rate of 1."""

from flowwarden.formats.declaration import declare

FORMATS = (
    declare(
        "pmacct",
        {
            "start": ("timestamp_start", "timestamp_min", "stamp_inserted"),
            "end": ("timestamp_end", "timestamp_max"),
            "src_ip": ("ip_src", "SRC_IP"),
            "src_port": ("port_src", "SRC_PORT"),
            "dst_ip": ("ip_dst", "DST_IP"),
            "dst_port": ("port_dst", "DST_PORT"),
            "protocol": ("ip_proto", "PROTOCOL"),
            "src_packets": "packets",
            "src_bytes": "bytes",
            "tcp_flags": "tcp_flags",
            "sampling_rate": "sampling_rate",
            "exporter": ("peer_ip_src", "PEER_SRC_IP"),
        },
        required=("src_ip", "src_packets", "src_bytes"),
        icmp_ports="packed-or-zero",
        counters="sampled",
        others=(("event_type", "writer_id"),),
        other_lines=rb"--(START|END)\b",
    ),
)
