"""A host's history as lines: its flows, its channels, and what of it is summed or gone."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from flowwarden.behaviours.example import Example
from flowwarden.flow.addresses import address_text
from flowwarden.hosts.frames import as_frame
from flowwarden.hosts.rows import MILLISECOND, timestamp
from flowwarden.worker.host_history import HostHistory

Line = dict[str, Any]

_ENDS = ("client_high", "client_low", "server_high", "server_low")
_COUNTS = ("records", "flagged", "sent_packets", "sent_bytes", "received_packets", "received_bytes")


def flow_lines(found: HostHistory) -> Iterator[Line]:
    """A row that sums several records gives their totals, and the span from the first start to the last end."""
    for row in as_frame(found.rows).iter_rows(named=True):
        fields = {name: row[name] for name in Example.__struct_fields__[2:]} | {"records": 1}
        flow = Example(0, found.names.get(row["exporter"]), **fields).flow()
        yield flow | {"site": found.names.get(row["site"]), "records": row["records"], "flagged": row["flagged"]}


def channel_lines(found: HostHistory) -> Iterator[Line]:
    channels = as_frame(found.rows).group_by("site", *_ENDS, "protocol", "port", maintain_order=True)
    end = pl.col("start") + pl.col("duration").cast(pl.Int64) * MILLISECOND
    sums = channels.agg(pl.col(_COUNTS).cast(pl.UInt64).sum(), first=pl.col("start").min(), last=end.max())
    for row in sums.iter_rows(named=True):
        client = row["client_high"], row["client_low"]
        yield {
            "first": timestamp(row["first"]),
            "last": timestamp(row["last"]),
            "site": found.names.get(row["site"]),
            "client_ip": address_text(*client) if any(client) else None,
            "server_ip": address_text(row["server_high"], row["server_low"]),
            "protocol": row["protocol"],
            "port": row["port"] or None,
            **{name: row[name] for name in _COUNTS},
        }


def caveats(found: HostHistory) -> Iterator[str]:
    rows, records = found.rows, found.rows["records"]
    if summed := records[records > 1].sum():
        yield f"{summed:,} of them, all to this host, were kept only as sums by the minute."
    if unnamed := records[(rows["client_high"] == 0) & (rows["client_low"] == 0)].sum():
        yield f"{unnamed:,} of them do not name their client here; the client's own history has them."
    if found.remark:
        yield found.remark
    if found.expired:
        yield "Earlier flows may be gone: the host topic's retention has deleted its oldest messages."
    if found.left_out:
        yield f"{found.left_out:,} earlier records are left out for their number; `flowwarden history` prints all."
    if found.unreadable:
        yield f"{found.unreadable:,} messages of the host topic could not be read."


def totals(found: HostHistory, subject: object) -> str:
    records, flagged = (found.rows[name].sum() for name in ("records", "flagged"))
    return f"Records of {subject}: {records:,}, of which the model flagged {flagged:,}."
