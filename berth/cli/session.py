"""A command's blocking way to a running Berth, or to a record that answers as one would."""

import asyncio
import os
import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from berth.shared.bus import Route
from berth.shared.client import Client, api, connect
from berth.shared.client.api import Call, Reply, Request
from berth.shared.client.remote_log import RemoteLog
from berth.shared.clock import Instant
from berth.shared.errors import BadInput
from berth.shared.log import LogError
from berth.shared.log.reader import Reader
from berth.shared.log.snapshots import collector_paused

if TYPE_CHECKING:
    from berth.shared.log.store import Store


class Session(ABC):
    @abstractmethod
    def log(self) -> Reader: ...

    @abstractmethod
    def call(self, call: Call[Request, Reply], request: Request, request_id: str = "") -> Reply: ...

    def start_time(self) -> Instant:
        return self.log().start_time()

    def answers(self, call: Call[Request, Reply], request: Request, deadline: float = inf) -> Iterator[Reply]:
        """A listing, and then a new one whenever the log has grown, until that `time.monotonic`."""
        yield self.call(call, request)

    @abstractmethod
    def pages(self, query: api.EventsQuery) -> Iterator[list[Raw]]:
        """Events as they happen, with an empty page every few seconds if none does. A record has none to come."""


class LiveSession(Session):
    def __init__(self, runner: asyncio.Runner, client: Client) -> None:
        self._runner, self._client = runner, client

    def log(self) -> Reader:
        return RemoteLog(self._ask_journal)

    def call(self, call: Call[Request, Reply], request: Request, request_id: str = "") -> Reply:
        return self._runner.run(self._client.call(call, request, request_id))

    def answers(self, call: Call[Any, Any], request: Any, deadline: float = inf) -> Iterator[Any]:
        while True:
            began = time.monotonic()
            listing = self.call(call, request)
            yield listing
            # A long listing is asked for seldom, so that watching takes little of the gateway's time.
            time.sleep(max(0, min(4 * (time.monotonic() - began), deadline - time.monotonic())))
            if not self._grows(listing.seq, deadline):
                return

    def _grows(self, seq: int, deadline: float) -> bool:
        while (left := deadline - time.monotonic()) > 0:
            if self.call(api.STATUS, api.StatusQuery(seq, min(left, api.MAX_WAIT_SECONDS))).seq != seq:
                return True
        return False

    def pages(self, query: api.EventsQuery) -> Iterator[list[Raw]]:
        pages = self._client.pages(query)

        async def next_page() -> list[Raw]:
            return await anext(pages)

        while True:
            yield self._runner.run(next_page())

    def _ask_journal(self, route: Route[Any, Any], request: Any) -> Any:
        return self.call(api.LOG_CALLS[route.subject], request)


class RecordSession(Session):
    def __init__(self, log: Reader) -> None:
        self._log = log

    def log(self) -> Reader:
        return self._log

    def call(self, call: Call[Any, Any], request: Any, request_id: str = "") -> Any:
        from berth.services.gateway.answers import answer_from_log

        return answer_from_log(self._log, call, request)

    def pages(self, query: api.EventsQuery) -> Iterator[list[Raw]]:
        return iter(())


@contextmanager
def live_session(url: str, token: str) -> Iterator[Session]:
    connection = AsyncExitStack()
    with asyncio.Runner() as runner:
        client = runner.run(connection.enter_async_context(connect(url, token, user=os.environ.get("USER", ""))))
        try:
            yield LiveSession(runner, client)
        finally:
            runner.run(connection.aclose())


@contextmanager
def record_session(path: Path) -> Iterator[Session]:
    with collector_paused(), open_record(path) as store:
        yield RecordSession(store)


def open_record(path: Path) -> "Store":
    from berth.shared.log.store import Store

    try:
        return Store.open(path)
    except LogError:
        if path.suffix not in (".json", ".yaml", ".yml") or not path.exists():
            raise
    recording = shlex.join(["berth", "simulate", "-f", str(path), "--until", "0s", "--record", f"{path.stem}.db"])
    raise BadInput(f"{path} is not a log. To ask about manifests or a dump, record them first: {recording}")
