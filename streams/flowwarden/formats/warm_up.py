"""A few records that between them reach every compiled loop of the decoder."""

from flowwarden.formats.decoder import Decoder
from flowwarden.formats.packed import PADDING, Packed
from flowwarden.settings.formats import FormatSettings

_JSON = b'{"src_ip": "10.0.0.1", "src_packets": 1, "src_bytes": 60, "label": "benign", "start": 1700000000}'
_ROWS = b"Timestamp,Total Fwd Packets,Total Length of Fwd Packets\n13/07/2024 13:00,1,60"
_SHIPPED_PAIRS = b'{"message": "a=1 b=2"}'
_PROTOBUF = b"\x06\x08\x04\x48\x3c\x50\x01"


def compile_decoder() -> None:
    Decoder(FormatSettings()).decode([_JSON, _ROWS, _SHIPPED_PAIRS, _PROTOBUF * 2])
    Packed.lines(PADDING)
