"""A port that leads to a local server and holds back each of its answers, as distance or a busy server would."""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

from flowwarden.stack.daemon import LOOPBACK


@contextmanager
def slow_link(port, delay):
    """Yields the host:port to use in place of the server's."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((LOOPBACK, port)) as server:
                answers = threading.Thread(target=_forward, args=(server, self.request, delay), daemon=True)
                answers.start()
                _forward(self.request, server, 0)
                answers.join()

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Relay) as link:
        link.daemon_threads = True
        threading.Thread(target=link.serve_forever, daemon=True).start()
        try:
            yield f"{LOOPBACK}:{link.server_address[1]}"
        finally:
            link.shutdown()


def _forward(source, target, delay):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            time.sleep(delay)
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
