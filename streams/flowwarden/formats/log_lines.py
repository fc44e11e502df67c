"""Lines of logs: what syslog and CloudWatch put before a record, and records of key=value pairs."""

import re
from collections.abc import Callable

import numpy as np

from flowwarden.formats.numbers import Positions
from flowwarden.formats.packed import Packed
from flowwarden.formats.pairs import as_json

CLOUDWATCH_TIME = rb"\d{4}-\d\d-\d\dT[\d:.]++Z "
# A priority, either RFC's time, or the number that FortiGate's console gives a line.
_SYSLOG = rb"(?:(?:\d+ )?<\d{1,3}>|[A-Z][a-z]{2} +\d+ [\d: ]{8}|\d{4}-\d\d-\d\dT[\d:.]++(?:Z|[-+][\d:]++) |\d+: )"
# How JSON, FortiGate's pairs and Palo Alto's row start.
_RECORD = rb'(?<![\w/])(?=\{\s*"|(?:date|logver|devname|eventtime|logid)=|\d*,\d{4}/\d\d/\d\d )'
_prefix = re.compile(_SYSLOG + rb".{0,300}?" + _RECORD).match
_cloudwatch_prefix = re.compile(CLOUDWATCH_TIME).match
# Without two addresses, a program's line in a shared log is no flow in any format.
is_chatter = re.compile(_SYSLOG + rb"(?=.{0,100}?[\w\]]: )(?!(?:.*?(?:\d\.\d+\.\d+\.\d|::)){2})").match
_starts_with_pairs = re.compile(rb'[\w.]++=(?:"[^"]*+"|[^\s,]*+)[ ,][\w.]++=').match
_line_protocol = re.compile(rb"netflow,(\S++) (.+?)(?: (\d++))?\s*").fullmatch
_LINE_PROTOCOL = b'{"name":"netflow","tags":%b,"fields":%b,"timestamp":%b}'


class LogLineReader:
    """Gives a line without its prefix, and as JSON if it is pairs. It leaves what `is_row` as it stands."""

    def __init__(self, is_row: Callable[[bytes], object]) -> None:
        self._is_row = is_row

    def read(self, pieces: Packed) -> tuple[list[bytes], Positions]:
        lines, is_single = pieces.single_lines()
        positions = np.flatnonzero(is_single & (lines.first_bytes() != ord("{")))
        records: dict[int, bytes] = {}
        metrics: dict[int, re.Match[bytes]] = {}
        pairs, prefix_sizes = [], []
        for position, line in zip(positions.tolist(), lines.take(positions).messages(), strict=True):
            if self._is_row(line):
                continue
            prefix = _prefix(line) or (not is_chatter(line) and _cloudwatch_prefix(line))
            start = prefix.end() if prefix else 0
            if _starts_with_pairs(line, start):
                pairs.append(position)
                prefix_sizes.append(start)
            elif start:
                records[position] = line[start:]
            elif parts := _line_protocol(line):
                metrics[position] = parts
        paired = lines.take(np.array(pairs, np.int64))
        objects = as_json(paired._replace(starts=paired.starts + np.array(prefix_sizes, np.int64)))
        records |= zip(pairs, objects, strict=True)
        records |= zip(metrics, _metrics_as_json(list(metrics.values())), strict=True)
        return list(records.values()), np.array(list(records), np.int64)


def _metrics_as_json(metrics: list[re.Match[bytes]]) -> list[bytes]:
    tags, fields = (as_json(Packed.of([parts[group] for parts in metrics])) for group in (1, 2))
    times = (b'"%b"' % parts[3] if parts[3] else b"null" for parts in metrics)
    return [_LINE_PROTOCOL % it for it in zip(tags, fields, times, strict=True)]
