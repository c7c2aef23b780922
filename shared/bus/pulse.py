"""Speaks for a process whose event loop is busy, so that a long decision does not cost it its lease."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from berth.shared.bus import Unavailable
from berth.shared.bus.connection import NATS_ERRORS, connected

HUNG_SECONDS = 120  # After that, a standby had better take over.


class Pulse:
    """A thread with a connection of its own, which it opens only while there is need."""

    def __init__(self, urls: str, subject: str, data: bytes, every: float) -> None:
        self._urls, self._subject, self._data, self._every = urls, subject, data, every
        self._loop_ran_at = time.monotonic()
        self._stopped = threading.Event()

    @asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        ticking = asyncio.create_task(self._tick())
        threading.Thread(target=self._watch, name="pulse", daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()
            ticking.cancel()

    async def _tick(self) -> None:
        while True:
            self._loop_ran_at = time.monotonic()
            await asyncio.sleep(self._every / 2)

    def _needed(self) -> bool:
        return self._every < time.monotonic() - self._loop_ran_at < HUNG_SECONDS and not self._stopped.is_set()

    def _watch(self) -> None:
        while not self._stopped.wait(self._every / 2):
            if self._needed():
                with suppress(Unavailable, *NATS_ERRORS):
                    asyncio.run(self._speak())

    async def _speak(self) -> None:
        async with connected(self._urls, patience=5) as client:
            while self._needed():
                await client.publish(self._subject, self._data)
                await asyncio.sleep(self._every)
