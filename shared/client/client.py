"""A typed client, over HTTP or NATS."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from itertools import count
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from msgspec import Raw, json, structs

from berth.shared.bus import Unavailable
from berth.shared.client import api
from berth.shared.client.api import Call, Manifest, Reply, Request
from berth.shared.client.errors import check_size, decode_reply
from berth.shared.client.rows import PodRow, WorkloadRow

_RETRY_SECONDS = 0.25
_WRITE_SECONDS = 5  # Of a first attempt. Each further one gets as much again.
_READ_SECONDS = 60
_SLOWEST_BYTES_PER_SECOND = 2**18


class Transport(ABC):
    @abstractmethod
    async def send(self, call: Call[Any, Any], body: bytes, headers: Mapping[str, str], seconds: float) -> bytes:
        """The body of the reply, which may be a refusal. Raises Unavailable if another try may help."""


class Client:
    """Rides out a failover: for `patience` seconds it retries, in such a way that a request applies once.

    Its methods raise `Refused`, or `Unavailable` when that time is up.
    """

    def __init__(self, transport: Transport, user: str = "", patience: float = 10) -> None:
        self._transport, self._patience = transport, patience
        self._headers = {api.USER: quote(user, safe="@")} if user else {}

    async def apply(self, *objects: Manifest, request_id: str = "") -> api.Receipt:
        """Give a `request_id` of your own to retry safely after this process has died."""
        return await self.call(api.APPLY, _as_list(objects), request_id)

    async def delete(self, *objects: Manifest, request_id: str = "") -> api.Receipt:
        return await self.call(api.DELETE, _as_list(objects), request_id)

    async def workloads(self, **query: str) -> list[WorkloadRow]:
        """The arguments are the fields of `api.ListQuery`."""
        return (await self.call(api.WORKLOADS, api.ListQuery(**query))).workloads

    async def pods(self, **query: str) -> list[PodRow]:
        return (await self.call(api.PODS, api.ListQuery(**query))).pods

    async def follow(self, after: int = 0, **filters: Any) -> AsyncIterator[dict[str, Any]]:
        """Each event after that seq, once and in order, for ever. The filters are those of `api.EventsQuery`."""
        async for page in self.pages(api.EventsQuery(after=after, **filters)):
            for event in page:
                yield json.decode(event)

    async def pages(self, query: api.EventsQuery) -> AsyncIterator[list[Raw]]:
        """As `follow`, with the events still in JSON. A page is empty if nothing happened for a while."""
        while True:
            page = await self.call(api.EVENTS, structs.replace(query, wait=api.MAX_WAIT_SECONDS / 4))
            yield page.events
            query = structs.replace(query, after=page.after)

    async def call(self, call: Call[Request, Reply], request: Request, request_id: str = "") -> Reply:
        body, headers = json.encode(request), self._headers
        check_size(len(body), call.max_bytes)
        seconds: float = _READ_SECONDS
        if call.writes:
            headers = headers | {api.REQUEST_ID: quote(request_id) or uuid4().hex}
            seconds = _WRITE_SECONDS + len(body) / _SLOWEST_BYTES_PER_SECOND
        clock, deadline, attempts = asyncio.get_running_loop().time, None, count(1)
        while True:
            try:
                reply = await self._transport.send(call, body, headers, seconds * next(attempts))
                return decode_reply(reply, call.reply)
            except Unavailable:
                deadline = deadline or clock() + self._patience
                if clock() >= deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)


@asynccontextmanager
async def connect(url: str, token: str = "", *, user: str = "", patience: float = 10) -> AsyncIterator[Client]:
    """To a gateway's http:// or https:// URL, with a token, or else to NATS. `user` goes into each event's `by`."""
    if url.startswith(("http://", "https://")):
        from berth.shared.client.http import over_http

        opened = over_http(url, token)
    else:
        from berth.shared.client.nats import over_nats

        opened = over_nats(url)
    async with opened as transport:
        yield Client(transport, user, patience)


def _as_list(objects: tuple[Manifest, ...]) -> Manifest:
    return {"apiVersion": "v1", "kind": "List", "items": objects}
