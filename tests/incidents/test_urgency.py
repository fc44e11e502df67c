import numpy as np

from flowwarden.hosts.compaction import owner_keys
from flowwarden.hosts.rows import ANSWERED, FAILED, LARGE, OPENED, REQUESTED, ROW, SERVER_SIDE, SMALL
from flowwarden.incidents import urgency
from flowwarden.incidents.urgency import Urgency, rows_of


def rows(host, count, outcome=FAILED, **fields):
    made = np.zeros(count, ROW)
    made["client_low"], made["outcome"], made["records"], made["size"] = host, outcome, 1, LARGE
    for name, value in fields.items():
        made[name] = value
    return made


def key(host):
    return int(owner_keys(rows(host, 1))[0])


def chosen(watch, second, *parts):
    return watch.owners({0: list(parts)}, second).get(0, np.array([])).tolist()


def test_hosts_with_enough_failures_are_urgent_and_the_worst_is_first():
    parts = rows(1, 14), rows(2, 10), rows(2, 10), rows(3, 500, OPENED), rows(4, 90)
    assert chosen(Urgency(), 1, *parts) == [key(4), key(2)]


def test_a_host_that_is_only_busy_is_not_urgent():
    lookups = [rows(1, 500, outcome, protocol=17, port=53) for outcome in (REQUESTED, ANSWERED)]
    pages = rows(1, 500, OPENED, protocol=6, port=443, size=SMALL)
    assert chosen(Urgency(), 1, *lookups, pages) == []
    probes = rows(1, 20, REQUESTED, protocol=17, port=53, server_low=np.arange(1, 21))
    assert chosen(Urgency(), 1, *lookups, pages, probes) == [key(1)]


def test_short_sessions_are_urgent_on_a_login_port_and_for_their_server():
    assert chosen(Urgency(), 1, rows(1, 20, OPENED, protocol=6, port=22, size=SMALL)) == [key(1)]
    kerberos = [rows(1, 20, outcome, protocol=17, port=88) for outcome in (REQUESTED, ANSWERED)]
    assert chosen(Urgency(), 1, *kerberos) == [key(1)]
    served = rows(1, 20, OPENED, protocol=6, port=443, size=SMALL, marks=SERVER_SIDE)
    assert chosen(Urgency(), 1, served) == [int(owner_keys(served)[0])]


def test_a_steady_trickle_is_urgent_ever_more_rarely_and_a_surge_at_once():
    watch = Urgency()
    assert [second for second in range(1, 100) if chosen(watch, second, rows(1, 20))] == [1, 2, 4, 8, 16, 32, 64]
    assert chosen(watch, 100, rows(1, 100)) == [key(1)]
    assert chosen(watch, 3600) == []
    assert chosen(watch, 3601, rows(1, 20)) == [key(1)]


def test_a_host_with_too_many_rows_takes_no_room_from_the_others(monkeypatch):
    monkeypatch.setattr(urgency, "MAX_ROWS", 100)
    parts = [np.concatenate([rows(1, 60), rows(2, 30), rows(9, 5)]), np.concatenate([rows(3, 50), rows(1, 60)])]
    taken = rows_of(np.array([key(1), key(2), key(3)], np.uint64), parts)
    assert taken["client_low"].tolist() == [2] * 30 + [3] * 50
