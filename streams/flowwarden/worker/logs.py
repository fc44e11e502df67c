"""The worker's log: one JSON object a line, or plain text for a person at a terminal."""

import json
import logging
import sys
import time
from datetime import UTC, datetime

REPEAT_AFTER = 30
# Faust logs under the module of our app too.
LIBRARY_LEVELS = dict.fromkeys(("faust", "mode", "flowwarden.worker.agents"), logging.WARNING) | {
    "kafka": logging.CRITICAL
}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class RepeatFilter(logging.Filter):
    """In an outage each of librdkafka's clients reports each failed connection; one line of a kind is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._next: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = record.getMessage().partition(" ")[0]
        if time.monotonic() < self._next.get(kind, 0):
            return False
        self._next[kind] = time.monotonic() + REPEAT_AFTER
        return True


def configure(log_format: str) -> None:
    text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s") if text else JsonFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("librdkafka").addFilter(RepeatFilter())
    for name, level in LIBRARY_LEVELS.items():
        logging.getLogger(name).setLevel(level)
