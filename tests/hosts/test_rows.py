from ipaddress import IPv6Address

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from flowwarden.flow.addresses import address_numbers, address_of
from flowwarden.hosts import keys
from flowwarden.hosts.channels import summarise
from flowwarden.hosts.compaction import compacted, owner_keys
from flowwarden.hosts.extraction import RowExtractor
from flowwarden.hosts.history import HABIT
from flowwarden.hosts.rows import HOUR, ROW, SERVER_SIDE
from flowwarden.hosts.storage import joined, pack, unpack
from flowwarden.incidents import messages
from flowwarden.incidents.row_batches import RowBatcher
from flowwarden.settings import Settings
from flowwarden_model.flows.views import one_way
from testkit.attack_traffic import mixed
from testkit.known_site import KnownSite
from testkit.records import varied_flows

# Zeros are what the spelling of IPv6 turns on.
SPARSE = st.lists(st.sampled_from([0, 0, 1, 0xABCD]), min_size=8, max_size=8).map(
    lambda groups: IPv6Address(":".join(f"{it:x}" for it in groups))
)


def rows_of(flows):
    return RowExtractor(Settings()).extract(flows).rows


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.ip_addresses(v=4) | st.ip_addresses(network="2000::/3") | SPARSE | st.none(), max_size=12))
def test_addresses_become_the_numbers_that_the_standard_library_gives(addresses):
    halves = address_numbers(pl.Series([it and str(it) for it in addresses], dtype=pl.String))
    assert list(map(address_of, *halves)) == [it or IPv6Address(0) for it in addresses]


def test_stored_keys_never_change():
    host = keys.host_key(np.uint32(7), np.zeros(1, np.uint64), np.array([0xFFFF_0A00_0001], np.uint64))
    assert (int(host[0]), int(keys.partition_of(host, 12)[0]), keys.name_key("edge")) == (
        2414791975474736704,
        1,
        2727070141,
    )


@pytest.mark.parametrize("seed", range(4))
def test_compaction_depends_only_on_which_rows_went_in_and_loses_no_count(seed):
    site = KnownSite(seed)
    flows = mixed(site.browsers(500), site.attacks(), site.calls(0, "10.0.0.9", "45.1.1.1", count=3000, period=2))
    rows = rows_of(one_way(flows) if seed % 2 else flows)
    stepwise = np.empty(0, ROW)
    for part in np.array_split(site.random.permutation(len(rows)), 7):
        stepwise = compacted(joined([stepwise, rows.take(part)]))
    at_once = compacted(rows)
    assert len(at_once) < 0.8 * len(rows)
    assert sorted(stepwise.tolist()) == sorted(at_once.tolist())
    for count in ("records", "sent_bytes", "received_bytes", "sent_packets", "received_packets"):
        assert at_once[count].sum() == rows[count].sum()


def test_a_connection_in_pieces_or_from_two_exporters_is_one_call():
    site = KnownSite()
    flows = mixed(
        *(
            site.transfer(0, "10.0.0.9", "45.1.1.1", 443, 36e6, 72e5, 7200.0, pieces).with_columns(
                exporter=pl.lit(f"cuts-in-{pieces}"), src_port=pl.lit(40_000, pl.UInt16)
            )
            for pieces in (120, 24)
        ),
    )
    rows = rows_of(flows)
    [channel] = summarise(compacted(rows.compress(rows["marks"] & SERVER_SIDE == 0)))[0]
    assert (channel["calls"], channel["longest"]) == (1, 2 * HOUR)
    assert channel["sent_bytes"] == pytest.approx(36e6, rel=0.05)


def test_records_of_another_release_open_with_the_fields_that_both_know():
    theirs = np.array([(5, 6)], [("port", "<u2"), ("invented_later", "<u8")])
    [row] = unpack(pack(theirs), ROW)
    assert (row["port"], row["records"]) == (5, 0)


@pytest.mark.parametrize("dtype", [ROW, HABIT], ids=["differences", "lz4"])
@pytest.mark.parametrize(
    "change", [{"count": 10**12}, {"count": 3}, {"count": 1}, {"content": b"\xff"}, {"fields": (("a", "O"),)}]
)
def test_damaged_records_are_refused(change, dtype):
    with pytest.raises(ValueError):
        unpack(replace(pack(np.zeros(2, dtype)), **change), dtype)


@pytest.mark.parametrize(("partitions", "exporters"), [(1, 1), (12, 40), (1500, 3), (2, 3000)])
def test_each_row_reaches_its_partition_with_its_names_in_a_message_that_fits(partitions, exporters):
    names = pl.int_range(pl.len()).mod(exporters).cast(pl.String).str.pad_start(128, "\N{FOX FACE}")
    flows, batcher = varied_flows(40_000).with_columns(exporter=names), RowBatcher(partitions)
    parts = [RowExtractor(Settings()).extract(part) for part in flows.iter_slices(15_000)]
    for part in parts:
        batcher.add(part)
    found = []
    for partition, batch in batcher.take():
        content = messages.encode(batch)
        assert len(content) < 1_000_000
        found.append(rows := unpack(messages.decode(content).rows, ROW))
        assert set(keys.partition_of(owner_keys(rows), partitions).tolist()) == {partition}
        assert set(rows["exporter"].tolist()) <= batch.names.keys()
    assert len(found) > 1 and not batcher.take()
    sent, expected = compacted(joined(found)), compacted(joined([part.rows for part in parts]))
    assert sorted(sent.tolist()) == sorted(expected.tolist())
