"""The client's way over NATS. It needs no more than the right to request on `berth.api.>`."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from berth.shared.bus import Bus, Message
from berth.shared.bus.nats import connect
from berth.shared.client.api import Call
from berth.shared.client.client import Transport

_CONNECT_SECONDS = 3


class BusTransport(Transport):
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    async def send(self, call: Call[Any, Any], body: bytes, headers: Mapping[str, str], seconds: float) -> bytes:
        return (await self._bus.request(call.route, Message(body, headers), seconds)).data


@asynccontextmanager
async def over_nats(urls: str) -> AsyncIterator[Transport]:
    async with connect(urls, _CONNECT_SECONDS) as bus:
        yield BusTransport(bus)
