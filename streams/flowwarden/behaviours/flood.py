"""Far more than a host or a network can be expected to take: attempts, packets, or completed connections."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.behaviours.behaviour import Behaviour, Case, Knowledge, Technique
from flowwarden.behaviours.sums import Mask, Over, Sums, beside
from flowwarden.behaviours.terms import ICMP, MAX_UPSCALING, RECORDS, TCP, UDP, on, outcome
from flowwarden.behaviours.wording import amount, counted
from flowwarden.documents.vocabulary import PAGE
from flowwarden.hosts import rows as layout
from flowwarden.hosts.frames import Arrays, Columns, chosen, frame_of
from flowwarden.hosts.keys import block_of, keys_of
from flowwarden.hosts.rows import LARGE, MINUTE
from flowwarden.hosts.traffic import DayTraffic
from flowwarden.settings.behaviours import Flood
from flowwarden_model.flows import headers, ports

# Loads are in failed attempts a minute. A network's must be spread: over this many hosts, with none getting half.
NETWORK_HOSTS = 8
# One record can hold a whole flood. So many of its packets weigh as one attempt: SYNs and pings; datagrams to a
# well-known port; and any others, which at lower rates are video.
SYNS, SERVICE_DATAGRAMS, OTHER_PACKETS = 20, 120, 600
# Stray ACKs, reflected answers and lookups whose answers may not be exported prove something only in greater numbers.
HINT = 0.1
# Inside hosts that each send no more than this in a minute are reporting to a collector, or waiting for a server.
MODEST_HOSTS, MODEST_PACKETS = 10, 120
# A service with no earlier days has a usual rate of connections once it has been busy for this many minutes.
BASELINE_MINUTES = 30
# Probes of so many ports in a minute are no flood, however many it takes to report a scan.
SCANNED_PORTS = 15

VECTORS = ("SYN packets", "stray TCP packets", "UDP datagrams", "reflected answers", "pings", "packets", "connections")
_SYN, _STRAY, _UDP, _REFLECTION, _PING, _OTHER, _CONNECTIONS = range(len(VECTORS))
_TARGET = ["aggressor", "server", "protocol"]


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    limits, services, channels = known.tuning.flood, Arrays(day.services), Arrays(day.channels)
    # Only the client's rows hold what an inside host sends out, so each such host's part is found on its own.
    outbound = np.flatnonzero(_is_outbound(channels) & (channels["failures"] + channels["strays"] > 0))
    suspects = np.append(_suspects(services, slice(None), limits), _suspects(channels, outbound, limits))
    if not len(suspects):
        return None
    found = _by_load(_judged(day, suspects), limits)
    busy = (services["peak_flows"] >= limits.connections) & (services["protocol"] == headers.TCP)
    if (busy := busy & services["server_inside"]).any():
        found.append(_by_connections(day, frame_of(_judged(day, services["channel"][busy])), limits))
    if not (found := [it for it in found if it.height]):
        return None
    return _described(pl.concat(found, how="diagonal_relaxed").unique("row", keep="first"))


def _is_outbound(table: Columns) -> Mask:
    return table["client_inside"] & ~table["server_inside"]


def _suspects(channels: Columns, among: slice | NDArray[np.intp], limits: Flood) -> NDArray[np.int32]:
    """Those whose whole day could hold a flood's minute. A service has the client 0."""
    client, protocol = channels["client"][among], channels["protocol"][among]
    attempts = (channels["failures"][among] + channels["strays"][among]) * _upscaling(channels["sampling_rate"][among])
    load = np.maximum(attempts, channels["peak_packets"][among] / SYNS * ((attempts > 0) | (protocol != headers.TCP)))
    host, network = (Over(client, channels[target][among], protocol) for target in ("server", "network"))
    heavy = host.sum(load) >= limits.failures_at_a_host
    heavy |= (network.sum(load) >= limits.failures_at_a_network) & (attempts > 0)
    return channels["channel"][among][heavy | (channels["peak_flows"][among] >= limits.connections)]


def _upscaling(sampling_rates: NDArray[np.uint16]) -> NDArray[np.int64]:
    return np.minimum(np.maximum(sampling_rates, 1), MAX_UPSCALING).astype(np.int64)


def _judged(day: DayTraffic, channels: NDArray[np.int32]) -> Columns:
    rows = day.columns(channels)
    serving = rows["marks"] & layout.SERVER_SIDE > 0
    rows |= {
        "aggressor": rows["client"] * ~serving,
        "minute": rows["start"] // MINUTE,
        "completed": np.zeros_like(serving),
    }
    passed_over = rows["claimed"] | (serving & _is_outbound(rows))
    return chosen(rows, np.flatnonzero(~passed_over)) if passed_over.any() else rows


def _weighed(rows: Columns, minute: Over) -> tuple[Sums, Sums]:
    """Each row's load, and what it counts against the load of others: its excuse."""
    result, port, rate = rows["outcome"], rows["port"], np.maximum(rows["sampling_rate"], 1).astype(np.int64)
    tcp, udp = rows["protocol"] == headers.TCP, rows["protocol"] == headers.UDP
    icmp = (rows["protocol"] == headers.ICMP) | (rows["protocol"] == headers.ICMPV6)
    sent, received = rows["sent_packets"], rows["received_packets"]
    minutes, small = np.maximum(rows["duration"] / 60_000, 1), rows["size"] != LARGE
    flows = rows["records"] * _upscaling(rows["sampling_rate"])

    attempt = (result == layout.FAILED) | (result == layout.REQUESTED)
    attempt &= ~(udp & ports.SEND_ONLY_UDP[port]) & ~(ports.PEER_TO_PEER[port] & small)
    attempt &= ~_scanning(rows, minute, attempt & small & (tcp | udp))
    # With sampling, a lone ACK is all that is left of most connections.
    sampled_session = (result == layout.STRAY) & tcp & (rate > 1)
    hint = (result == layout.REFLECTED) | ((result == layout.STRAY) & ~sampled_session)
    hint |= attempt & (result == layout.REQUESTED) & udp & small & ports.WEB_DNS_NTP[port] & (port != 80)
    barely_answered = (result == layout.OPENED) & ~tcp & (icmp | (100 * received < sent))

    at_a_service = udp & (((port > 0) & (port < ports.FIRST_REGISTERED)) | ~attempt) & ~ports.HIGH_RATE_UDP[port]
    per_attempt = np.select([icmp | (tcp & attempt), at_a_service], [SYNS, SERVICE_DATAGRAMS], OTHER_PACKETS)
    # A few sampled packets, scaled up, say little about a rate.
    by_packets = sent / minutes / np.maximum(per_attempt, rate / MAX_UPSCALING) * (sent >= 3 * rate)
    by_flows = flows * np.select([hint, attempt], [HINT, 1], 0)

    answer = (result == layout.ANSWERED) & ~tcp
    excusing = {  # what each flow counts against a failed one
        0.5: (result == layout.OPENED) & ~barely_answered,
        1: (result == layout.CONTINUED) | sampled_session,
        2: answer,
        2 * HINT: result == layout.SOLICITED,
    }
    excuse = flows * np.select(list(excusing.values()), list(excusing), 0)
    # An answered stream, such as a call, answers its packets as well as its records.
    excuse = np.maximum(excuse, answer * udp * received / minutes / SYNS)
    return np.maximum(by_flows, by_packets) * (attempt | hint | barely_answered), excuse


def _scanning(rows: Columns, minute: Over, probe: Mask) -> Mask:
    """Small probes from one host to many ports are a scan. A row of port 0 may sum the probes of many."""
    probe, source = probe & (rows["client"] > 0), Over(minute.keys, rows["client"])
    summed = rows["port"] == 0
    tried = source.distinct(rows["port"], probe & ~summed) + source.sum(rows["records"] * (probe & summed))
    return probe & (tried >= SCANNED_PORTS)


def _by_load(rows: Columns, limits: Flood) -> list[pl.DataFrame]:
    targets, minutes = keys_of(*(rows[name] for name in _TARGET)), rows["minute"]
    networks = keys_of(rows["aggressor"], rows["network"], rows["protocol"])
    host, network = Over(targets, minutes), Over(networks, minutes)
    rows["load"], excuse = _weighed(rows, host)
    load, loading = host.sum(rows["load"]), rows["load"] > 0
    # From here on, the first row of a host's minute stands for all of them.
    loaded = host.is_first & (load > host.sum(excuse))
    if network.sum(load * loaded).max(initial=0) < min(limits.failures_at_a_host, limits.failures_at_a_network):
        return []
    loaded &= ~_is_modest(rows, host, loading & (rows["client"] > 0))
    total = network.sum(load * loaded)
    spread = loaded & (total >= limits.failures_at_a_network) & (network.sum(loaded) >= NETWORK_HOSTS)
    spread &= 2 * network.max(load * loaded) < total
    # One host that calls many is a sweep, however fast, unless it sends each of them many packets.
    carpet = loading & ((network.distinct(rows["client"], loading) > 1) | (rows["sent_packets"] > SYNS))
    # A flood's head and tail reach into the minutes on either side of those that prove it.
    carpet &= beside(networks, minutes, networks[spread], minutes[spread])
    proved = loaded & (load >= limits.failures_at_a_host)
    single = loading & ~carpet & beside(targets, minutes, targets[proved], minutes[proved])
    found = []
    if single.any():
        found.append(frame_of(chosen(rows | {"target": rows["server"]}, np.flatnonzero(single))))
    if carpet.any():
        # All the networks of a /16, or in IPv6 a /32, are one incident.
        blocks = block_of(rows["server_high"], rows["server_low"])
        found.append(frame_of(chosen(rows | {"target": blocks}, np.flatnonzero(carpet))).with_columns(fact_network=1))
    return found


def _is_modest(rows: Columns, host: Over, named: Mask) -> Mask:
    clients, packets = host.distinct(rows["client"], named), host.sum(rows["sent_packets"] * named)
    modest = (clients >= MODEST_HOSTS) & (10 * host.sum(rows["client_inside"] & named) > 9 * host.sum(named))
    # Forged sources never try again.
    genuine = (rows["protocol"] == headers.UDP) | (packets > 1.5 * host.sum(rows["records"] * named))
    return np.asarray(modest & genuine & (packets <= MODEST_PACKETS * clients))


def _by_connections(day: DayTraffic, rows: pl.DataFrame, limits: Flood) -> pl.DataFrame:
    """Without earlier days, only outside clients are judged, against the minutes of the same day."""
    opened = rows.filter(outcome(layout.OPENED))
    service = [*_TARGET, "port"]
    minutes = opened.group_by(*service, "minute").agg(
        RECORDS.sum(), outside=((pl.col("client") > 0) & ~pl.col("client_inside")).any()
    )
    today = pl.when((pl.len() >= BASELINE_MINUTES) & pl.col("outside")).then(RECORDS.median()).over(service)
    minutes = minutes.with_columns(today=today).filter(limits.connections <= RECORDS)
    offered = day.history.habits(minutes["server"]).filter("server_side")
    if offered.is_empty() and minutes["today"].null_count() == minutes.height:
        return opened.clear()
    usual = offered.group_by("protocol", "port", server="key").agg(usual=pl.col("peak_flows").median())
    minutes = minutes.join(usual, ["server", "protocol", "port"], "left")
    proved = minutes.filter(limits.times_usual * pl.coalesce("usual", "today") <= RECORDS)
    found = opened.join(proved, [*service, "minute"], "semi")
    return found.with_columns(target="server", load=RECORDS.cast(pl.Float64), completed=True)


def _described(rows: pl.DataFrame) -> pl.DataFrame:
    finding = ["aggressor", "target", "network", "protocol"]
    # Those minutes also hold the stray failures that any server gets, which must not hide the source or the port.
    for column in ("port", "client"):
        share = pl.col("load").sum().over(*finding, column) / pl.col("load").sum().over(finding)
        rows = rows.with_columns(share=share * (pl.col(column) > 0))
        rows = rows.filter((pl.col("share") >= 0.95) | (pl.col("share").max().over(finding) < 0.95))
    reflected = UDP & on(ports.REFLECTORS, "client_port") & (pl.col("client_port") != pl.col("port"))
    vector = (
        pl.when(pl.col("completed")).then(_CONNECTIONS)
        .when(ICMP).then(_PING)
        .when(reflected | outcome(layout.REFLECTED)).then(_REFLECTION)
        .when(UDP).then(_UDP)
        .when(TCP & ((pl.col("tcp_flags") & headers.SYN > 0) | outcome(layout.FAILED))).then(_SYN)
        .when(TCP).then(_STRAY)
        .otherwise(_OTHER)
    )  # fmt: skip
    rows = rows.with_columns(vector=vector).with_columns(share=RECORDS.sum().over(*finding, "vector"))
    return rows.with_columns(fact_vector=pl.col("vector").sort_by("share", "vector").last().over(finding))


def reason(case: Case) -> str:
    flood = case.finding
    seconds, vector = max((flood.last - flood.first) / layout.SECOND, 1), int(flood.facts["vector"])
    rates = counted(flood.packets / seconds, "packet") + " a second", amount(8 * flood.bytes_ / seconds, "bit/s")
    if vector == _CONNECTIONS or not flood.packets:
        rates = counted(flood.flows / seconds, "flow") + " a second", *rates[1:]
    outcome = "far more than its usual peak" if vector == _CONNECTIONS else "and next to none opened a session"
    return (
        f"{{clients}} sent {{flows}} of {VECTORS[vector]} to {{service}} in {{time}}, "
        f"at {' and '.join(rates[: 1 + bool(flood.bytes_)])} on average, {outcome}."
    )


BEHAVIOUR = Behaviour(
    name="flood",
    find=find,
    track=("target", "protocol"),
    severity=lambda _: PAGE,
    headline="Flood of {service} from {clients}",
    reason=reason,
    techniques=(Technique("TA0040", "Impact", "T1498", "Network Denial of Service"),) * 2,
    peers="client",
    claims=True,
)
