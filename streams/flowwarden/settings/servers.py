"""Where Kafka and Redis are, how to sign in to them, and the topics."""

from pathlib import Path
from typing import Literal

from pydantic import Field, FilePath, SecretStr

from flowwarden.settings.section import Listed, Section

DAY = 86_400


class ServerSettings(Section):
    kafka: Listed[str] = Field(("127.0.0.1:9092",), min_length=1, description="Kafka brokers, as host:port.")
    kafka_tls: bool = Field(False, description="Use TLS to Kafka. Certificates and host names are verified.")
    kafka_ca: FilePath | None = Field(None, description="PEM authorities for Kafka, instead of the system's.")
    kafka_cert: FilePath | None = Field(None, description="PEM client certificate, for mutual TLS to Kafka.")
    kafka_key: FilePath | None = Field(None, description="PEM key of that certificate.")
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = Field(None, description="SASL mechanism.")
    kafka_username: str | None = Field(None, description="SASL user name.")
    kafka_password: SecretStr | None = Field(None, description="SASL password.")
    redis: SecretStr = Field(
        SecretStr("redis://127.0.0.1:6379/0"), description="Redis URL; rediss:// for TLS, user@ for an ACL user."
    )
    redis_password: SecretStr | None = Field(None, description="Redis password, if the URL has none.")
    redis_ca: FilePath | None = Field(None, description="PEM authorities for Redis, instead of the system's.")
    redis_cert: FilePath | None = Field(None, description="PEM client certificate, for mutual TLS to Redis.")
    redis_key: FilePath | None = Field(None, description="PEM key of that certificate.")

    flow_topics: Listed[str] = Field(("flows",), min_length=1, description="Topics that exporters write to.")
    alert_topic: str = Field("alerts", description="Topic for alerts.")
    incident_topic: str = Field("incidents", description="Topic for incidents.")
    dead_letter_topic: str = Field("flows-dead-letter", description="Topic for messages that cannot be read.")
    decision_topic: str = Field(
        "flowwarden-decisions",
        description="Compacted topic of activations, labels and suppressions; also the prefix of our Redis keys.",
    )
    group: str = Field("flowwarden", description="Consumer group of the workers, and prefix of their internal topics.")
    partitions: int = Field(12, ge=1, description="Partitions of a topic that we create.")
    replication: int = Field(3, ge=1, description="Replicas of a topic that we create; at most one for each broker.")
    retention: int = Field(7 * DAY, ge=60, description="Seconds that a topic that we create keeps a record.")
    state_dir: Path = Field(
        Path("~/.local/state/flowwarden"), description="Folder for copies of model versions, which outlive Redis."
    )
