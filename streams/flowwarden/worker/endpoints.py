"""/metrics, /healthz and /readyz, on a thread of their own so that they answer while scoring is stuck."""

import errno
import logging
import socket
import threading
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from flowwarden.errors import UserError
from flowwarden.settings import Settings
from flowwarden.worker.health import Health

SPARE_PORTS = 256

log = logging.getLogger(__name__)


def serve(settings: Settings, health: Health) -> None:
    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    super().do_GET()
                case "/healthz":
                    self._answer(health.stall)
                case "/readyz":
                    self._answer(health.not_ready or health.stall)
                case _:
                    self.send_error(404)

        def _answer(self, problem: str | None) -> None:
            self.send_response(503 if problem else 200)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{problem or 'ok'}\n".encode())

    host, _, first = settings.http.rpartition(":")

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    # Several workers on a host must start with no settings, so the default port gives way. A chosen one does not.
    tries = 1 if "http" in settings.model_fields_set else SPARE_PORTS
    for port in range(int(first), int(first) + tries):
        try:
            server = Server((host.strip("[]"), port), Handler)
        except (OSError, OverflowError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE and tries > 1:
                continue
            raise UserError(f"cannot listen on {settings.http}: {error}; choose another with --http") from None
        threading.Thread(target=server.serve_forever, args=(60,), name="http", daemon=True).start()
        log.info("metrics and health checks are at http://%s:%d", host, server.server_port)
        return
    raise UserError(f"{SPARE_PORTS} ports from {settings.http} on are taken; choose another with --http")
