"""A connection with a rare outside address stays open for hours, as a reverse shell's or a miner's does."""

import polars as pl

from flowwarden.behaviours.behaviour import APPLICATION_LAYER, SEQUEL, WEAK, Behaviour, Case, Knowledge
from flowwarden.behaviours.terms import OUTBOUND, TCP, evidence_of, on, reaching
from flowwarden.behaviours.wording import SITE_HOSTS, length, rarity
from flowwarden.documents.vocabulary import QUEUE
from flowwarden.hosts import prevalence
from flowwarden.hosts.keys import block_of, mix
from flowwarden.hosts.rows import MINUTE, SECOND
from flowwarden.hosts.traffic import DayTraffic
from flowwarden_model.flows import ports

RARE_HOSTS, KNOWN_DAYS = 3, 3
# A download of more bytes a second than this, with little going back, is radio or video.
STREAM_RATE = 4000
# Push services keep quiet for at least this many seconds, to save batteries. Packets this small hold no TLS record.
FASTEST_KEEPALIVE, EMPTY_PACKET = 10, 50


def find(day: DayTraffic, known: Knowledge) -> pl.DataFrame | None:
    shortest = known.tuning.long_connection.minutes * MINUTE
    if (channels := reaching(day.channels, "longest", shortest)).is_empty():
        return None
    streaming = pl.col("received_bytes") > STREAM_RATE * pl.col("longest") / SECOND
    streaming &= pl.col("received_bytes") > 20 * pl.col("sent_bytes")
    # VPNs, calls and keepalives over UDP last as long, and shells and miners need TCP.
    channels = channels.filter(OUTBOUND, TCP, "answered", ~streaming, ~known.is_common(channels))
    if channels.is_empty():
        return None
    earlier = day.history.habits(channels["client"]).filter(~pl.col("server_side"), ~pl.col("server_inside"), TCP)
    ports_used = earlier.select("port", client="key").unique().with_columns(used=True)
    channels = channels.join(ports_used, ["client", "port"], "left")
    seconds = (pl.col("last") - pl.col("first")) / SECOND
    tiny = pl.col("sent_bytes") + pl.col("received_bytes") < EMPTY_PACKET * (
        pl.col("sent_packets") + pl.col("received_packets")
    )
    return evidence_of(
        day,
        channels,
        fact_longest=pl.col("longest") / SECOND,
        fact_usual_port=on(ports.LONG_LIVED),
        fact_port_used=pl.col("used").fill_null(False),
        fact_heartbeat=tiny & (seconds < FASTEST_KEEPALIVE * pl.col("sent_packets")),
        ask_address=prevalence.address_keys(channels),
        ask_alike=mix(
            block_of(channels["server_high"].to_numpy(), channels["server_low"].to_numpy()), channels["port"].to_numpy()
        ),
        ask_proxy=prevalence.proxy_keys(channels),
    )


def severity(case: Case) -> int | None:
    address, site = case.usage["address"], case.usage["site"]
    if address.hosts >= RARE_HOSTS:
        return None
    # A push service moves its clients between the servers of one network.
    if max(case.usage["alike"].hosts, case.usage["alike"].days) >= RARE_HOSTS:
        return SEQUEL
    facts, known = case.finding.facts, site.days >= KNOWN_DAYS and site.hosts >= SITE_HOSTS
    # The connection may have begun just before midnight.
    if address.days > (site.days > KNOWN_DAYS):
        return SEQUEL
    if case.usage["proxy"].hosts:  # all that its clients use looks rare
        return WEAK
    if facts["heartbeat"] or not (facts["usual_port"] or facts["port_used"]):
        return QUEUE
    # On the ports of push services, VPNs and SSH, the address must be new to a site that is known. Someone who uses
    # SSH to outside servers every day will also have new ones.
    return QUEUE if known and (case.finding.port in (80, ports.HTTPS) or not facts["port_used"]) else WEAK


BEHAVIOUR = Behaviour(
    name="long_connection",
    find=find,
    track=("server", "port"),
    severity=severity,
    headline="Long connection to {service} from {clients}",
    reason=lambda case: (
        f"{{clients}} held a connection to {{service}} for {length(case.finding.facts['longest'])}."
        f"{rarity(case)} Find the program that holds it."
    ),
    techniques=(APPLICATION_LAYER,) * 2,
    peers="client",
    needs_history=True,
    persists=True,
)
