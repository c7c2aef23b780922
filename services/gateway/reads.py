"""Answers every call that only reads, for a running Berth and for a record alike."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import structs

from berth.services.gateway.answers import answer_from_log, answer_from_view
from berth.services.gateway.feed import page_of
from berth.services.gateway.history import view_as_of, view_at
from berth.services.gateway.view import LiveView, View
from berth.shared.bus import Bus, Reply, Request, Route, Unavailable
from berth.shared.client import api
from berth.shared.client.remote_log import RemoteLog
from berth.shared.errors import NotFound
from berth.shared.kube.meta import Key
from berth.shared.log import protocol
from berth.shared.log.client import TIMEOUT
from berth.shared.log.reader import Reader
from berth.shared.shell import Follower

Answer = TypeVar("Answer")
Why = Callable[[Reader, Key, str], object]
"""Given a log, a workload and a WHEN. It takes the other services' code, so the engine hands it in."""

_SETTLING_SECONDS = 2
_JOURNAL_ROUTES: dict[api.Call[Any, Any], Route[Any, Any]] = {
    api.LOG_CALLS[route.subject]: route
    for route in (protocol.READ, protocol.LOCATE, protocol.FIND_SNAPSHOT, protocol.SEARCH)
}


class Reads(ABC):
    def __init__(self, why: Why) -> None:
        self._why = why
        # Not the loop's own pool: these threads wait for the journal, which may be in this process and need that pool.
        self._threads = ThreadPoolExecutor(4, thread_name_prefix="reads")

    @staticmethod
    def of_record(log: Reader, why: Why) -> "Reads":
        return _RecordReads(log, why)

    @property
    @abstractmethod
    def view(self) -> View:
        """The present. Do not keep it across an `await`."""

    @abstractmethod
    async def reached(self, seq: int, seconds: float) -> bool:
        """Waits at most that long for the view to get there."""

    @abstractmethod
    def _open_log(self) -> Reader: ...

    async def on_log(self, question: Callable[[Reader], Answer]) -> Answer:
        return await asyncio.get_running_loop().run_in_executor(self._threads, question, self._open_log())

    async def view_at(self, when: str) -> View:
        return await self.on_log(lambda log: view_as_of(log, when)) if when else self.view

    async def why(self, query: api.WhyQuery) -> object:
        return await self.on_log(lambda log: self._why(log, query.key, query.at))

    async def events(self, query: api.EventsQuery) -> api.Events:
        clock = asyncio.get_running_loop().time
        deadline = clock() + query.wait
        while True:
            page = await self._page(query)
            if page.events or clock() >= deadline or not await self.reached(page.after + 1, deadline - clock()):
                return page
            query = structs.replace(query, after=page.after)

    async def answer(self, call: api.Call[Any, Any], query: Any) -> object:
        if call is api.EVENTS:
            return await self.events(query)
        if call is api.WHY:
            return await self.why(query)
        if call in _JOURNAL_ROUTES:
            raise NotFound("no journal runs here: read this record with --record")
        if call is api.STATUS and query.wait:
            await self.reached(query.after + 1, query.wait)
        view = self.view
        if getattr(query, "at", "") or (call is api.REPLAY and isinstance(view, LiveView) and not view.is_whole):
            return await self.on_log(lambda log: answer_from_log(log, call, query))
        return answer_from_view(view, call, query)

    async def _page(self, query: api.EventsQuery) -> api.Events:
        head = self.view.position
        return await self.on_log(lambda log: page_of(log, query, head))


class _RecordReads(Reads):
    def __init__(self, log: Reader, why: Why) -> None:
        super().__init__(why)
        self._log, self._view = log, view_at(log)

    @property
    def view(self) -> View:
        return self._view

    async def reached(self, seq: int, seconds: float) -> bool:
        await asyncio.sleep(seconds if seq > self._view.position else 0)
        return seq <= self._view.position

    def _open_log(self) -> Reader:
        return self._log


class LiveReads(Reads):
    def __init__(self, bus: Bus, follower: Follower, why: Why) -> None:
        super().__init__(why)
        self._bus, self._follower = bus, follower

    @property
    def view(self) -> LiveView:
        if not (self._follower.log and self._follower.ready.is_set()):
            raise Unavailable("the gateway is still reading the log")
        return self._follower[LiveView]

    async def reached(self, seq: int, seconds: float) -> bool:
        return await self._until(lambda: self._follower.position >= seq, seconds)

    async def answer(self, call: api.Call[Any, Any], query: Any) -> object:
        if route := _JOURNAL_ROUTES.get(call):
            return await self._bus.request(route, query, TIMEOUT)
        if call not in (api.EVENTS, api.STATUS):
            submitted = self.view.last_submitted  # So that a workload shows as soon as `apply` has returned.
            await self._until(lambda: self.view.last_answered >= submitted, _SETTLING_SECONDS)
        return await super().answer(call, query)

    async def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._follower.moved()
        return condition()

    def _open_log(self) -> Reader:
        loop = asyncio.get_running_loop()

        def ask(route: Route[Request, Reply], request: Request) -> Reply:
            return asyncio.run_coroutine_threadsafe(self._bus.request(route, request, TIMEOUT), loop).result()

        return RemoteLog(ask)
