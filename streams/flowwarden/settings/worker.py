"""How a worker runs."""

from typing import Literal

from pydantic import Field

from flowwarden.settings.section import Section

NOTABLE_BATCH_WAIT = 0.25


class DeviceSettings(Section):
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N.")


class WorkerSettings(Section):
    emit: Literal["notable", "attacks", "all"] = Field(
        "notable",
        description="Write a few alerts a day, one for every attack verdict, or every flow's verdict.",
    )
    alert_delay: float = Field(
        15, ge=0, le=3600, description="Seconds that a notable alert waits, in case an incident comes to tell its flow."
    )
    http: str = Field(
        "127.0.0.1:9464", pattern=r"^.+:\d{1,5}$", description="host:port of /metrics, /healthz and /readyz."
    )
    fetcher: Literal["auto", "librdkafka"] = Field(
        "auto", description="auto uses our faster fetcher wherever it can serve, and librdkafka's elsewhere."
    )
    batch_size: int = Field(32_768, ge=1, le=1_000_000, description="Messages that close a batch.")
    batch_wait: float = Field(
        0.025,
        gt=0,
        le=5,
        description=f"Seconds after which a batch closes. Unless it is set, {NOTABLE_BATCH_WAIT} if `emit` is notable.",
    )
    commit_interval: float = Field(0.5, gt=0, le=60, description="Seconds between commits.")
    session_timeout: float = Field(20, ge=1, description="Seconds of silence after which a worker loses its share.")
    stall_timeout: float = Field(120, gt=0, description="Seconds without progress after which a worker exits.")
    silence_timeout: float = Field(900, gt=0, description="Seconds after which a quiet exporter raises an alarm.")
    log_format: Literal["auto", "json", "text"] = Field("auto", description="auto is text on a terminal, else JSON.")
