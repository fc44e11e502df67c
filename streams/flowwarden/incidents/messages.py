"""What the agents tell each other. A message is a map with a `type`; a reader passes over what it does not know."""

from collections.abc import Iterator
from typing import Any

import msgspec

from flowwarden.behaviours.finding import Finding
from flowwarden.hosts.storage import PackedRecords, Records

# Under the 1 MB that a topic takes by default, whatever the content.
MAX_MESSAGE_BYTES = 900_000
_MAX_ARRAY_BYTES = 800_000


class RowBatch(msgspec.Struct, tag="rows-1"):
    """From a scoring agent, to one partition of the host topic."""

    rows: PackedRecords
    names: dict[int, str] = {}
    # A few flows' exporters and start times, from which each exporter's clock is read.
    readings: list[tuple[str | None, int]] = []


class SiteView(msgspec.Struct, tag="site-1"):
    """From the incident agent, to every partition of the host topic."""

    home_networks: list[str] = []  # those that were inferred
    # Keys of addresses that findings asked about and that many hosts use, each with a day on which they did.
    common: dict[int, int] = {}


class Report(msgspec.Struct, tag="report-1"):
    """From a host agent, on one day of one partition. Nothing in it does harm if it is sent again."""

    partition: int
    day: int
    findings: list[Finding] = []  # new or changed
    standing: list[int] | None = None  # if given, the keys of all its findings: any others are withdrawn
    recalled: list[Finding] = []  # from a day's summary; one that was made from its rows is better
    sightings: PackedRecords | None = None
    links: PackedRecords | None = None


class Progress(msgspec.Struct, tag="progress-1"):
    """From a host agent, after the reports that it speaks of."""

    reviewed: dict[int, int]  # for each of its partitions, the offset up to which all rows have been reviewed
    readings: list[tuple[str | None, int]] = []


class _Unknown(msgspec.Struct):
    type: str


_KINDS: dict[Any, Any] = {kind.__struct_config__.tag: kind for kind in (RowBatch, SiteView, Report, Progress)}
encode = msgspec.msgpack.Encoder().encode


def decode(content: bytes) -> RowBatch | SiteView | Report | Progress | None:
    """None for a later release's kind of message. Raises ValueError for anything that is no message."""
    kind = _KINDS.get(msgspec.msgpack.decode(content, type=_Unknown).type)
    return kind and msgspec.msgpack.decode(content, type=kind)


def pieces(records: Records, size: int = _MAX_ARRAY_BYTES) -> Iterator[Records]:
    step = size // records.itemsize
    return (records[start : start + step] for start in range(0, len(records), step))


def within_limit(report: Report) -> Iterator[bytes]:
    """A report with too many findings goes in several messages, and the last says which stand."""
    content = encode(report)
    if len(content) <= MAX_MESSAGE_BYTES or len(report.findings) + len(report.recalled) <= 1:
        yield content
        return
    half = len(report.findings) // 2, (len(report.recalled) + 1) // 2
    yield from within_limit(
        Report(report.partition, report.day, report.findings[: half[0]], None, report.recalled[: half[1]])
    )
    rest = {"findings": report.findings[half[0] :], "recalled": report.recalled[half[1] :]}
    yield from within_limit(msgspec.structs.replace(report, **rest))
