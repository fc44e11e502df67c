from ipaddress import ip_address, ip_network

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowwarden.errors import UserError
from flowwarden.networks import direction, parse_addresses, within
from flowwarden.settings import Settings, load_settings

ADDRESSES = st.ip_addresses(v=4) | st.ip_addresses(network="2001:db8::/32")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(ADDRESSES, max_size=20), st.lists(st.tuples(ADDRESSES, st.integers(0, 32)), max_size=5))
def test_membership_agrees_with_the_standard_library(addresses, prefixes):
    networks = [
        ip_network((base, length + (32 if base.version == 6 else 0)), strict=False) for base, length in prefixes
    ]
    addresses += [edge for network in networks for edge in (network[0], network[-1])]
    expected = [any(address in network for network in networks) for address in addresses]
    assert within(pl.Series(list(map(str, addresses)), dtype=pl.String), networks).to_list() == expected


def test_spellings_agree_and_other_text_is_null():
    same = parse_addresses(pl.Series(["10.0.0.1", "::ffff:10.0.0.1", "::FFFF:a00:1"]))
    assert same.to_list() == [int(ip_address("::ffff:10.0.0.1"))] * 3
    assert parse_addresses(pl.Series(["", "host", "1.2.3", "1.2.3.4.5", "256.1.1.1", "\0", None])).null_count() == 7


def test_direction():
    sources = pl.Series(["10.0.0.1", "10.0.0.1", "8.8.8.8", "8.8.8.8", "fe80::1%eth0", None])
    destinations = pl.Series(["192.168.1.1", "8.8.8.8", "fd00::1", "1.1.1.1", "ff02::fb", "10.0.0.1"])
    found = direction(sources, destinations, Settings().home_networks).to_list()
    assert found == ["internal", "outbound", "inbound", "external", "internal", "inbound"]


def test_a_bad_network_is_named():
    with pytest.raises(UserError, match=r"home_networks.*10\.0\.0/33"):
        load_settings({"home_networks": "10.0.0.0/8,10.0.0/33"})
