"""The flows behind an incident, and for a beacon or a transfer, the figures that show it at a glance."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from ipaddress import ip_address
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.behaviours import BEHAVIOURS
from flowwarden.documents.reading import is_incident
from flowwarden.documents.template import Document
from flowwarden.documents.vocabulary import EPOCH
from flowwarden.errors import UserError
from flowwarden.flow.addresses import address_numbers, address_text
from flowwarden.flow.networks import Home
from flowwarden.hosts import rows as layout
from flowwarden.hosts.keys import block_of, mix, name_key
from flowwarden.hosts.rows import DAY, SECOND, Rows, timestamp
from flowwarden.investigation.story import MAX_DAYS, day_text
from flowwarden.settings import Settings
from flowwarden.worker.host_history import HistoryQuery, HistoryReader, HostHistory
from flowwarden_model.flows import ports
from flowwarden_model.flows.headers import UDP

MAX_CALLS = 1500
# Everything that a host sends through a proxy goes to one port, so there a beacon's calls are told by their size.
PROXIED_SIZE_RANGE = 1.3
_TRANSFERS = {"exfiltration": "sent_bytes", "data_staging": "received_bytes"}

Mask = NDArray[np.bool_]


@dataclass
class Evidence:
    flows: HostHistory
    calls: Document | None = None
    transfer: Document | None = None


def evidence(settings: Settings, incident: Document, limit: int | None = None) -> Evidence:
    """The flows between its hosts, on its service and in its time, which includes replies and successes."""
    if not is_incident(incident):
        raise UserError(f"{incident['event']['id']} is an alert, which is one flow; give one of its addresses")
    try:
        scope = _Scope(incident)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise UserError(f"the incident {incident['event']['id']} cannot be read: {error!r}") from None
    if scope.client and (measure := _TRANSFERS.get(scope.behaviour)):
        whole = HistoryReader(settings, replace(scope.query, since=None, until=None), limit=limit).read()
        within = scope.holds(whole.rows)
        transfer = _transfer(whole.rows, within, measure, Home(settings.home_networks))
        return Evidence(replace(whole, rows=whole.rows.compress(within)), transfer=transfer)
    found = HistoryReader(settings, scope.query, scope.holds, limit).read()
    if scope.networks is not None:
        found.remark = "The incident names only some of its servers, so these are the flows to their networks."
    return Evidence(found, calls=_calls(found.rows) if scope.behaviour == "beaconing" else None)


class _Scope:
    def __init__(self, incident: Document) -> None:
        ours, site = incident["flowwarden"], incident.get("observer", {}).get("name")
        self.behaviour: str = ours["behaviour"]
        self.client, server = (incident.get(end, {}).get("ip") for end in ("source", "destination"))
        examples = ours.get("examples", [])
        # A one-way record of a reflected answer is stored as a reply, whose client is the flood's target.
        self._reflected = self.behaviour == "flood" and 2 * sum(map(_is_reflection, examples)) > len(examples)
        across_a_prefix = self.behaviour == "flood" and not server
        if self._reflected:
            self.client, server = server, self.client
        self._first, self._last = (_microseconds(incident["event"][edge]) for edge in ("start", "end"))
        address = self.client or server
        self.query = HistoryQuery(
            ip_address(address) if address else None, site, self._first, self._last + 1, as_client=bool(self.client)
        )
        self._site, self._protocol = name_key(site), int(incident.get("network", {}).get("iana_number", 0))
        self._ports = ours.get("ports", []) if ours.get("port_count") == len(ours.get("ports", ())) else []
        self._ends = {end: _keys([it]) for end, it in (("client", self.client), ("server", server)) if it}
        related, behaviour = incident.get("related", {}).get("ip", ()), BEHAVIOURS.get(self.behaviour)
        if behaviour and 0 < ours.get("peer_count", 0) < len(related):
            self._ends.setdefault("server" if self._reflected else behaviour.peers, _keys(related))
        # A flood across a prefix names only its sources, and the examples show where it went.
        self._blocks = None
        if across_a_prefix:
            self._blocks = block_of(*_numbers([it[end] for it in examples for end in ("src_ip", "dst_ip") if it[end]]))
        # A channel that moves from server to server is one incident, which names them in `related.ip`.
        self.networks = None
        if not server and behaviour and behaviour.peers == "client" and self.behaviour != "flood":
            self.networks = _network_of(*_numbers([it for it in related if it != self.client]))
        self._sizes = None
        if self.behaviour == "beaconing" and self._ports and ports.PROXY[self._ports].all():
            sizes = [it["src_bytes"] for it in examples if it["dst_port"] in self._ports]
            self._sizes = (min(sizes) / PROXIED_SIZE_RANGE, max(sizes) * PROXIED_SIZE_RANGE) if sizes else None

    def holds(self, rows: Rows) -> Mask:
        held: Mask = (rows["start"] >= self._first) & (rows["start"] <= self._last) & (rows["site"] == self._site)
        if self._protocol:
            held &= rows["protocol"] == self._protocol
        if self._reflected:
            held &= (rows["outcome"] == layout.ANSWERED) & ports.REFLECTORS.take(rows["port"])
        elif self._ports:
            held &= np.isin(rows["port"], self._ports)
        for end, keys in self._ends.items():
            high, low = rows[f"{end}_high"], rows[f"{end}_low"]
            held &= np.isin(mix(high, low), keys) | (high | low == 0)
        if self._blocks is not None:
            target = "client" if self._reflected else "server"
            held &= np.isin(block_of(rows[f"{target}_high"], rows[f"{target}_low"]), self._blocks)
        if self.networks is not None:
            held &= np.isin(_network_of(rows["server_high"], rows["server_low"]), self.networks)
        if self._sizes:
            held &= (rows["sent_bytes"] >= self._sizes[0]) & (rows["sent_bytes"] <= self._sizes[1])
        return held


def _is_reflection(flow: Document) -> bool:
    return flow["protocol"] == UDP and flow["dst_packets"] is None and bool(ports.REFLECTORS[flow["src_port"] or 0])


def _calls(rows: Rows) -> Document | None:
    """Of the client that called most. A reply's record, or a later piece of a connection, is no call."""
    calls = rows.compress(~np.isin(rows["outcome"], (layout.ANSWERED, layout.REFUSED, layout.CONTINUED)))
    _, client, counts = np.unique(
        mix(calls["client_high"], calls["client_low"]), return_inverse=True, return_counts=True
    )
    if not len(calls) or counts.max() < 2:
        return None
    calls = calls.compress(client == counts.argmax())
    gaps, shown = np.diff(calls["start"]) / SECOND, calls[-MAX_CALLS:]
    return {
        "client": address_text(int(calls["client_high"][0]), int(calls["client_low"][0])),
        "count": len(calls),
        "usual_gap": float(np.median(gaps)),
        "first": timestamp(int(shown["start"][0])),
        "seconds": ((shown["start"] - shown["start"][0]) / SECOND).tolist(),  # since the first
        "bytes": (shown["sent_bytes"] // np.maximum(shown["records"], 1)).tolist(),
    }


def _transfer(rows: Rows, within: Mask, measure: str, home: Home) -> Document | None:
    """By day: all that the host sent out, or pulled from inside, and the incident's part of that."""
    inside = home.holds_numbers(rows["server_high"], rows["server_low"]) & ~ports.PROXY.take(rows["port"])
    counts = within | (inside if measure == "received_bytes" else ~inside)
    table = pl.DataFrame(
        {"day": rows["start"] // DAY, "bytes": rows[measure] * counts, "incident": rows[measure] * within}
    )
    days = table.group_by("day").sum().sort("day").tail(MAX_DAYS)
    listed = [it | {"day": day_text(it["day"])} for it in days.to_dicts()]
    what = "pulled from inside" if measure == "received_bytes" else "sent out"
    return {"what": what, "days": listed} if within.any() else None


def _microseconds(text: str) -> int:
    return (datetime.fromisoformat(text) - EPOCH) // timedelta(microseconds=1)


def _numbers(addresses: list[str]) -> Any:
    return address_numbers(pl.Series([str(ip_address(it)) for it in addresses], dtype=pl.String))


def _network_of(high: Any, low: Any) -> Any:
    """A key for the /16 of an IPv4 address, or the /32 of an IPv6 address."""
    return np.where(high == 0, low >> np.uint64(16) | np.uint64(1 << 63), high >> np.uint64(32))


def _keys(addresses: list[str]) -> Any:
    return mix(*_numbers(addresses))
