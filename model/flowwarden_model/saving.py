"""Writes a file so that no reader ever sees half of it."""

import os
import uuid
from pathlib import Path


def replace_file(path: str | os.PathLike[str], content: bytes) -> None:
    partial = Path(f"{path}.{uuid.uuid4().hex[:8]}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
