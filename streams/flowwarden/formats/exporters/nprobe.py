"""nProbe: two-way if its template has OUT_*, under names or element numbers. The NF data sets use its names."""

from flowwarden.formats.declaration import declare

FORMATS = (
    declare(
        "nprobe",
        {
            # FLOW_DURATION_MILLISECONDS is not read: in the NF-v2 data sets it is 0, or has wrapped around.
            "start": ("FLOW_START_MILLISECONDS", "152", "FIRST_SWITCHED", "22"),
            "end": ("FLOW_END_MILLISECONDS", "153", "LAST_SWITCHED", "21"),
            "src_ip": ("IPV4_SRC_ADDR", "8", "IPV6_SRC_ADDR", "27"),
            "src_port": ("L4_SRC_PORT", "7"),
            "dst_ip": ("IPV4_DST_ADDR", "12", "IPV6_DST_ADDR", "28"),
            "dst_port": ("L4_DST_PORT", "11"),
            "protocol": ("PROTOCOL", "4"),
            "src_packets": ("IN_PKTS", "2"),
            "src_bytes": ("IN_BYTES", "1"),
            "dst_packets": ("OUT_PKTS", "24"),
            "dst_bytes": ("OUT_BYTES", "23"),
            "tcp_flags": ("TCP_FLAGS", "6", "CLIENT_TCP_FLAGS", "57550", "35632.78"),
            "dst_tcp_flags": ("SERVER_TCP_FLAGS", "57551", "35632.79"),
            "icmp_type_code": ("ICMP_TYPE", "32"),
            "sampling_rate": ("SAMPLING_INTERVAL", "34"),
            "exporter": ("EXPORTER_IPV4_ADDRESS", "130"),
            "attack": "Attack",
        },
        required=("src_packets", "src_bytes", "protocol"),
    ),
)
