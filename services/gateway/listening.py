"""Opens a port, for the gateway or for another service's health checks."""

import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aiohttp import web

from berth.shared.errors import BadInput, Failure

HEALTH_PATHS = ("/healthz", "/readyz")

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_GRACE_SECONDS = 0.5  # For long polls and streams. By then, what was being written has been drained.


@dataclass(frozen=True)
class Listen:
    host: str = "127.0.0.1"
    port: int = 0  # Any free one.
    tls: ssl.SSLContext | None = None

    @classmethod
    def parse(cls, address: str, certificate: Path | None = None, key: Path | None = None) -> Self:
        """`HOST:PORT`. Without a host it is the loopback, and never every interface."""
        host, _, port = address.rpartition(":")
        if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 2**16):
            raise BadInput(f"--listen: {address!r} is not HOST:PORT, such as 127.0.0.1:8080")
        return cls(host.strip("[]") or cls.host, int(port), _tls(certificate, key))

    @property
    def is_private(self) -> bool:
        """Whether tokens are safe on their way here."""
        return self.tls is not None or self.host in ("localhost", "::1") or self.host.startswith("127.")


def add_health_checks(app: web.Application, trouble: Callable[[], str]) -> None:
    """`/healthz` says that the process lives, and `/readyz` that it can work, or else what is in the way."""

    async def check(request: web.Request) -> web.Response:
        problem = trouble() if request.path == "/readyz" else ""
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    app.add_routes(web.get(path, check) for path in HEALTH_PATHS)


@asynccontextmanager
async def listening(app: web.Application, listen: Listen) -> AsyncIterator[str]:
    """Gives the URL under which this machine reaches it."""
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    try:
        listener = socket.create_server((listen.host, listen.port), family=family)
    except OSError as error:
        raise Failure(f"cannot listen on {listen.host}:{listen.port}: {error.strerror}") from None
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_GRACE_SECONDS)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=listen.tls, backlog=1024).start()
        host = _LOOPBACK_FOR.get(listen.host, listen.host)
        yield f"http{'s' if listen.tls else ''}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    finally:
        await runner.cleanup()


def _tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key:
            raise BadInput("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise BadInput(f"cannot load --tls-cert and --tls-key: {error}") from None
    return context
