"""A connection to NATS that comes back by itself."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from nats import errors
from nats.aio.client import Client

from berth.shared.bus import Unavailable
from berth.shared.errors import BadInput
from berth.shared.telemetry import redact

log = logging.getLogger(__name__)

NATS_ERRORS = errors.Error, OSError  # OSError takes in time-outs.


@asynccontextmanager
async def connected(urls: str, patience: float) -> AsyncIterator[Client]:
    """`urls` has commas between servers. Raises Unavailable if none lets it in within `patience` seconds."""
    client = Client()
    try:
        await _connect(client, [url.strip() for url in urls.split(",")], patience)
        yield client
    finally:
        with suppress(*NATS_ERRORS):
            async with asyncio.timeout(2):
                await client.close()


@contextmanager
def cancellable() -> Iterator[None]:
    """Around a call to the library, which swallows a cancellation that comes as it flushes or as its answer does."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


async def _connect(client: Client, servers: list[str], patience: float) -> None:
    parsed = [_parsed(server) for server in servers]
    last_trouble = ""
    # The last attempt need not tell the cause: a server that refuses a password may reset the connection as it says so.
    obstacles: set[str] = set()

    async def note_trouble(error: Exception) -> None:
        nonlocal last_trouble
        trouble = redact(str(error) or type(error).__name__)
        if not client.stats["in_msgs"] + client.stats["out_msgs"]:
            obstacles.add(trouble)
        elif trouble != last_trouble:
            log.warning("trouble with NATS: %s", trouble)
        last_trouble = trouble

    connecting = client.connect(
        servers,
        name="berth",
        tls=_tls(servers),
        **_credentials(parsed[0]),
        no_echo=True,  # Within a process, messages go by reference.
        error_cb=note_trouble,
        max_reconnect_attempts=-1,
        reconnect_time_wait=0.2,  # type: ignore[arg-type]
        connect_timeout=2,
        ping_interval=1,  # A server that hangs is left within about three seconds.
        max_outstanding_pings=2,
        flush_timeout=5,
    )
    try:
        await _within(patience, connecting)
    except NATS_ERRORS as error:
        causes = "; ".join(sorted(obstacles)) or redact(str(error))
        addresses = ", ".join(server.netloc.rpartition("@")[2] for server in parsed)
        raise Unavailable(f"cannot reach NATS at {addresses}: {causes}") from None


async def _within(seconds: float, attempts: Coroutine[Any, Any, None]) -> None:
    """The library may swallow a cancellation, and would then go on trying for ever."""
    task = asyncio.create_task(attempts)
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        while task.cancel():
            await asyncio.wait([task], timeout=0.1)
    if task.cancelled():
        raise TimeoutError("it does not answer")
    task.result()


def _parsed(url: str) -> SplitResult:
    """The error does not quote it, since there is no telling which part of a malformed URL is the password."""
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"nats://{url}")
        if parts.hostname and parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment:
            return parts
    raise BadInput("a NATS URL reads nats://USER:PASSWORD@HOST:PORT, with the password percent-encoded")


def _credentials(server: SplitResult) -> dict[str, Any]:
    """The library would send them still percent-encoded."""
    if server.username is None:
        return {}
    if server.password is None:
        return {"token": unquote(server.username)}
    return {"user": unquote(server.username), "password": unquote(server.password)}


def _tls(servers: list[str]) -> ssl.SSLContext | None:
    """With an authority, a certificate or a tls:// URL, TLS is required."""
    authority, certificate, key = (os.environ.get(f"BERTH_NATS_{name}") or None for name in ("CA", "CERT", "KEY"))
    if not (authority or certificate or any(server.startswith("tls://") for server in servers)):
        return None
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key)
    except OSError as error:
        raise BadInput(f"cannot load the files in BERTH_NATS_CA, _CERT and _KEY: {error}") from None
    return context
