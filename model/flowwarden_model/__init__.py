"""Features, the MGNN, and the methods around it. Tables in, arrays out; nothing here knows Kafka or Redis."""

import os
from pathlib import Path

from flowwarden_model.model import Model

SHIPPED = Path(__file__).with_name("shipped.safetensors")


def load(path: str | os.PathLike[str] | None = None, device: str = "auto") -> Model:
    """The model in a file or, with no path, the shipped flow model."""
    return Model.load(path or SHIPPED).on(device)
