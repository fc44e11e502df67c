"""Flows that are written as each exporter writes them are read back as they were."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from flowwarden.flow.table import FLOW_SCHEMA
from flowwarden.formats import Decoder, flow_lines
from flowwarden.settings.formats import FormatSettings
from testkit import records
from testkit.flow_reading import read

FROM_A_PROBE = {"custom_formats": {"nprobe": {"zero_replies": "real"}}}
NOT_WRITTEN = {
    "nfdump-csv": ["start"],  # whole seconds
    "cicflowmeter": ["start", "src_bytes", "dst_bytes"],  # and payload, which a made-up flow may have too little for
    "aws-vpc": ["start", "duration", "tcp_flags"],
    "fortigate-syslog": ["tcp_flags", "icmp_type", "icmp_code"],
}


def assert_same(found, written, format):
    ignored = ["exporter", "id", "sampling_rate", *NOT_WRITTEN.get(format, [])]
    assert_frame_equal(found.select(*FLOW_SCHEMA).drop(ignored), written.drop(ignored), check_exact=True)


@pytest.fixture(scope="module")
def flows():
    two_way = records.varied_flows(600)
    return lambda format: records.one_way(two_way) if format.startswith(records.ONE_WAY) else two_way


@pytest.mark.parametrize("format", records.WRITERS)
def test_from_a_topic_in_large_and_small_batches(format, flows):
    written = flows(format)
    messages = records.messages(format, written)
    header = records.HEADERS[format] if format in records.NEED_A_HEADER else None
    decoder = Decoder(FormatSettings(header=header, **FROM_A_PROBE))
    for size in (600, 600, 600, 3):
        decoded = decoder.decode(messages[:size])
        assert_same(decoded.flows, written.head(size), format)
        assert decoded.flows["message"].to_list() == list(range(size))


@pytest.mark.parametrize("format", records.WRITERS)
def test_from_a_file(format, flows, tmp_path):
    (path := tmp_path / "flows").write_bytes(records.file_bytes(format, flows(format)))
    assert_same(read(path), flows(format), format)


def test_formats_can_be_mixed_in_any_order(flows):
    formats = [format for format in records.WRITERS if format not in records.NEED_A_HEADER]
    messages = [records.messages(format, flows(format).head(30)) for format in formats]
    decoded = Decoder(FormatSettings(**FROM_A_PROBE)).decode(
        [message for row in zip(*messages, strict=True) for message in row]
    )
    assert decoded.flows["message"].to_list() == list(range(30 * len(formats)))
    for number, format in enumerate(formats):
        assert_same(decoded.flows.gather_every(len(formats), number), flows(format).head(30), format)


def test_printed_flows_are_read_back_unchanged(flows, tmp_path):
    written = flows("flowwarden").with_columns(sampling_rate=pl.lit(100, pl.Int64), label=pl.lit('a "scan", é'))
    (path := tmp_path / "flows.jsonl").write_bytes(flow_lines(written))
    assert_frame_equal(read(path).drop("denied"), written, check_exact=True)
