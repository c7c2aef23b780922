"""The client's way over HTTP."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from berth.shared.bus import Unavailable
from berth.shared.client.api import Call
from berth.shared.client.client import Transport
from berth.shared.errors import BadInput, Failure
from berth.shared.telemetry import redact


class HttpTransport(Transport):
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url = session, url.rstrip("/")
        self._has_connected = False  # Until then, a refused connection is a wrong address and no restart.

    async def send(self, call: Call[Any, Any], body: bytes, headers: Mapping[str, str], seconds: float) -> bytes:
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=seconds)
        try:
            async with self._session.post(
                self._url + call.path, data=body, headers=headers, timeout=timeout, allow_redirects=False
            ) as response:
                self._has_connected = True
                return await response.read()
        except aiohttp.InvalidURL:
            raise BadInput(redact(f"{self._url} is not a URL, such as http://127.0.0.1:8080")) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            hopeless = isinstance(error, aiohttp.ClientConnectorError) and not self._has_connected
            raise (Failure if hopeless else Unavailable)(redact(f"no answer from {self._url}: {error}")) from None


@asynccontextmanager
async def over_http(url: str, token: str) -> AsyncIterator[Transport]:
    if "@" in url:
        raise BadInput("a server's URL takes no user or password: give the token in BERTH_TOKEN")
    if not (token.isascii() and token.isprintable()):
        raise BadInput("the token has characters that no token has")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    async with aiohttp.ClientSession(headers=headers) as session:
        yield HttpTransport(session, url)
