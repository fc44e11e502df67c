import json
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from flowwarden.errors import UserError
from flowwarden.scoring.rows import ScoredRows
from flowwarden.scoring.serving import ServedModels
from flowwarden.scoring.verdicts import add_verdicts
from flowwarden.suppressions import suppressor as module
from flowwarden.suppressions.index import NONE, SuppressionIndex
from flowwarden.suppressions.rules import Criteria, SuppressionForm
from flowwarden.suppressions.suppressor import Suppressor, columns_of, subject_of
from testkit.alert_samples import incidents, table
from testkit.attack_traffic import Traffic
from testkit.in_memory import Agents


class Feed:
    """Stored suppressions, as a Suppressor is given them."""

    def __init__(self, *requests):
        parsed = [SuppressionForm(note="ours", **request).parse("me") for request in requests]
        self.stored = {it.match.id: json.loads(msgspec.json.encode(it)) for it in parsed}

    def __call__(self):
        return self.stored


def hidden(feed, kind):
    labels = {"suppression": next(iter(feed.stored)), "kind": kind}
    return REGISTRY.get_sample_value("flowwarden_suppressed_total", labels) or 0


def maybe(*values):
    return st.sampled_from([None, *values])


networks = maybe("0.0.0.0/0", "10.0.0.0/8", "10.0.0.4/31", "10.0.0.5/32", "fd00::/8", "ffff::/16", "fd00::1/128")
addresses = maybe("10.0.0.3", "10.0.0.4", "10.0.0.5", "10.0.0.6", "11.0.0.0", "0.0.0.0", "fd00::1", "ffff::ffff")
CLASSES = ("benign", "Scan", "dos")
rules = st.tuples(
    networks, networks, maybe((0, 0), (22, 22), (22, 80), (80, 65_535)), maybe(0, 6, 255), maybe("scan", "x")
)
rows = st.tuples(addresses, addresses, maybe(0, 22, 23, 80, 65_535), maybe(0, 6, 17, 255), st.integers(0, 2))


def covers(match, source, destination, port, protocol, class_index):
    ends = ((match.source, source), (match.destination, destination))
    return (
        all(not network or (end and ip_address(end) in ip_network(network)) for network, end in ends)
        and (not match.ports or (port is not None and match.ports[0] <= port <= match.ports[1]))
        and match.protocol in (None, protocol)
        and match.class_ in (None, CLASSES[class_index].lower())
    )


@settings(max_examples=150)
@given(st.sampled_from([0, 60, 130]), st.lists(rules, max_size=12), st.lists(rows, min_size=1, max_size=30))
def test_the_index_finds_what_trying_each_suppression_finds(unmatched, rules, rows):
    matches = [Criteria(source=f"192.0.2.{n}/32") for n in range(unmatched)] + [Criteria(ports=(7, 7))]
    matches += [Criteria(*rule) for rule in rules if any(value is not None for value in rule)]
    subjects = [(*row[:-1], CLASSES[row[-1]]) for row in rows]
    found = SuppressionIndex(dict(enumerate(matches))).first(columns_of(subjects))
    assert found.tolist() == [next((n for n, it in enumerate(matches) if covers(it, *row)), NONE) for row in rows]


def test_a_suppression_covers_the_reply_too_and_counts_what_it_hides(wary):
    feed = Feed({"source": "10.0.0.0/24", "port": "22", "protocol": "TCP"})
    reply = {"src_ip": "203.0.113.9", "src_port": 22, "dst_ip": "10.0.0.5", "dst_port": 40_000, "tcp_flags": 20}
    flows = table({"dst_port": 22}, reply | {"dst_packets": None, "dst_bytes": None}, {"dst_port": 23}, reply)
    held = Suppressor(feed).hold(ScoredRows.of(add_verdicts(flows, wary)), ServedModels(wary, True))
    assert held.tolist() == [True, True, False, False]
    assert hidden(feed, "alert") == 2


def test_a_suppression_ends_by_itself(wary, monkeypatch):
    suppressor = Suppressor(Feed({"source": "10.0.0.5", "expires": "1h"}))
    verdicts, serving = add_verdicts(table({}), wary), ServedModels(wary, True)
    assert suppressor.hold(ScoredRows.of(verdicts), serving).all()

    class Later(datetime):
        @staticmethod
        def now(zone):
            return datetime.now(zone) + timedelta(minutes=61)

    monkeypatch.setattr(module, "datetime", Later)
    assert not suppressor.hold(ScoredRows.of(verdicts), serving).any()


def test_a_damaged_suppression_hides_nothing_and_spoils_no_other(wary):
    feed = Feed({"port": "22"})
    good = next(iter(feed.stored.values()))
    feed.stored |= {"a": 7, "b": good | {"match": {}}, "c": good | {"match": {"source": "10.0.0.5/32", "vlan": 3}}}
    held = Suppressor(feed).hold(
        ScoredRows.of(add_verdicts(table({"dst_port": 22}, {}), wary)), ServedModels(wary, True)
    )
    assert held.tolist() == [True, False]


@pytest.mark.parametrize(
    ("typed", "left"),
    [
        ({"source": "10.0.0.5"}, {"sweep"}),
        ({"class_": "Sweep"}, {"port_scan"}),
        ({"source": "10.0.0.0/8", "port": "23"}, {"port_scan"}),  # one port of a scan does not hide the scan
        ({"destination": "198.51.100.7"}, {"port_scan", "sweep"}),
    ],
)
def test_an_incident_is_hidden_only_if_all_of_it_is_covered(shipped, typed, left):
    covering = Suppressor(Feed(typed)).covering
    assert {name for name, incident in incidents(shipped).items() if covering([subject_of(incident)]) == [None]} == left


def test_an_open_incident_that_is_suppressed_still_closes_and_catches_up_when_that_ends():
    feed, scan = Feed(), Traffic().port_scan()
    agents, suppressed = Agents(suppressor=Suppressor(feed)), Feed({"source": "10.0.9.1"}).stored
    assert agents.feed(scan[:100]) == [("port_scan", "open")]
    feed.stored = suppressed
    assert agents.feed(scan[100:200], 100) == []
    agents.restart()
    feed.stored = {}
    assert agents.wait(1) == [("port_scan", "update")] and agents.written[-1]["flowwarden"]["flows"] == 200
    feed.stored = suppressed
    assert agents.feed(scan[200:300], 100) == []
    assert agents.wait(1000) == [("port_scan", "close")]
    assert agents.feed(scan[300:], 100) == agents.wait(1000) == []
    feed.stored = {}
    assert agents.wait(1) == [("port_scan", "close")] and agents.written[-1]["flowwarden"]["flows"] == scan.height
    assert agents.wait(1000) == []


@pytest.mark.parametrize(("waits", "written"), [([], ["open"]), ([1000], ["close"]), ([1000, 90_000], [])])
def test_an_incident_that_was_never_written_is_when_its_suppression_ends_unless_it_is_old(waits, written):
    feed = Feed({"source": "10.0.9.1"})
    agents = Agents(suppressor=Suppressor(feed))
    assert not agents.feed(Traffic().port_scan()) and not any(agents.wait(seconds) for seconds in waits)
    feed.stored = {}
    assert [state for _, state in agents.wait(1)] == written


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({}, "would hide everything"),
        ({"source": "10.1.2.3/8"}, "has host bits set"),
        ({"destination": "scanner"}, "'scanner' does not appear to be"),
        ({"port": "70000"}, "not a port"),
        ({"port": "90-80"}, "from the lower to the higher"),
        ({"protocol": "http"}, "not a protocol"),
        ({"port": "1", "expires": "soon"}, "not an expiry"),
        ({"port": "1", "expires": "9" * 30 + "d"}, "not an expiry"),
        ({"port": "1", "expires": "2001-01-01"}, "has passed"),
        ({"port": "1", "note": " "}, "needs a note"),
        ({"port": "1", "note": "x" * 1001}, "longer than 1,000"),
    ],
)
def test_a_bad_suppression_is_refused_with_its_cause(typed, message):
    with pytest.raises(UserError, match=message):
        SuppressionForm(**{"note": "ours"} | typed).parse("me")


def test_a_suppression_lasts_thirty_days_unless_told_otherwise():
    left = SuppressionForm(note="ours", port="22").parse("me").expires - datetime.now(UTC)
    assert timedelta(days=29, hours=23) < left <= timedelta(days=30)
    assert SuppressionForm(note="ours", port="22", expires="never").parse("me").expires is None
