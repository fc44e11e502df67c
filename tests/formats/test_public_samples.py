"""Real exporters' output for one capture, and the public data sets."""

import numpy as np
import polars as pl
import pytest

import flowwarden_model
from flowwarden.files import FlowFiles, holds_flows
from flowwarden.flow.addresses import HALF_COLUMNS, address_numbers, halves_of
from flowwarden.formats import Decoder
from flowwarden.settings.formats import FormatSettings
from testkit.flow_reading import read, totals

TWO_WAY, ONE_WAY = (34, 126, 22_896), (57, 126, 22_896)
SAMPLES = {
    "argus/wikipedia.*": TWO_WAY,
    "nfdump/wikipedia.biflow.*": TWO_WAY,
    "nfstream/wikipedia.csv": TWO_WAY,
    "nprobe/constructed.*": TWO_WAY,
    "suricata/wikipedia.eve.jsonl": TWO_WAY,
    "zeek/constructed.*": TWO_WAY,
    "zeek/wikipedia.*": TWO_WAY,
    "aws-vpc/constructed.*": ONE_WAY,
    "goflow2/constructed.*": ONE_WAY,
    "nfdump/wikipedia.[cj]*": ONE_WAY,
    "pmacct/wikipedia.*": ONE_WAY,
    "nfdump/wikipedia.sampled.*": (13, 14, 2844),
    "cicflowmeter/wikipedia.*": (31, 121, 24_067 - 121 * 14),
}


@pytest.fixture
def samples(data):
    return data / "exporters/samples"


@pytest.mark.parametrize("pattern", SAMPLES)
def test_the_totals_of_the_reference_capture(pattern, samples):
    assert {totals(read(path)) for path in samples.glob(pattern)} == {SAMPLES[pattern]}


def test_the_same_totals_from_a_topic_a_few_messages_at_a_time(samples):
    for pattern in SAMPLES:
        for path in (path for path in samples.glob(pattern) if path.suffix in (".jsonl", ".hex")):
            decoder, lines = Decoder(FormatSettings(suricata_events="flow")), path.read_bytes().splitlines()
            batches = [decoder.decode(lines[at : at + 20]) for at in range(0, len(lines), 20)]
            assert totals(pl.concat(batch.flows for batch in batches)) == SAMPLES[pattern], path
            assert not any(batch.rejected for batch in batches)


def test_suricatas_netflow_events_alone(samples):
    assert totals(read(samples / "suricata/wikipedia.eve.jsonl", suricata_events="netflow")) == ONE_WAY


def test_five_pings(samples):
    for path in (path for path in samples.glob("*/5-pings.*") if path.suffix != ".pcap"):
        flows = read(path)
        assert totals(flows)[1:] == (10, 840) and set(flows["protocol"]) == {1}, path
        assert flows["icmp_type"].max() == (None if path.parent.name in ("pmacct", "nfstream") else 8), path


def test_other_samples_are_read_in_full(samples):
    paths = [*samples.glob("*/other.*"), *samples.glob("cicflowmeter/constructed.*")]
    assert sum(read(path).height for path in paths) == 139


def test_a_connection_gets_the_same_score_from_each_exporter(samples):
    """These three time a connection to the microsecond, and record its flags."""
    model, scores = flowwarden_model.load(device="cpu"), []
    for name in ("zeek/wikipedia.conn.log", "suricata/wikipedia.eve.jsonl", "argus/wikipedia.binetflow"):
        # Suricata records no flags for the two connections that began before the capture.
        flows = read(samples / name).filter(~pl.col("src_port").is_in([80, 35634])).sort("src_ip", "src_port")
        scores.append(model.score(flows).score.tolist())
    assert len(scores[0]) == 32
    assert scores[0] == scores[1] == scores[2]


@pytest.mark.parametrize(
    ("name", "rows", "benign"),
    [
        ("iot-23/34-1.conn.log.labeled.gz", 23_145, 1923),
        ("iot-23/dataset_test.csv.gz", 16_898, 8646),
        ("ctu-zeek/008.conn.log.labeled.gz", 5663, 1402),
        ("cic-ddos2019/combined_data.csv.gz", 8000, 500),
        ("cic-ids2017/cic_ids2017_multiclass.csv.gz", 9971, 4000),
        ("luflow/2020.09.09.csv.gz", 12_993, 976),
        ("nf-v2/NF-TON-IOT-V2_test.parquet", 50_822, 18_299),
        ("ton-iot/train_test_network.parquet", 211_043, 50_000),
        ("westermo/output_right.csv.gz", 1296, 647),  # of 4,720 rows; the others are not IP
        ("unsw-nb15-raw/1_0-1_mix_time.csv.gz", 9938, 9265),  # of 10,000, likewise
    ],
)
def test_labelled_data_sets(name, rows, benign, data):
    flows = read(data / "data" / name)
    assert (flows.height, (flows["label"] == "benign").sum()) == (rows, benign)


def test_addresses_as_numbers_are_those_of_the_text(samples, data):
    """Among them are a key for each address family, and ends that are exchanged."""
    for path in [data / "data/westermo/output_right.csv.gz", *(it for name in SAMPLES for it in samples.glob(name))]:
        flows = FlowFiles([path], FormatSettings(), with_halves=True).table()
        for field, names in HALF_COLUMNS.items():
            assert set(names) <= set(flows.columns)
            assert np.array_equal(halves_of(flows, field), address_numbers(flows[field])), path


def test_nsl_kdd_is_a_table_and_not_flows(data):
    assert not holds_flows(sorted(data.glob("data/nsl-kdd/KDDTest*")), FormatSettings())
