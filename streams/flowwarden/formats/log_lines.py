"""Lines of logs: what syslog and CloudWatch put before a record, and records of key=value pairs."""

import re
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from flowwarden.formats.numbers import Mask, Positions
from flowwarden.formats.packed import Packed
from flowwarden.formats.pairs import as_json

CLOUDWATCH_TIME = rb"\d{4}-\d\d-\d\dT[\d:.]++Z "
# A priority, either RFC's time, or the number that FortiGate's console gives a line.
_SYSLOG = rb"(?:(?:\d+ )?<\d{1,3}>|[A-Z][a-z]{2} +\d+ [\d: ]{8}|\d{4}-\d\d-\d\dT[\d:.]++(?:Z|[-+][\d:]++) |\d+: )"
# How JSON, FortiGate's pairs and Palo Alto's row start.
_RECORD = rb'(?<![\w/])(?=\{\s*"|(?:date|logver|devname|eventtime|logid)=|\d*,\d{4}/\d\d/\d\d )'
# Without two addresses, a program's line in a shared log is no flow in any format.
_CHATTER = _SYSLOG + rb"(?=.{0,100}?[\w\]]: )(?!(?:.*?(?:\d\.\d+\.\d+\.\d|::)){2})"
_PREFIX = rb"%b.{0,300}?%b|(?!%b)%b" % (_SYSLOG, _RECORD, _CHATTER, CLOUDWATCH_TIME)
_PAIRS = rb'[\w.]++=(?:"[^"]*+"|[^\s,]*+)[ ,][\w.]++='
is_chatter = re.compile(_CHATTER).match
# It matches any line, up to the start of its record. Its group is set if the record is pairs.
_record_start = re.compile(rb"(?:%b)?(?=(%b)?)" % (_PREFIX, _PAIRS)).match
_line_protocol = re.compile(rb"netflow,(\S++) (.+?)(?: (\d++))?\s*").fullmatch
_LINE_PROTOCOL = b'{"name":"netflow","tags":%b,"fields":%b,"timestamp":%b}'


class LogLineReader:
    """Gives a line without its prefix, and as JSON if it is pairs. It leaves those that `are_rows` as they stand."""

    def __init__(self, are_rows: Callable[[Packed], Mask]) -> None:
        self._are_rows = are_rows

    def read(self, pieces: Packed) -> tuple[Packed, Positions]:
        lines, is_single = pieces.single_lines()
        positions = np.flatnonzero(is_single & (lines.first_bytes() != ord("{")))
        lines = lines.take(positions := positions[~self._are_rows(lines.take(positions))])

        found = list(lines.matches(_record_start))
        records = lines._replace(starts=np.fromiter(map(re.Match.end, found), np.int64, lines.size))
        is_pairs, has_prefix = np.fromiter(map(attrgetter("lastindex"), found), np.bool_), records.starts > lines.starts
        pairs, others = np.flatnonzero(is_pairs), np.flatnonzero(has_prefix & ~is_pairs)
        metrics, are_metrics = _metrics_as_json(lines.take(bare := np.flatnonzero(~has_prefix & ~is_pairs)))

        texts = Packed.joined([as_json(records.take(pairs)), records.take(others), metrics])
        return texts, positions[np.concatenate([pairs, others, bare[are_metrics]])]


def _metrics_as_json(lines: Packed) -> tuple[Packed, Positions]:
    """Those of the lines that are in InfluxDB's line protocol, and their positions."""
    metrics = {position: parts for position, parts in enumerate(lines.matches(_line_protocol)) if parts}
    tags, fields = (as_json(Packed.of([parts[group] for parts in metrics.values()])).messages() for group in (1, 2))
    times = (b'"%b"' % parts[3] if parts[3] else b"null" for parts in metrics.values())
    objects = [_LINE_PROTOCOL % it for it in zip(tags, fields, times, strict=True)]
    return Packed.of(objects), np.array(list(metrics), np.int64)
