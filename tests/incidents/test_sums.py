import numpy as np
import polars as pl
import pytest

from flowwarden.behaviours.groups import Groups
from flowwarden.behaviours.sums import Over, in_or_beside
from flowwarden.hosts.history import USED_IPV4, DaySummary
from flowwarden.hosts.keys import grouped, is_among, keys_of

sizes = pytest.mark.parametrize("size", [0, 1, 7, 2000])


def made(size):
    random = np.random.default_rng(size)
    return {name: random.integers(0, most, size) for name, most in (("host", 30), ("port", 4), ("amount", 50))}


@sizes
def test_sums_over_groups_agree_with_polars(size):
    rows, amount = made(size), pl.col("amount")
    over = Over(rows["host"], rows["port"])
    for ours, theirs in (
        (over.len(), pl.len()),
        (over.sum(rows["amount"]), amount.sum()),
        (over.max(rows["amount"]), amount.max()),
        (over.distinct(rows["amount"], rows["amount"] > 20), amount.filter(amount > 20).n_unique()),
        (over.is_first, pl.int_range(pl.len()) == 0),
    ):
        assert ours.tolist() == pl.DataFrame(rows).with_columns(it=theirs.over("host", "port"))["it"].to_list()


@sizes
def test_each_group_has_its_own_quantiles_distinct_values_and_lowest(size):
    rows = made(size)
    groups = Groups(rows, *grouped(keys_of(rows["host"], rows["port"])))
    amounts = pl.DataFrame(rows).group_by("host", "port", maintain_order=True).agg("amount")["amount"].to_list()
    quantiles = groups.quantiles(groups["amount"], [0.1, 0.5]).T.ravel()
    assert quantiles == pytest.approx([np.quantile(it, share) for it in amounts for share in (0.1, 0.5)])
    places, ranges = groups.distinct("amount", least=5)
    assert [rows["amount"][places[slice(*it)]].tolist() for it in ranges] == [
        sorted(set(it) - set(range(5))) for it in amounts
    ]
    lowest = groups["amount"][groups.lowest(groups["amount"].astype(np.uint64), 3)]
    assert lowest.tolist() == [amount for it in amounts for amount in sorted(it)[:3]]


@sizes
def test_keys_are_found_in_any_order(size):
    rows = made(size)
    keys = keys_of(rows["host"], rows["amount"])
    used = np.zeros(size // 2, USED_IPV4)
    used["key"] = np.sort(keys[: size // 2])
    for asked in (keys, np.sort(keys)):
        expected = np.isin(asked, used["key"]).tolist()
        assert DaySummary(used).has_used(asked).tolist() == is_among(asked, used["key"]).tolist() == expected


def test_a_burst_across_the_edge_of_a_window_is_proved_with_the_rows_beside_it():
    hosts, times = np.array([1, 1, 1, 1, 1, 1, 2]), np.array([40, 98, 99, 101, 240, 320, 100])
    found = in_or_beside(hosts, times, 100, lambda window: window.len() >= 3)
    assert found.tolist() == [True, True, True, True, True, False, False]
