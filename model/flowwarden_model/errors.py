"""The error that the model package raises for anything that its caller can fix."""


class ModelError(ValueError):
    """A model file, a table or a device that cannot be used; the message names the cause."""
