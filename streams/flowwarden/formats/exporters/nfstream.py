"""NFStream's CSV: two-way, in frame bytes under its default accounting mode."""

from flowwarden.formats.declaration import declare
from flowwarden.formats.flags import NAMED

FORMATS = (
    declare(
        "nfstream",
        {
            "start": "bidirectional_first_seen_ms",
            "end": "bidirectional_last_seen_ms",
            "src_ip": "src_ip",
            "src_port": "src_port",
            "dst_ip": "dst_ip",
            "dst_port": "dst_port",
            "protocol": "protocol",
            "src_packets": "src2dst_packets",
            "src_bytes": "src2dst_bytes",
            "dst_packets": "dst2src_packets",
            "dst_bytes": "dst2src_bytes",
            "id": "id",
            **{flag: f"bidirectional_{flag}_packets" for flag in NAMED},
        },
        byte_layer="frame",
    ),
)
