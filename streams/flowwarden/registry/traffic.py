"""Whether a model can read what the exporters are sending."""

from flowwarden.broker import records
from flowwarden.broker.topics import ensure_topics, flow_topics
from flowwarden.errors import UserError
from flowwarden.formats import Decoder
from flowwarden.settings import Settings
from flowwarden_model.model import Model

NEWEST = 20  # messages of each partition


def check_traffic(settings: Settings, model: Model) -> None:
    """Raise if the flow topics have messages, and the newest of them all lack the columns of a table model."""
    if not model.columns:
        return
    ensure_topics(settings, flow_topics(settings))
    messages = [record.value for topic in settings.flow_topics for record in records.read(settings, topic, last=NEWEST)]
    decoded = Decoder(settings, model.columns).decode(messages)
    if decoded.rejected and decoded.flows.is_empty():
        raise UserError(
            f"version {model.version} cannot score the newest records on {', '.join(settings.flow_topics)}: "
            f"{decoded.rejected[0].detail}"
        )
