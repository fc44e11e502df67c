"""A dead letter is the original message, whole, with its reason and origin in headers."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from confluent_kafka import Message

from flowwarden.broker.sender import Sender
from flowwarden.formats import Rejected

PREFIX = "flowwarden."
LONGEST_DETAIL = 1000


@dataclass(frozen=True)
class Note:
    reason: str
    detail: str
    topic: str
    partition: str
    offset: str

    @classmethod
    def of(cls, record: Any) -> "Note":
        """Read it back from a kafka-python record."""
        headers = dict(record.headers)
        return cls(*((headers.get(PREFIX + field.name) or b"").decode(errors="replace") for field in fields(cls)))


def send(sender: Sender, message: Message, rejected: Rejected) -> None:
    place = str(message.topic()), str(message.partition()), str(message.offset())
    note = Note(rejected.reason, rejected.detail[:LONGEST_DETAIL], *place)
    ours = [(PREFIX + name, text.encode(errors="replace")) for name, text in asdict(note).items()]
    try:
        theirs = list(message.headers() or ())
    except (UnicodeDecodeError, SystemError):  # the client cannot hand over a header whose name is not text
        theirs = []
    sender.send([message.value()], key=message.key(), headers=[*theirs, *ours])
