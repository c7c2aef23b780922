"""Calls to the API server. They wait out throttling and renew credentials; every other failure is an ApiError."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from pathlib import Path
from typing import Self

import aiohttp
import msgspec
from msgspec import Struct, json
from yarl import URL

from berth.services.bridge.api.credentials import BadCredentials, Credentials, load_credentials

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON = "application/json"

ATTEMPTS = 10
CALL_TIMEOUT = aiohttp.ClientTimeout(total=90)  # The server gives up after 60 s.
UNANSWERED = 0


class ApiError(Exception):
    """With the status UNANSWERED or 5xx, a write may or may not have been made."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def stale(self) -> bool:
        """The object has changed or gone, and its watch is about to say so."""
        return self.status in (404, 409)

    @property
    def refused(self) -> bool:
        """By validation, admission or authorization, so the same call will fail again."""
        return self.status in (400, 403, 422)


class Withheld(ApiError):
    """A write that was never sent."""

    def __init__(self) -> None:
        super().__init__(UNANSWERED, "this process may not write to the cluster")


class Status(Struct):
    code: int = 500
    message: str = ""


class Api:
    """`may_write` is asked just before each write, so that a reader or a deposed leader makes none."""

    def __init__(self, kubeconfig: Path | None, may_write: Callable[[], bool] = lambda: False) -> None:
        self.may_write = may_write
        self._kubeconfig = kubeconfig
        self._renewing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._credentials = await load_credentials(self._kubeconfig)
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            headers={"User-Agent": "berth", "Accept": JSON, "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 18,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def call(self, method: str, target: str, body: object = None, content_type: str = JSON) -> bytes:
        """`target` is a path and a query, quoted already."""
        data = None if body is None else json.encode(body)
        try:
            async with await self._open(method, target, data, content_type, CALL_TIMEOUT) as response:
                return await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise _unanswered(error) from None

    async def stream(self, target: str, silence_seconds: float) -> AsyncGenerator[bytes]:
        """The answer in runs of whole lines. It ends quietly if the server cuts it short, as in a burst."""
        timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=silence_seconds)
        try:
            async with await self._open("GET", target, None, JSON, timeout) as response:
                rest = b""
                async for chunk in response.content.iter_any():
                    lines, _, rest = (rest + chunk).rpartition(b"\n")
                    if lines:
                        yield lines
        except aiohttp.ClientPayloadError:
            return
        except (aiohttp.ClientError, OSError) as error:
            raise _unanswered(error) from None

    async def _open(
        self, method: str, target: str, data: bytes | None, content_type: str, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        if time.time() >= self._credentials.expires:
            await self._renew(self._credentials)
        for attempt in range(ATTEMPTS):
            if method != "GET" and not self.may_write():
                raise Withheld
            credentials = self._credentials
            response = await self._http.request(
                method,
                URL(credentials.server + target, encoded=True),
                data=data,
                headers={"Content-Type": content_type, **credentials.headers},
                ssl=credentials.tls,
                server_hostname=credentials.server_name,
                proxy=credentials.proxy,
                timeout=timeout,
                allow_redirects=False,
            )
            if response.status < 300:
                return response
            error = ApiError(response.status, _message(await response.read()))
            wait = response.headers.get("Retry-After", "")
            if response.status == 401 and attempt == 0:
                await self._renew(credentials)
            elif response.status == 429 and wait.isdigit():  # Without the header, it is a disruption budget's no.
                await asyncio.sleep(int(wait))
            else:
                break
        raise error

    async def _renew(self, spent: Credentials) -> None:
        async with self._renewing:
            if self._credentials is spent:
                try:
                    self._credentials = await load_credentials(self._kubeconfig)
                except BadCredentials as error:
                    raise ApiError(401, str(error)) from None


def _unanswered(error: Exception) -> ApiError:
    return ApiError(UNANSWERED, f"the API server did not answer: {str(error) or type(error).__name__}")


def _message(answer: bytes) -> str:
    try:
        return json.decode(answer, type=Status).message
    except msgspec.DecodeError:
        return answer[:200].decode(errors="replace")
