"""Starting long-running parts together, and stopping them in order."""

import asyncio
import logging
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from berth.shared.clock import Instant

DRAIN_SECONDS = 8  # For all the parts of a process together. Docker kills after 10.

Clock = Callable[[], Instant]


def wall_clock() -> Instant:
    return time.time_ns() // 1000


class Runner(ABC):
    def __init__(self) -> None:
        self.ready = asyncio.Event()  # It takes work, or stands by.

    @abstractmethod
    async def run(self) -> None:
        """Until it is cancelled. It outlasts any outage of the bus or the database."""

    def hindrance(self) -> str:
        """What keeps it from working, if anything. Anyone may ask, so it gives no details."""
        return "" if self.ready.is_set() else "is starting"

    async def drain(self) -> None:  # noqa: B027
        """Finishes what is in flight and hands over, while `run` is still running."""


@asynccontextmanager
async def running(*runners: Runner) -> AsyncIterator[None]:
    """Starts each once the one before is ready, and drains them from last to first. So the journal comes first."""
    async with task_group() as group:
        tasks: dict[Runner, asyncio.Task[None]] = {}
        try:
            for runner in runners:
                tasks[runner] = group.create_task(runner.run())
                await runner.ready.wait()
            yield
        finally:
            if not any(task.done() for task in tasks.values()):  # Or else one has failed, and takes the rest with it.
                await _drain(tasks)
            for task in tasks.values():
                task.cancel()


async def _drain(tasks: dict[Runner, asyncio.Task[None]]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(DRAIN_SECONDS):
            for runner, task in reversed(tasks.items()):
                await runner.drain()
                task.cancel()
                await asyncio.wait([task])


async def until_terminated(main: Coroutine[Any, Any, None]) -> None:
    """Runs `main`, and cancels it on SIGTERM or SIGINT, which makes `running` drain."""
    task, loop = asyncio.create_task(main), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, task.cancel)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Raises its first failure bare, so that callers can catch it by its type."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__


async def race(*rivals: Coroutine[Any, Any, object]) -> None:
    """Runs them until one ends, and returns or raises once the others have stopped."""
    tasks = [asyncio.create_task(rival) for rival in rivals]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


class Bell:
    """Wakes those who wait at the moment that it rings."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def ring(self) -> None:
        self._event.set()
        self._event.clear()

    async def wait(self, seconds: float | None = None) -> None:
        if seconds is None:
            await self._event.wait()
            return
        timer = asyncio.get_running_loop().call_later(seconds, self.ring)
        try:
            await self._event.wait()
        finally:
            timer.cancel()


class Trouble:
    """Logs a trouble that lasts once, however often it is retried."""

    def __init__(self, log: logging.Logger, what: str) -> None:
        self._log, self._what = log, what
        self.message = ""

    def note(self, error: Exception) -> None:
        if str(error) != self.message:
            self._log.warning("%s: %s", self._what, error)
        self.message = str(error)

    def clear(self) -> None:
        self.message = ""
