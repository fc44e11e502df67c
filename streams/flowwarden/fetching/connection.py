"""kafka-python's requests over a plain socket: its own transport copies each fetched byte seven times."""

import socket
from contextlib import ExitStack
from typing import Any

from kafka import errors
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from flowwarden.broker import clients, security
from flowwarden.settings.servers import ServerSettings

LARGEST_RESPONSE = 256 << 20


class Connection:
    """Carries one request at a time. After an OSError or a KafkaError it is of no more use."""

    def __init__(self, settings: ServerSettings, host: str, port: int) -> None:
        self._request: Any = None
        with ExitStack() as opened:
            self._socket = opened.enter_context(socket.create_connection((host, port), clients.CONNECT_TIMEOUT))
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if context := security.kafka_context(settings):
                self._socket = opened.enter_context(context.wrap_socket(self._socket, server_hostname=host))
            self._stream = opened.enter_context(self._socket.makefile("rb"))
            if settings.kafka_sasl:
                self._sign_in(settings)
            self.close = opened.pop_all().close

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, request: Any) -> None:
        request.with_header(client_id=clients.client_id())
        self._socket.sendall(request.encode(header=True, framed=True))
        self._request = request

    def receive(self) -> Any:
        frame = self._read(int.from_bytes(self._read(4)))
        response = self._request.header.get_response_class().decode(memoryview(frame)[4:])  # past the correlation id
        if response.error_code:
            raise errors.for_code(response.error_code)()
        return response

    def _read(self, size: int) -> bytes:
        if size > LARGEST_RESPONSE:
            raise ConnectionError(f"the broker announces a response of {size:,} bytes")
        if len(data := self._stream.read(size)) < size:
            raise ConnectionError("the broker closed the connection")
        return data

    def _sign_in(self, settings: ServerSettings) -> None:
        options = security.for_kafka_python(settings)
        mechanism = get_sasl_mechanism(settings.kafka_sasl)(**options)
        self.send(SaslHandshakeRequest(mechanism=settings.kafka_sasl, version=1))
        self.receive()
        while not mechanism.is_done():
            self.send(SaslAuthenticateRequest(auth_bytes=mechanism.auth_bytes(), version=0))
            mechanism.receive(self.receive().auth_bytes)
