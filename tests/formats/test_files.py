"""Files as people have them."""

import csv
import gzip
import io
import json
import subprocess
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from flowwarden.errors import UserError
from flowwarden.files import FlowFiles, ReadingReport, holds_flows, messages, read_table, sources
from flowwarden.formats import Decoder, flow_lines
from flowwarden.settings.formats import FormatSettings
from testkit import records
from testkit.flow_reading import GOFLOW2, goflow2, read
from testkit.harness import FLOWWARDEN

HEADER = "start,duration,src_ip,src_port,dst_ip,dst_port,protocol,src_packets,src_bytes,id"
ROWS = [
    "2024-07-13 12:00:00,0.5,10.0.0.1,40000,192.0.2.7,443,tcp,4,1234,7",
    "2024-07-13 12:00:01,1.25,10.0.0.2,40001,192.0.2.7,53,udp,1,60,8",
]
CSV = "\n".join([HEADER, *ROWS, ""])
EUROPEAN = CSV.replace(",", ";").replace("0.5", "0,5").replace("1.25", "1,25").replace("1234", "1.234")
SAVED_AS = {
    "tabs": CSV.replace(",", "\t"),
    "european": EUROPEAN.replace("2024-07-13", "13.07.2024"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "capitals": CSV.replace(HEADER, HEADER.replace("_", " ").title()).replace("tcp", "TCP"),
    "padded": CSV.replace(",", ", "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()).replace("1234", "1,234"),
    "title and gaps": "Flows, July\n\n" + CSV.replace("\n", "\n,,,,,,,,,\n\n"),
    "totals": CSV + "Total,,,,,,,5,1294,\n",
    "from a data frame": CSV.replace(",443,", ",443.0,").replace(",7\n", ",7.0\n"),
    "joined": f"{HEADER}\n{ROWS[0]}\n" + "\n".join(",".join(line.split(",")[::-1]) for line in (HEADER, ROWS[1])),
    "a note on two lines": f'{HEADER},note\n{ROWS[0]},"one\ntwo"\n{ROWS[1]},\n',
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="flows"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def parquet(table):
    table.write_parquet(content := io.BytesIO())
    return content.getvalue()


def test_a_clean_table(save):
    flows = read(save(CSV))
    assert flows.select("duration", "dst_port", "protocol", "src_bytes", "id").rows() == [
        (0.5, 443, 6, 1234, "7"),
        (1.25, 53, 17, 60, "8"),
    ]


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_saved_another_way_is_the_same(way, save):
    assert_frame_equal(read(save(SAVED_AS[way], "other")), read(save(CSV)))


@pytest.mark.parametrize("width", [0, 9], ids=["as printed", "padded"])
@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";"}, {"quoting": csv.QUOTE_ALL}], ids=str)
@pytest.mark.parametrize("block", [64, 1 << 20])
def test_nfdumps_summary_is_no_flow_however_it_is_saved(width, dialect, block, save, monkeypatch):
    printed = [
        "ts,sa,da,sp,dp,pr,ipkt,ibyt,ra",
        "2024-07-13 12:00:00,10.0.0.1,192.0.2.7,40000,443,TCP,4,1234,",
        "Summary",
        "flows,bytes,packets,avg_bps,avg_pps,avg_bpp",
        "1,1234,4,0,0,308",
        "",
    ]
    rows = [line.split(",") for line in printed * 2]
    csv.writer(text := io.StringIO(), **dialect).writerows(row + [""] * (width - len(row)) for row in rows)
    monkeypatch.setattr(sources, "BLOCK", block)
    files = FlowFiles([save(text.getvalue())], FormatSettings())
    assert files.table().select("src_bytes", "line").rows() == [(1234, 2), (1234, 8)]
    assert files.exit_status == 0


def test_a_last_row_of_six_numbers_and_addresses_is_no_summary(save):
    flows = read(save("ts,sa,da,sp,dp,ibyt,ra\n1720872000.5,10.0.0.1,192.0.2.7,40000,443,1234,\n"))
    assert flows["src_bytes"].to_list() == [1234]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_containers(compress, save):
    flows = read(save(CSV))
    objects = list(map(json.loads, flow_lines(flows).splitlines()))
    documents = [json.dumps(objects), json.dumps(objects, indent=2), json.dumps({"flows": objects}, indent=1)]
    documents += ["\n\n".join(json.dumps(value, indent=indent) for value in objects) for indent in (None, 2)]
    for content in (CSV.encode(), parquet(flows), *map(str.encode, documents)):
        assert_frame_equal(read(save(compress(content))), flows)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_wrapped_array_may_be_longer_than_a_record(indent, save):
    content = json.dumps({"site": "a", "flows": [GOFLOW2] * 400, "count": 400}, indent=indent)
    assert read(save(content), max_message_bytes=2048).height == 400


@pytest.mark.parametrize("format", ["goflow2", "zeek-tsv", "goflow2-protobuf", "array"])
def test_records_that_straddle_blocks(format, save, monkeypatch):
    flows = records.varied_flows(60)
    if format == "array":
        content = json.dumps(list(map(json.loads, flow_lines(flows).splitlines())), indent=1)
    else:
        content = records.file_bytes(format, flows)
    path = save(content if format != "zeek-tsv" else content.replace(b"\n", b"\r\n"))
    whole = FlowFiles([path], FormatSettings()).table()
    monkeypatch.setattr(sources, "BLOCK", 2111)
    assert whole.height == 60
    assert_frame_equal(FlowFiles([path], FormatSettings()).table(), whole)


def test_a_folder_is_read_in_order_and_a_stray_file_is_reported(save, tmp_path, capsys):
    save(goflow2(), "b/flows.json"), save(CSV, "a.csv"), save("junk", ".hidden"), save("Read me\n", "notes.txt")
    files = FlowFiles([tmp_path], FormatSettings())
    assert files.table().select("src_bytes", "line").rows() == [(1234, 2), (60, 3), (400, 1)]
    assert files.exit_status == 1 and "notes.txt: unknown format" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{HEADER}\n{ROWS[0]}\n{ROWS[0].replace('443', 'https')}\n{ROWS[1]}", ":3: dst_port is 'https'"),
        (f"{HEADER}\n{ROWS[0]}\n{ROWS[0][:30]}\n{ROWS[1]}", ":3: the row has 3 cells where the header has 10"),
        (f'{HEADER}\n{ROWS[0]}\n"{ROWS[0]}\n{ROWS[1]}', ":3: start is '\"2024"),
        (f"{HEADER}\n{ROWS[0]}\n#DIV/0!{ROWS[0][19:]}\n{ROWS[1]}", ":3: start is '#DIV/0!'"),
        (f"{HEADER}\n{ROWS[0]}\n{'x' * 3000}\n{ROWS[1]}", ":3: it is longer than max_message_bytes"),
        (b"\n".join([goflow2(), b"", goflow2()[:50], goflow2()]), ":3: "),
        (b"\n".join([goflow2(), goflow2(note="x" * 3000), goflow2()]), ":2: it is longer than max_message_bytes"),
        (json.dumps([GOFLOW2, GOFLOW2 | {"bytes": -1}, GOFLOW2], indent=1), ":16: bytes is '-1'"),
    ],
    ids=range(8),
)
def test_a_bad_row_is_reported_and_the_rest_is_read(content, cause, save, capsys):
    files = FlowFiles([path := save(content)], FormatSettings(max_message_bytes=2048))
    assert (files.table().height, files.exit_status) == (2, 1)
    assert f"{path}{cause}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("SrcAddr,DstAddr,Sport,Dport,Dur,Proto\n", "saw 'SrcAddr'.*nearest format is argus, which also needs"),
        (CSV.encode("utf-16"), "save it as UTF-8"),
        (b"[" * 5000, "nested 1,000 levels"),
        (b"PAR1 and no more", "unreadable Parquet"),
        (gzip.compress(b"\n" * 2**25, 9), "max_gzip_ratio"),
        ("1,2,4,7,8,11,12\n0,1,6,0,0,1,1\n", "unknown format"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_names_the_cause(content, cause, save):
    with pytest.raises(UserError, match=cause):
        read(save(content))


def test_what_stands_before_the_break_in_a_gzip_file_is_read(save, capsys):
    content = gzip.compress(records.file_bytes("zeek", records.varied_flows(300)))
    files = FlowFiles([save(content[: len(content) // 2])], FormatSettings())
    assert 100 < files.table().height < 200
    assert files.exit_status == 1 and "broken gzip" in capsys.readouterr().err


def test_the_command_reads_standard_input_and_says_how_it_went():
    done = subprocess.run(
        [*FLOWWARDEN, "flows", "-"], input=gzip.compress(f"{CSV}oops\n".encode()), capture_output=True
    )
    assert [json.loads(line)["src_bytes"] for line in done.stdout.splitlines()] == [1234, 60]
    assert done.returncode == 1 and done.stderr.startswith(b"-:4: ")


def test_a_pipe_that_stays_open_is_read_as_it_comes():
    with subprocess.Popen([*FLOWWARDEN, "flows", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for size in (400, 500):
            process.stdin.write(goflow2(bytes=size) + b"\n")
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["src_bytes"] == size


@pytest.mark.parametrize("content", [CSV, goflow2() + b"\n" + goflow2(sampling_rate=10)])
def test_replayed_messages_decode_to_the_flows_of_the_file(content, save):
    path = save(content)
    batch = [message for part in messages([path], FormatSettings()) for message in part]
    assert_frame_equal(Decoder(FormatSettings()).decode(batch).flows.drop("message", "index"), read(path))


def test_memory_does_not_grow_with_the_file(save, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 2**18)
    content = records.file_bytes("zeek", records.varied_flows(3000))
    peaks = []
    for copies in (1, 10):
        files = FlowFiles([save(content * copies)], FormatSettings())
        tracemalloc.start()
        assert sum(flows.height for flows in files) == 3000 * copies
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_any_table_can_be_read_whole(save):
    path = save("Title\n size ;kind;label\n1;a;x\n2.5;b;y\nNA;c;x\n")
    assert read_table([path]).to_dict(as_series=False) == {
        "size": [1, 2.5, None],
        "kind": ["a", "b", "c"],
        "label": ["x", "y", "x"],
    }
    assert not holds_flows([path], FormatSettings()) and holds_flows([save(CSV)], FormatSettings())
    headerless = read_table([save("0,tcp,12,normal\n3,udp,40,attack\n")])
    assert headerless.columns == ["column_1", "column_2", "column_3", "column_4"]
    assert headerless.rows() == [(0, "tcp", 12, "normal"), (3, "udp", 40, "attack")]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("size,service,label\n7,http,x\n9,ftp,y\n", ["service", "size"]),
        ('{"size": 7, "service": "http"}\n{"size": 9, "service": "ftp"}\n', ["service", "size"]),
        ("7;0,5;http;x\n9;1,5;ftp;y\n", ["column_3", "column_1"]),
        (f"7,tcp,http,SF,{'0,' * 37}normal,20\n9,tcp,ftp,S0,{'0.5,' * 37}neptune,21\n", ["service", "duration"]),
    ],
    ids=["header", "JSON", "no header", "NSL-KDD"],
)
def test_the_columns_of_a_table_model_are_passed_on(content, columns, save):
    rows = [("http", "7"), ("ftp", "9")]
    assert FlowFiles([save(content)], FormatSettings(), columns).table().select(columns).rows() == rows
    assert Decoder(FormatSettings(), columns).decode([content.encode()]).flows.select(columns).rows() == rows


def test_a_header_is_not_taken_for_a_row_by_a_model_that_had_none(save):
    with pytest.raises(UserError, match="also needs 'column_2'"):
        FlowFiles([save("size,service\n7,http\n")], FormatSettings(), ["column_2"]).table()


def test_standard_input_can_be_read_after_a_look_at_it(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert holds_flows(["-"], FormatSettings()) and read("-").height == 2


SCRAPS = st.sampled_from(
    [b"", b"\n", b"\r", b'"', b",", b";", b"#", b"{", b"}", b"[", b"]", b"\0", b"\xff", b" ", b"-"]
)


@settings(max_examples=80)
@given(
    st.sampled_from([CSV.encode(), SAVED_AS["quoted"].encode(), json.dumps([GOFLOW2] * 2, indent=1).encode(), b""]),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 9), SCRAPS), min_size=1, max_size=4),
)
def test_no_damage_crashes_the_reading(tmp_path_factory, content, edits):
    for start, length, scrap in edits:
        content = content[:start] + scrap + content[start + length :]
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(content)
    try:
        assert FlowFiles([path], FormatSettings(), report=ReadingReport(silent=True)).table().height <= 2
    except UserError as error:
        assert str(path) in str(error)
