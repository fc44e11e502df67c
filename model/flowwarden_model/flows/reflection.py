"""The one definition of a record that may belong to a reflection attack, in which the victim's address is forged."""

from typing import Any

import numpy as np

from flowwarden_model.flows.headers import UDP
from flowwarden_model.flows.ports import NO_PORT, REFLECTORS

# By port, the mean packet size from which an answer is long. Ordinary DNS answers are often large; NetBIOS and SSDP
# amplify by many answers of moderate size.
_LONG_FROM = np.where(REFLECTORS, np.float32(400), np.float32(np.inf))
_LONG_FROM[[53, 137, 1900]] = 1200, 200, 250


def is_reflected(header: Any, packet_size: Any) -> Any:
    """A one-way record of a long answer from a reflector service. Its receiver may never have asked."""
    return header["reply"] & (header["protocol"] == UDP) & (packet_size >= _LONG_FROM[header["service_port"]])


def is_fragment(header: Any) -> Any:
    """A UDP record that lacks a port: only the first fragment of a long datagram has them."""
    return header["protocol"] == UDP and (header["client_port"] % NO_PORT == 0 or header["service_port"] % NO_PORT == 0)
