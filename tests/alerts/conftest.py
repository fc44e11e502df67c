from dataclasses import replace

import pytest

import flowwarden_model


@pytest.fixture(scope="session")
def shipped():
    return flowwarden_model.load(device="cpu")


@pytest.fixture(scope="session")
def wary(shipped):
    """Calls every flow an attack, and has no second opinion."""
    return replace(shipped, threshold=0.0, ensemble=None)
