"""ECS documents as OCSF Detection Findings, and back. A leaf may be one value, or a column of them."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from flowwarden.documents.columns import MILLISECONDS, Column, Either, IfKnown
from flowwarden.documents.template import Document, without_gaps
from flowwarden.documents.vocabulary import EPOCH, SEVERITIES

OCSF_VERSION = "1.6.0"
_NO_ADDRESS = "unspecified"
_MILLISECOND = timedelta(milliseconds=1)
_FINDINGS, _DETECTION_FINDING = 2, 2004
_ACTIVITIES = {"open": 1, "update": 2, "close": 3}
_SEVERITY_IDS = dict(zip(SEVERITIES, (2, 3, 4, 5), strict=True))
_OTHER = 99  # an id whose meaning is in the text beside it
_DIRECTION_IDS = {"inbound": 1, "outbound": 2, "internal": 3, "external": _OTHER}
_DIRECTIONS_WITH_NO_ID = {"external": "External"}

_ENDPOINTS = {"source": "src_endpoint", "destination": "dst_endpoint"}
_ENDPOINT_MOVES = {
    "{}.ip": "ip",
    "{}.port": "port",
    "{}.domain": "name",
    "{}.geo.country_iso_code": "location.country",
    "{}.as.number": "autonomous_system.number",
    "{}.as.organization.name": "autonomous_system.name",
    "flowwarden.{}.role": "type",
}
# Fields that move as they are. Whatever does not move stays under `unmapped`, so that nothing is lost.
_MOVES = {
    "message": "finding_info.title",
    "event.id": "finding_info.uid",
    "event.reason": "finding_info.desc",
    "rule.version": "finding_info.analytic.version",
    **{
        source.format(end): f"evidences.{endpoint}.{target}"
        for end, endpoint in _ENDPOINTS.items()
        for source, target in _ENDPOINT_MOVES.items()
    },
    "network.transport": "evidences.connection_info.protocol_name",
    "network.community_id": "evidences.connection_info.community_uid",
}


def to_ocsf(ecs: Document) -> Document:
    rest = without_gaps(ecs)
    event, network, ours = rest["event"], rest.get("network", {}), rest["flowwarden"]
    activity = _ACTIVITIES[ours.get("state", "open")]
    analytic = {"name": ours["behaviour"], "type_id": 2} if "behaviour" in ours else {"name": "MGNN", "type_id": 4}
    finding: Document = {
        "class_uid": _DETECTION_FINDING,
        "category_uid": _FINDINGS,
        "activity_id": activity,
        "type_uid": _DETECTION_FINDING * 100 + activity,
        "time": _milliseconds(rest["@timestamp"]),
        "start_time": _milliseconds(event.get("start")),
        "end_time": _milliseconds(event.get("end")),
        "severity_id": _each(_SEVERITY_IDS.get, event["severity"]),
        "risk_score": _each(int, event["risk_score"]),
        "is_alert": _each("alert".__eq__, event["kind"]),
        "count": ours.get("flows"),
        "message": rest["message"],
        "metadata": {"version": OCSF_VERSION, "product": {"name": "flowwarden", "vendor_name": "flowwarden"}},
        "finding_info": {"analytic": analytic, "attacks": _attacks(rest.get("threat"))},
    }
    if network:
        finding["evidences"] = {
            "connection_info": {
                "direction_id": _each(_DIRECTION_IDS.get, network.get("direction"), unknown=0),
                "direction": _each(_DIRECTIONS_WITH_NO_ID.get, network.get("direction")),
                "protocol_num": _each(int, network.get("iana_number")),
            }
        }
    for source, target in _MOVES.items():
        _move(rest, source, finding, target)
    if "evidences" in finding:
        for side in _ENDPOINTS.values():
            endpoint = finding["evidences"].get(side, {})
            _name_if_no_address(endpoint)
            if (role := endpoint.get("type")) is not None:
                endpoint["type_id"] = IfKnown(role, _OTHER) if isinstance(role, Column) else _OTHER
        finding["evidences"] = [without_gaps(finding["evidences"])]
    return without_gaps(finding | {"unmapped": rest})


def as_ecs(document: Document) -> Document:
    """A document of ours in either schema, as ECS."""
    if "class_uid" not in document:
        return document
    finding = without_gaps(document | {"evidences": document.get("evidences", [{}])[0]})
    ecs: Document = finding["unmapped"]
    for endpoint in (finding.get("evidences", {}).get(side, {}) for side in _ENDPOINTS.values()):
        if "ip" not in endpoint:
            endpoint.pop("name", None)
    for target, source in _MOVES.items():
        _move(finding, source, ecs, target)
    return ecs


def _move(source: Document, source_path: str, target: Document, target_path: str) -> None:
    *parents, name = source_path.split(".")
    for parent in parents:
        source = source.get(parent, {})
    if name in source:
        *parents, last = target_path.split(".")
        for parent in parents:
            target = target.setdefault(parent, {})
        target[last] = source.pop(name)


def _name_if_no_address(endpoint: Document) -> None:
    """OCSF does not accept an endpoint that is only a port, as that of a sweep is."""
    address = endpoint.get("ip")
    if isinstance(address, Column):
        endpoint["name"] = Either(endpoint.get("name"), IfKnown(address, None, _NO_ADDRESS))
    elif address is None and endpoint:
        endpoint["name"] = _NO_ADDRESS


def _attacks(threat: Document | None) -> list[Document] | None:
    if threat is None:
        return None
    return [{part: {"uid": threat[part]["id"][0], "name": threat[part]["name"][0]} for part in ("tactic", "technique")}]


def _milliseconds(time: str | datetime | Column | None) -> int | Column | None:
    if isinstance(time, Column):
        return Column(time.field, MILLISECONDS)
    if time is None:
        return None
    return ((datetime.fromisoformat(time) if isinstance(time, str) else time) - EPOCH) // _MILLISECOND


def _each(convert: Callable[[Any], object], leaf: Any, unknown: object = None) -> Any:
    if isinstance(leaf, Column):
        return leaf.converted(convert, unknown)
    return unknown if leaf is None else convert(leaf)
