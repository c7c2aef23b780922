"""The keys that the bridge has yet to look at."""

import asyncio
from collections.abc import Iterable

from berth.shared.kube.meta import Key


class Worklist:
    def __init__(self) -> None:
        self.stirred = asyncio.Event()
        self._keys: dict[Key, None] = {}
        self._alarms: dict[Key, asyncio.TimerHandle] = {}

    def add(self, *keys: Key) -> None:
        self.extend(keys)

    def extend(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._keys[key] = None
        if self._keys:
            self.stirred.set()

    def add_in(self, seconds: float, key: Key) -> None:
        """Only the earliest alarm for a key is kept: looking at it sets the next."""
        loop = asyncio.get_running_loop()
        if alarm := self._alarms.get(key):
            if alarm.when() <= loop.time() + seconds:
                return
            alarm.cancel()
        self._alarms[key] = loop.call_later(seconds, self._ring, key)

    def take(self) -> dict[Key, None]:
        keys, self._keys = self._keys, {}
        return keys

    def _ring(self, key: Key) -> None:
        del self._alarms[key]
        self.add(key)
