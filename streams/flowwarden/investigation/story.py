"""One day of a host against its other days: its traffic by the hour, its peers and its services, and what is new."""

import time
from datetime import date, timedelta

import numpy as np
import polars as pl

from flowwarden.documents.template import Document
from flowwarden.documents.vocabulary import EPOCH, TRANSPORTS
from flowwarden.flow.addresses import address_text
from flowwarden.hosts import rows as layout
from flowwarden.hosts.frames import as_frame
from flowwarden.hosts.rows import DAY, HOUR, SECOND, Rows, timestamp
from flowwarden.worker.host_history import Address, is_at
from flowwarden_model.flows.ports import FIRST_EPHEMERAL

MAX_DAYS, MAX_LISTED, SERVICES_OF_A_PEER = 31, 200, 3
MEASURES = ("flows", "sent", "received")
_PEER, _SERVICE = ("peer_high", "peer_low"), ("began", "protocol", "service_port")


def story(rows: Rows, address: Address, chosen: date | None = None) -> Document | None:
    """Of the `chosen` day (UTC), or else the last one with flows. None if there are no flows."""
    if not len(rows):
        return None
    flows = _as_the_host_sees_them(rows, address)
    days = flows.group_by("day").agg(pl.col(MEASURES).sum()).sort("day")
    # A wrong clock must not decide which day is the last.
    past = days.filter(pl.col("day") <= time.time() * SECOND // DAY)
    day = (chosen - EPOCH.date()).days if chosen else (past if past.height else days)["day"][-1]
    days = days.sort((pl.col("day") - day).abs(), "day").head(MAX_DAYS).sort("day")
    today, earlier = flows.filter(pl.col("day") == day), flows.filter(pl.col("day") < day)
    others = flows.filter(pl.col("day") != day, pl.col("day").is_in(days["day"].implode()))
    return {
        "day": day_text(day),
        "days": [it | {"day": day_text(it["day"])} for it in days.to_dicts()],
        "earlier_days": earlier["day"].n_unique(),
        "other_days": others["day"].n_unique(),
        "hours": _hours(today, others),
        "peers": _peers(today.filter((pl.col("peer_high") | pl.col("peer_low")) > 0), earlier),
        "services": _services(today, earlier),
    }


def day_text(day: int) -> str:
    return (EPOCH.date() + timedelta(days=day)).isoformat()


def service_text(protocol: int, port: int) -> str:
    transport = TRANSPORTS.get(protocol, f"protocol {protocol}")
    return f"high ports/{transport}" if port == FIRST_EPHEMERAL else f"{port}/{transport}" if port else transport


def _as_the_host_sees_them(rows: Rows, address: Address) -> pl.DataFrame:
    def own(as_client: str, as_server: str) -> pl.Expr:
        return pl.when("began").then(as_client).otherwise(as_server)

    outcome = pl.col("outcome")
    return as_frame(rows, began=is_at(rows, "client", address)).select(
        "began",
        "protocol",
        "start",
        service_port=pl.col("port").clip(upper_bound=FIRST_EPHEMERAL),
        day=pl.col("start") // DAY,
        hour=pl.col("start") % DAY // HOUR,
        peer_high=own("server_high", "client_high"),
        peer_low=own("server_low", "client_low"),
        flows=pl.col("records").cast(pl.Int64),
        failed=pl.col("records").cast(pl.Int64) * outcome.is_in([layout.FAILED, layout.REFUSED]),
        sent=own("sent_bytes", "received_bytes"),
        received=own("received_bytes", "sent_bytes"),
    )


def _hours(today: pl.DataFrame, others: pl.DataFrame) -> Document:
    """For each measure: the day's 24 hours, and the median and the most of each on the other days."""
    days, day_number = np.unique(others["day"].to_numpy(), return_inverse=True)
    hours = {}
    for name in MEASURES:
        now = np.bincount(today["hour"].to_numpy(), today[name].to_numpy(), 24)
        habit = np.bincount(
            day_number * 24 + others["hour"].to_numpy(), others[name].to_numpy(), 24 * max(len(days), 1)
        )
        habit = habit.reshape(-1, 24)
        hours[name] = {"day": now.tolist(), "usual": np.median(habit, 0).tolist(), "most": habit.max(0).tolist()}
    return hours


def _peers(today: pl.DataFrame, earlier: pl.DataFrame) -> Document:
    services = pl.struct(*_SERVICE).unique(maintain_order=True)
    peers, counts = _listed(
        today, earlier, _PEER, services=services.head(SERVICES_OF_A_PEER), service_count=services.len()
    )
    for peer in peers:
        peer["address"] = address_text(peer.pop("peer_high"), peer.pop("peer_low"))
        peer["services"] = list(map(_named_service, peer["services"]))
    return counts | {"listed": peers}


def _services(today: pl.DataFrame, earlier: pl.DataFrame) -> Document:
    named = (pl.col("peer_high") | pl.col("peer_low")) > 0
    services, counts = _listed(today, earlier, _SERVICE, peers=pl.struct(*_PEER).filter(named).n_unique())
    return counts | {"listed": list(map(_named_service, services))}


def _named_service(row: Document) -> Document:
    """`used` if the host began the flows, and `offered` if they came to it."""
    began, protocol, port = (row.pop(name) for name in _SERVICE)
    return row | {"service": service_text(protocol, port), "use": "used" if began else "offered"}


def _listed(
    today: pl.DataFrame, earlier: pl.DataFrame, key: tuple[str, ...], **more: pl.Expr
) -> tuple[list[Document], Document]:
    """Half of the places are for the largest new ones. What only ever failed comes last, and was never known."""
    known = earlier.filter(pl.col("failed") < pl.col("flows")).group_by(key).agg(days=pl.col("day").n_unique())
    table = (
        today.group_by(key)
        .agg(pl.col(*MEASURES, "failed").sum(), first=pl.col("start").min(), last=pl.col("start").max(), **more)
        .join(known, key, "left")
        .with_columns(pl.col("days").fill_null(0), worked=pl.col("failed") < pl.col("flows"))
        .with_columns(new=(pl.col("days") == 0) & pl.col("worked") & (earlier.height > 0))
        .sort("worked", pl.col("sent") + pl.col("received"), "flows", *key, descending=True)
    )
    place = pl.int_range(pl.len())
    favoured = pl.col("new") & (place.over("new") < MAX_LISTED // 2)
    listed = table.sort(~favoured, place).head(MAX_LISTED).sort(~pl.col("new"), place).drop("worked").to_dicts()
    times = [it | {"first": timestamp(it["first"]), "last": timestamp(it["last"])} for it in listed]
    return times, {"count": table.height, "new": int(table["new"].sum())}
