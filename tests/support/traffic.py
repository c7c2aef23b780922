"""A bare NATS client that keeps a running Berth busy, from a thread of its own."""

import asyncio
import json
import threading
from itertools import count
from typing import Self

import nats

from tests.support.objects import job
from tests.support.servers import wait_until

CLIENTS = 4
PAUSE_SECONDS = 0.4


class Traffic:
    """Submits short Jobs without end, and sends each again until it is acknowledged."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.sent: list[str] = []
        self.acknowledged: dict[str, int] = {}  # By name, the seq in the receipt.
        self._numbers = count()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def wait_for_progress(self) -> None:
        """Until a Job that is first sent from now on has completed, which takes every service."""
        position = len(self.sent)
        wait_until(lambda: len(self.sent) > position and self.sent[position] in self.acknowledged, "a receipt")
        wait_until(lambda: self._has_completed(self.sent[position]), f"{self.sent[position]} to complete")

    def _has_completed(self, name: str) -> bool:
        rows = self._call(self._request("workloads", {"name": name}))["workloads"]
        return any(row["state"] == "Completed" for row in rows)

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    async def _start(self) -> None:
        async def ignore(_: Exception) -> None:
            pass

        servers = self.url.split(",")
        eager = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.2, "ping_interval": 1}
        self._bus = await nats.connect(servers, error_cb=ignore, **eager)
        self._clients = [asyncio.create_task(self._submit()) for _ in range(CLIENTS)]

    async def _stop(self) -> None:
        for client in self._clients:
            client.cancel()
        await self._bus.close()

    async def _submit(self) -> None:
        for number in self._numbers:
            self.sent.append(name := f"load-{number}")
            novel = f"{100 + number % 900}m"  # Inventory, too, must answer a shape that it has not seen.
            receipt = await self._request("apply", job(name, pods=2, cpu=novel, gpus=1, run_for="200ms"))
            self.acknowledged[name] = receipt["seq"]
            await asyncio.sleep(PAUSE_SECONDS)

    async def _request(self, name: str, body: dict) -> dict:
        while True:
            try:
                reply = json.loads((await self._bus.request(f"berth.api.{name}", json.dumps(body).encode(), 1)).data)
            except nats.errors.Error:
                reply = {"code": "unavailable"}
            if reply.get("code") != "unavailable":
                assert "errors" not in reply, reply
                return reply
            await asyncio.sleep(0.1)
