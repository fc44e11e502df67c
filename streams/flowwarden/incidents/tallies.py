"""Evidence as arrays: sums by pair of hosts, service and second, and a few whole flows to show for them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from flowwarden.incidents.keys import SECOND, Keys, mix
from flowwarden.incidents.table import Rows

# Each column's type and content, and the examples as an Arrow stream.
Packed = tuple[dict[str, tuple[str, bytes]], bytes]

COLUMNS = {
    "client": np.uint64,
    "server": np.uint64,
    "port": np.uint16,
    "protocol": np.uint8,
    "bulk": np.uint8,
    # For each flow. A positive weight is evidence; a negative one excuses that much evidence.
    "weight": np.int16,
    # How many flows each one stands for at its exporter's sampling rate.
    "scale": np.uint8,
    # Microseconds: the earliest start, and from then to the latest end.
    "first": np.int64,
    "length": np.uint32,
    "flows": np.uint16,
    "attacks": np.uint16,
    "packets": np.int64,
    "bytes": np.int64,
    "shown": np.bool_,
}
IDENTITY = ("client", "server", "port", "protocol", "bulk", "weight", "scale")
_NARROWED = ("length", "flows", "attacks", "packets", "bytes")


@dataclass(frozen=True)
class Tallies:
    """Rules give the same answer however far `rows` have been summed, which is why batches do not matter."""

    rows: Rows
    # One flow for each row that is `shown`, in the same order, with its `rank` and whether it is a `reply`.
    examples: pl.DataFrame

    def __len__(self) -> int:
        return len(self.rows["first"])

    def pack(self) -> Packed:
        narrow = {name: self.rows[name].astype(np.min_scalar_type(self.rows[name].max())) for name in _NARROWED}
        columns = {name: (column.dtype.str, column.tobytes()) for name, column in (self.rows | narrow).items()}
        return columns, self.examples.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()

    @classmethod
    def unpack(cls, packed: Packed) -> "Tallies":
        columns, examples = packed
        rows = {name: np.frombuffer(content, kind) for name, (kind, content) in columns.items()}
        return cls(rows, pl.read_ipc_stream(examples))


def tally_keys(rows: Rows) -> Keys:
    return mix(*(rows[name] for name in IDENTITY), rows["first"] // SECOND)
