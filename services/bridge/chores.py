"""Writes to the cluster, made in the background. What is still wanted after a failure is asked for again."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import NamedTuple

from berth.services.bridge.api.client import UNANSWERED, ApiError
from berth.services.bridge.worklist import Worklist
from berth.shared.kube.meta import Key
from berth.shared.shell.runner import race

FIRST_PAUSE_SECONDS = 0.05
MAX_PAUSE_SECONDS = 5.0
ECHO_SECONDS = 5.0
"""How long a write is not repeated, while its watch has yet to show it."""

log = logging.getLogger(__name__)


class NotYet(Exception):
    """Another controller has to act first."""


class Chore(NamedTuple):
    name: Hashable  # One that has the name of another that is under way, or pausing, is dropped.
    workload: Key  # It is looked at again afterwards.
    do: Callable[[], Awaitable[object]]
    pause_seconds: float = ECHO_SECONDS  # After a success.


class Chores:
    def __init__(self, work: Worklist, workers: int, per_second: float | None = None) -> None:
        self._work, self._workers = work, workers
        self._interval = workers / per_second if per_second else 0
        self._queue: asyncio.Queue[Chore] = asyncio.Queue()
        self._taken: set[Hashable] = set()
        self._undone: dict[Hashable, float] = {}  # When each that is queued or under way was asked for, oldest first.
        self._failures: dict[Hashable, int] = {}

    @property
    def backlog(self) -> int:
        return self._queue.qsize()

    @property
    def lag_seconds(self) -> float:
        now = time.monotonic()
        return now - next(iter(self._undone.values()), now)

    def add(self, chore: Chore) -> None:
        if chore.name not in self._taken:
            self._taken.add(chore.name)
            self._undone[chore.name] = time.monotonic()
            self._queue.put_nowait(chore)

    async def run(self) -> None:
        await race(*(self._serve() for _ in range(self._workers)))

    async def _serve(self) -> None:
        while True:
            chore = await self._queue.get()
            pause = await self._try(chore)
            del self._undone[chore.name]
            if pause:
                asyncio.get_running_loop().call_later(pause, self._finish, chore)
            else:
                self._finish(chore)
            if self._interval:
                await asyncio.sleep(self._interval)

    async def _try(self, chore: Chore) -> float:
        failures = self._failures.pop(chore.name, 0)
        try:
            await chore.do()
            return chore.pause_seconds
        except NotYet:
            pass
        except ApiError as error:
            if not (failures or error.stale or error.status == UNANSWERED):
                log.warning("a write for %s failed: %s", chore.workload, error)
        except Exception:
            log.exception("a write for %s failed", chore.workload)
            return MAX_PAUSE_SECONDS
        self._failures[chore.name] = failures + 1
        return min(FIRST_PAUSE_SECONDS * 2.0 ** min(failures, 10), MAX_PAUSE_SECONDS)

    def _finish(self, chore: Chore) -> None:
        self._taken.remove(chore.name)
        self._work.add(chore.workload)
        if chore.name in self._failures:
            asyncio.get_running_loop().call_later(MAX_PAUSE_SECONDS, self._forgive, chore.name)

    def _forgive(self, name: Hashable) -> None:
        if name not in self._taken:
            self._failures.pop(name, None)
