"""kafka-python's requests over a plain socket: its own transport copies each fetched byte seven times."""

import math
import socket
import ssl
import time
from contextlib import ExitStack
from typing import Any

from kafka import errors
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.metadata import ApiVersionsRequest
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from flowwarden.kafka import clients, security
from flowwarden.kafka.fetching.interface import FetcherUnsupported
from flowwarden.kafka.fetching.requests import FETCH, FETCH_VERSION
from flowwarden.settings.servers import ServerSettings

_HEADER_BYTES = 8  # the length, and a correlation id
_SIGN_IN_BYTES = 1 << 16
_WAKE_BYTES = 1 << 20
_TLS_BUFFER_BYTES = 1 << 16  # more than TLS can have taken from the socket and not yet given us
_SESSION_SHARE = 0.75  # of a session's length, after which a new connection is made
_INCOMPATIBILITIES = (
    ssl.SSLCertVerificationError,
    errors.UnsupportedVersionError,
    errors.UnsupportedSaslMechanismError,
    errors.SaslAuthenticationFailedError,
)


class Connection:
    """Carries one request at a time. After an OSError or a KafkaError it is of no more use."""

    def __init__(self, settings: ServerSettings, host: str, port: int) -> None:
        self._session_ends, self._wakes_at = math.inf, 1
        with ExitStack() as opened:
            self._socket = opened.enter_context(socket.create_connection((host, port), clients.CONNECT_TIMEOUT))
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # librdkafka has got in by now, so a refusal here shows a difference between it and us.
            try:
                if context := security.kafka_context(settings):
                    self._socket = opened.enter_context(context.wrap_socket(self._socket, server_hostname=host))
                self._check_versions()
                if settings.kafka_sasl:
                    self._sign_in(settings)
            except _INCOMPATIBILITIES as error:
                raise FetcherUnsupported(f"{host}:{port} does not accept it: {error}") from error
            self.close = opened.pop_all().close

    @property
    def must_sign_in_again(self) -> bool:
        """A broker can limit a session's length, and closes a connection that outlives it."""
        return time.monotonic() > self._session_ends

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, request: Any) -> None:
        request.with_header(client_id=clients.client_id())
        self.send_encoded(request.encode(header=True, framed=True))

    def send_encoded(self, request: bytes) -> None:
        self._socket.sendall(request)

    def receive_into(self, room: memoryview) -> int:
        """Put the answer, without its header, at the start of `room`, and return its length."""
        self._fill(header := memoryview(bytearray(_HEADER_BYTES)))
        if not 0 <= (size := int.from_bytes(header[:4]) - 4) <= len(room):
            raise ConnectionError(f"the broker announces an answer of {size:,} bytes")
        self._fill(room[:size])
        return size

    def _fill(self, room: memoryview) -> None:
        is_large = len(room) > _WAKE_BYTES
        while room:
            if is_large:
                self._wake_at(min(len(room) - _TLS_BUFFER_BYTES, _WAKE_BYTES))
            if not (count := self._socket.recv_into(room)):
                raise ConnectionError("the broker closed the connection")
            room = room[count:]
        self._wake_at(1)

    def _wake_at(self, count: int) -> None:
        """A large answer arrives in many parts, and waking for each costs as much as copying it."""
        if (count := max(count, 1)) != self._wakes_at:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, count)
            self._wakes_at = count

    def _exchange(self, request: Any) -> Any:
        self.send(request)
        self.receive_into(room := memoryview(bytearray(_SIGN_IN_BYTES)))
        response = request.header.get_response_class().decode(room)
        if response.error_code:
            raise errors.for_code(response.error_code)()
        return response

    def _check_versions(self) -> None:
        offered = self._exchange(ApiVersionsRequest(version=0)).api_keys
        versions = {it.api_key: range(it.min_version, it.max_version + 1) for it in offered}
        if FETCH_VERSION not in versions.get(FETCH, ()):
            raise errors.UnsupportedVersionError(f"it lacks version {FETCH_VERSION} of Fetch")

    def _sign_in(self, settings: ServerSettings) -> None:
        options = security.client_options(settings)
        mechanism = get_sasl_mechanism(options["sasl.mechanism"])(
            security_protocol=options["security.protocol"],
            sasl_mechanism=options["sasl.mechanism"],
            sasl_plain_username=options["sasl.username"],
            sasl_plain_password=options["sasl.password"],
        )
        self._exchange(SaslHandshakeRequest(mechanism=settings.kafka_sasl, version=1))
        while not mechanism.is_done():
            answer = self._exchange(SaslAuthenticateRequest(auth_bytes=mechanism.auth_bytes(), version=1))
            mechanism.receive(answer.auth_bytes)
            if answer.session_lifetime_ms > 0:
                self._session_ends = time.monotonic() + _SESSION_SHARE * answer.session_lifetime_ms / 1000
