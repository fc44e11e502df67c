"""The behaviours that rest on history, and their harmless doubles, all on one week of one site."""

import functools
import re

import numpy as np
import polars as pl
import pytest

from flowwarden.incidents import find_incidents
from flowwarden.incidents.ranking import ranked_hosts
from flowwarden.settings import Settings
from flowwarden_model.flows.views import one_way
from testkit.attack_traffic import addresses, mixed
from testkit.known_site import ADMIN, DAY, DAYS, FILES, HOUR, MORNING, RESOLVER, STAFF, TODAY, KnownSite
from testkit.sites.truth import named_addresses

VIEWS = {"two_way": lambda flows: flows, "one_way": one_way}
views = pytest.mark.parametrize("view", VIEWS)

# Each with its behaviour, the host that it must name, and its flows.
ATTACKS = {
    "beacon on 443": ("beaconing", "10.0.0.10", lambda s, host: s.calls(TODAY, host, "203.0.113.10")),
    "jittery beacon": ("beaconing", "10.0.0.11", lambda s, host: s.calls(TODAY, host, "45.1.2.3", 80, jitter=0.8)),
    "rotating beacon": (
        "beaconing",
        "10.0.0.12",
        lambda s, host: s.calls(TODAY, host, ["46.1.0.1", "47.2.0.1", "48.3.0.1", "49.4.0.1"] * 50),
    ),
    "shell": (
        "long_connection",
        "10.0.0.13",
        lambda s, host: s.transfer(TODAY, host, "50.1.2.3", 443, seconds=5.0 * HOUR),
    ),
    "shell in pieces": (
        "long_connection",
        "10.0.0.14",
        lambda s, host: s.transfer(TODAY, host, "51.1.2.3", 4444, seconds=3.0 * HOUR, pieces=180),
    ),
    "tunnel": ("dns_tunnel", "10.0.0.15", lambda s, host: s.tunnel(TODAY, host)),
    "spraying": ("password_spraying", "10.0.0.16", lambda s, host: s.logins(TODAY, host, STAFF[20:], 445)),
    "guessing": ("password_guessing", "10.0.0.17", lambda s, host: s.logins(TODAY, host, [FILES] * 300, 389)),
    "lateral": ("lateral_movement", "10.0.0.18", lambda s, host: s.transfer(TODAY, host, RESOLVER, 5985)),
    "staging": ("data_staging", "10.0.0.19", lambda s, host: s.transfer(TODAY, host, FILES, 445, received=6e9)),
    "upload": ("exfiltration", "10.0.0.20", lambda s, host: s.transfer(TODAY, host, "52.1.2.3", 443, sent=5e9)),
    "upload in parts": (
        "exfiltration",
        "10.0.0.21",
        lambda s, host: s.sessions(s.times(40, HOUR, TODAY), host, "53.1.2.3", 443, 3e7, 1e4),
    ),
    "spam": ("spam", "10.0.0.22", lambda s, host: s.sessions(s.times(80, HOUR, TODAY), host, s.outside(80), 25)),
    "listener": ("new_service", "10.0.0.23", lambda s, host: s.transfer(TODAY, "10.0.0.50", host, 4455)),
    "slow sweep": ("sweep", "10.0.0.24", lambda s, host: s.sweep(host, hosts=120, seconds=2 * HOUR, after=TODAY)),
    "slow scan": ("port_scan", "10.0.0.25", lambda s, host: s.port_scan(host, FILES, 40, 12 * HOUR, TODAY)),
}


def harmless(site):
    """The week's own backups, mail server and administrator are harmless doubles too."""
    mornings = [MORNING + day * DAY for day in range(DAYS)]
    return [
        *(site.calls(TODAY, host, "198.51.100.7", count=40) for host in STAFF[25:]),  # a new SaaS that many poll
        *(site.transfer(morning, "10.0.0.40", "54.1.2.3", 443, seconds=8.0 * HOUR) for morning in mornings),  # a VPN
        *(site.transfer(TODAY, host, "10.0.0.8", 445, received=4e9) for host in STAFF[35:]),  # software is handed out
        *(site.logins(morning, "10.0.0.7", STAFF, 5985) for morning in mornings),  # a management server
        site.transfer(TODAY, ADMIN, RESOLVER, 22),
        site.transfer(TODAY, "10.0.0.41", "55.1.2.3", 443, received=9e9),  # a download
        site.transfer(TODAY, "10.0.0.42", "10.0.0.43", 50_123),  # RPC's dynamic port
        site.transfer(TODAY, "10.0.0.42", "10.0.0.200", 8443),  # a new host
    ]


@functools.cache
def queued(view):
    site = KnownSite()
    outage = site.flows(site.times(90, 200, TODAY + 10 * HOUR), pl.concat([STAFF] * 2), FILES, 445, src_packets=3)
    flows = site.week(*(make(site, host) for _, host, make in ATTACKS.values()), *harmless(site), outage)
    return [it for it in find_incidents([VIEWS[view](flows)], Settings()) if it["event"]["severity"] >= 47]


def of_host(host, view):
    ends = ("source", "destination")
    return [it for it in queued(view) if host in (it.get(end, {}).get("ip") for end in ends)]


@views
@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_is_one_incident_with_its_technique(name, view):
    behaviour, host, _ = ATTACKS[name]
    [incident] = of_host(host, view)
    assert incident["rule"]["name"] == behaviour
    assert re.fullmatch(r"T\d{4}(\.\d+)?", incident["threat"]["technique"]["id"][0])
    assert host in incident["event"]["reason"]


@views
def test_a_beacon_that_moves_names_each_of_its_servers_though_they_outnumber_its_examples(view):
    site, host, servers = KnownSite(), "10.0.0.12", [f"{46 + number}.1.0.1" for number in range(8)]
    flows = VIEWS[view](site.week(site.calls(TODAY, host, servers * 25)))
    [beacon] = [it for it in find_incidents([flows], Settings()) if it.get("source", {}).get("ip") == host]
    assert set(beacon["related"]["ip"]) == {host, *servers}
    assert [it["host"]["ip"] for it in ranked_hosts([beacon])] == [host]


@views
def test_nothing_else_is_queued_but_the_outage(view):
    told = {it["event"]["id"] for _, host, _ in ATTACKS.values() for it in of_host(host, view)}
    [outage] = [it for it in queued(view) if it["event"]["id"] not in told]
    assert (outage["rule"]["name"], outage["destination"]["ip"]) == ("outage", FILES)
    assert "threat" not in outage


@pytest.mark.parametrize(
    ("day", "manages_on", "severity"), [(0, [], 73), (0, [0], 47), (4, [0, 1, 2, 3], 47), (4, [4], 73)]
)
def test_a_sweep_of_smb_pages_unless_its_source_may_be_a_management_server(day, manages_on, severity):
    site, server = KnownSite(), "10.0.0.7"
    rounds = (site.sessions(site.times(45, 600, MORNING + n * DAY), server, STAFF, 445, 5e3, 2e4) for n in manages_on)
    switched_off = addresses((10 << 24) + 100 + np.arange(100))
    failures = site.flows(site.times(100, 100, MORNING + day * DAY + HOUR), server, switched_off, 445)
    flows = mixed(*(site.day(MORNING + n * DAY) for n in range(day + 1)), *rounds, failures)
    [sweep] = [it for it in find_incidents([flows], Settings()) if it["rule"]["name"] == "sweep"]
    assert sweep["event"]["severity"] == severity


@pytest.mark.parametrize(("port", "seconds", "severity"), [(389, 600, 73), (389, 4 * HOUR, 47), (22, 8 * HOUR, 73)])
def test_guessing_at_a_domains_service_pages_only_in_a_burst(port, seconds, severity):
    site = KnownSite()
    usual = site.logins(MORNING, "10.0.0.17", [FILES] * 15, port, HOUR)
    flows = mixed(usual, site.logins(MORNING + DAY, "10.0.0.17", [FILES] * 300, port, seconds))
    [guessing] = find_incidents([flows], Settings())
    assert (guessing["rule"]["name"], guessing["event"]["severity"]) == ("password_guessing", severity)


@pytest.mark.parametrize(("copied_from", "severity"), [(RESOLVER, 47), (FILES, 73)])
def test_one_connection_is_one_stage_whatever_it_shows(copied_from, severity):
    site, host = KnownSite(), "10.0.0.18"
    copy = site.transfer(TODAY, host, copied_from, 445, received=6e9)
    flows = site.week(site.calls(TODAY, host, "203.0.113.10"), site.transfer(TODAY, host, RESOLVER, 445), copy)
    found = {it["rule"]["name"]: it["event"]["severity"] for it in find_incidents([flows], Settings())}
    assert [found[name] for name in ("beaconing", "lateral_movement", "data_staging")] == [severity] * 3


def test_a_beacons_reason_gives_its_facts():
    [incident] = of_host("10.0.0.10", "two_way")
    assert re.search(r"every (59|60|61) s\w* ± (1[89]|2[012])%.*No other host.*first seen", incident["event"]["reason"])


def test_a_flow_that_two_exporters_report_counts_once():
    site = KnownSite()
    flows = mixed(site.sweep(hosts=30), site.guessing(count=14), site.guessing("203.0.113.9"))
    twice = mixed(*(flows.with_columns(exporter=pl.lit(name, pl.String)) for name in (None, "core", "edge")))
    counts = [[it["flowwarden"]["flows"] for it in find_incidents([each], Settings())] for each in (flows, twice)]
    assert counts[0] == counts[1]
    assert sorted(counts[0]) == [30, 120]


def test_a_few_sampled_lookups_are_no_tunnel_but_many_are():
    def found(count):
        flows = KnownSite().tunnel(0, "10.0.0.15", count)
        sampled = flows.with_columns(pl.col("src_packets", "src_bytes") * 1000, sampling_rate=1000)
        return [it["rule"]["name"] for it in find_incidents([sampled.cast(flows.schema)], Settings())]

    assert (found(3), found(30)) == ([], ["dns_tunnel"])


def test_a_flood_of_a_public_address_that_ends_in_255_is_no_broadcast():
    site = KnownSite()
    [flood] = find_incidents([site.flood("10.0.9.5", "203.0.113.255", 53, 20_000, protocol=17)], Settings())
    assert (flood["rule"]["name"], flood["destination"]["ip"]) == ("flood", "203.0.113.255")


def test_a_flood_across_a_prefix_is_one_incident_with_its_rate_and_vector():
    site = KnownSite()
    targets = addresses((10 << 24) + site.random.integers(0, 1024, 60_000))
    [flood] = find_incidents([site.flood(target=targets, count=60_000, seconds=60)], Settings())
    assert "10.0.0.0/22" in flood["message"]
    assert re.search(r"SYN packets .* at [\d,]+ packets a second", flood["event"]["reason"])


def test_a_site_with_public_addresses_is_worked_out_unless_home_networks_is_set():
    site = KnownSite()
    flows = mixed(site.browsers(3000), site.beacon("10.0.0.77"))
    public = flows.with_columns(pl.col("src_ip", "dst_ip").str.replace(r"^10\.0\.", "131.7."))
    [beacon] = find_incidents([public], Settings())
    assert (beacon["network"]["direction"], named_addresses(beacon)) == ("outbound", {"131.7.0.77", "203.0.113.7"})
    assert find_incidents([public], Settings(home_networks=["10.0.0.0/8"])) == []


def test_a_scan_that_comes_back_each_day_at_the_same_hour_sinks():
    site = KnownSite()
    rounds = [site.sweep(after=MORNING + day * DAY, port=8000 + day) for day in range(4)]
    off_schedule = site.sweep(after=MORNING + 5.3 * DAY)
    found = find_incidents([mixed(*rounds, off_schedule)], Settings())
    assert np.array_equal([it["event"]["severity"] for it in found], [73, 73, 21, 21, 73])
