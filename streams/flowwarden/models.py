"""Opens the model that a command or a worker is to use."""

from pathlib import Path

import flowwarden_model
from flowwarden.errors import UserError
from flowwarden_model.model import Model, ModelError


def open_model(path: Path | None = None, device: str = "auto") -> Model:
    """The model in a file or, with no path, the shipped one."""
    try:
        return flowwarden_model.load(path, device)
    except ModelError as error:
        raise UserError(str(error)) from None
