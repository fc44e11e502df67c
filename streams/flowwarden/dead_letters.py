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
    partition: int
    offset: int

    @classmethod
    def of(cls, record: Any) -> "Note":
        """Read it back from a kafka-python record."""
        headers = dict(record.headers)
        reason, detail, topic, partition, offset = (
            (headers.get(PREFIX + field.name) or b"").decode(errors="replace") for field in fields(cls)
        )
        return cls(reason, detail, topic, int(partition or -1), int(offset or -1))


def send(sender: Sender, message: Message, rejected: Rejected) -> None:
    place = message.topic() or "", message.partition() or 0, message.offset() or 0
    note = Note(rejected.reason, rejected.detail[:LONGEST_DETAIL], *place)
    ours = [(PREFIX + name, str(value).encode(errors="replace")) for name, value in asdict(note).items()]
    try:
        theirs = list(message.headers() or ())
    except (UnicodeDecodeError, SystemError):  # the client cannot hand over a header whose name is not text
        theirs = []
    sender.send([message.value()], key=message.key(), headers=[*theirs, *ours])
