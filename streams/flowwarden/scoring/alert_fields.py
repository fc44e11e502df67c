"""An alert as an Elastic Common Schema document whose leaves are columns, and the cells that those read."""

from flowwarden.documents.columns import CHOICE, JSON, PLAIN, TIME, Column, Joined, layout
from flowwarden.documents.template import Document
from flowwarden.documents.vocabulary import CATEGORY, CONTEXT, ECS_VERSION, QUEUE, TRANSPORTS
from flowwarden.flow.networks import DIRECTIONS
from flowwarden.names.directory import DIRECTORY_FIELDS
from flowwarden.scoring.reasons import MAX_FIELDS
from flowwarden.scoring.texts import shortened
from flowwarden_model.ensemble import OPINIONS
from flowwarden_model.model import Model

# What `event.id` hashes, in order. A change here would give every replayed record a second alert.
ORIGINS = (("topic", "partition", "offset", "index"), ("file", "line", "index"))
CONTENT = (
    *("start", "duration", "src_ip", "src_port", "dst_ip", "dst_port", "protocol"),
    *("src_packets", "src_bytes", "dst_packets", "dst_bytes", "exporter", "id"),
)

DETAILS = ("tcp_flags", "icmp_type", "icmp_code", "sampling_rate")
CLAUSES = tuple(f"clause_{rank}" for rank in range(MAX_FIELDS))
PROTOCOLS = 257  # the last is an unknown one
_END = ("ip", "port", "bytes", "packets")
ALERT = layout(
    [
        *dict.fromkeys((*ORIGINS[0], *ORIGINS[1], *CONTENT, *DETAILS, *CLAUSES)),
        *("event_id", "timestamp", "attack", "score", "risk", "class", "opinion", "held", "raised", "queued"),
        *("known_start", "nanoseconds", "reply", "probe", "headline", "transport", "direction", "community_id"),
        *(f"{end}_{name}" for end in ("client", "server") for name in _END),
        *DIRECTORY_FIELDS,
    ]
)

_TEXTS = {"topic", "file", "src_ip", "dst_ip", "exporter", "id", "client_ip", "server_ip", "score", "held", *CLAUSES}
_HEADLINES = ("Benign", "Suspicious")


def column(field: str) -> Column:
    return Column(field, JSON) if field in _TEXTS else Column(field)


def alert_document(model: Model, origin: tuple[str, ...]) -> Document:
    document: Document = {
        "@timestamp": Column("timestamp", TIME),
        "ecs": {"version": ECS_VERSION},
        "message": Column("attack", CHOICE, [f"{headline} record" for headline in _HEADLINES]),
        "event": {
            "kind": Column("raised", CHOICE, ["event", "alert"]),
            "dataset": "flowwarden.alert",
            "category": CATEGORY,
            "type": ["info"],
            "id": Column("event_id", PLAIN),
            # One flow is too little to page anyone, so an alert is context or goes in the day's queue. Incidents page.
            "severity": Column("queued", CHOICE, [CONTEXT, QUEUE]),
            "risk_score": Column("risk", CHOICE, [tenths / 10 for tenths in range(1001)]),
            "reason": Joined([("; " * (rank > 0), column(it)) for rank, it in enumerate(CLAUSES)]),
        },
        "rule": {"version": model.version},
        "flowwarden": {
            "verdict": Column("attack", CHOICE, ["benign", "attack"]),
            "score": column("score"),
            "class": Column("class", CHOICE, list(map(shortened, model.classes))),
            "second_opinion": Column("opinion", CHOICE, OPINIONS),
            "held": column("held"),
            "origin": {name: column(name) for name in origin},
        },
    }
    if model.reads_flows:
        _add_flow(document)
    return document


def _add_flow(document: Document) -> None:
    transports = list(map(TRANSPORTS.get, range(PROTOCOLS)))
    headlines = [" ".join(filter(None, (it, transport, "flow"))) for it in _HEADLINES for transport in transports]
    source, destination = ({name: column(f"{end}_{name}") for name in _END} for end in ("client", "server"))
    ours = document["flowwarden"]
    ours["origin"]["id"] = column("id")
    ours |= {"reply": Column("reply", CHOICE, [None, True])} | {name: column(name) for name in DETAILS}
    document["event"] |= {"start": Column("known_start", TIME), "duration": column("nanoseconds")}
    headline = Column("headline", CHOICE, headlines)
    document |= {
        "message": Joined(
            [("", headline), (" from ", source["ip"]), (" to ", destination["ip"]), (" port ", destination["port"])]
        ),
        "source": source,
        "destination": destination,
        "network": {
            "iana_number": Column("transport", CHOICE, [*map(str, range(PROTOCOLS - 1)), None]),
            "transport": Column("transport", CHOICE, transports),
            "direction": Column("direction", CHOICE, [*DIRECTIONS, None]),
            "community_id": Joined([("1:", Column("community_id", PLAIN))], "="),
        },
        "observer": {"name": column("exporter")},
    }
