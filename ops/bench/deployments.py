"""A running Berth with a simulated cluster, and a client that times it over NATS."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import NamedTuple

import nats
from msgspec import Struct, json
from nats.aio.msg import Msg

from berth.engine.up import all_services
from berth.shared.client import Client, connect
from berth.shared.events.base import Service
from ops.bench import BenchError, Manifest, each
from ops.bench.group import Group
from ops.bench.meter import settle
from tests.support.live import Up
from tests.support.servers import Berth, Nats, Postgres

PATIENCE_SECONDS = 300
SETTLE_SECONDS = 120


class Deployment(NamedTuple):
    nats: str
    berth: Group
    database: Path | str  # SQLite's folder, or PostgreSQL's URL.
    start_up_s: float  # From the launch of Berth's processes until all are ready.


class Sending(NamedTuple):
    per_request: int
    in_flight: int


IN_LISTS, SINGLY = Sending(500, 4), Sending(1, 256)


@contextmanager
def one_process() -> Iterator[Deployment]:
    with Nats() as bus:
        began = time.monotonic()
        with Up("--nats", bus.url) as up:
            yield Deployment(bus.url, Group([up]), up.data, time.monotonic() - began)


@contextmanager
def separate_processes() -> Iterator[Deployment]:
    with Nats() as bus, Postgres(["shared_buffers=128MB"]) as postgres, ExitStack() as stack:  # PostgreSQL's default.
        database, services, began = postgres.new_database(), Group(), time.monotonic()
        for name in all_services(Service.SIMULATOR):
            service = Berth("serve", name, "--nats", bus.url, "--database", database)
            service.command += ["--data", str(service.folder / "data")]
            stack.callback(service.close)
            services.append(service.spawn())
        for process in services:
            process.wait_ready()
        yield Deployment(bus.url, services, database, time.monotonic() - began)


class Heard(Struct):
    type: str


class Published(Struct):
    events: list[Heard]


class Submitter:
    """Its clock runs from the first request until it has heard the last decision, which is durable by then."""

    def __init__(self, client: Client, berth: Group) -> None:
        self._client, self._berth = client, berth
        self._awaited, self._left, self._done = "", 0, asyncio.Event()

    async def hear(self, message: Msg) -> None:
        self._left -= sum(event.type == self._awaited for event in json.decode(message.data, type=Published).events)
        if self._left <= 0:
            self._done.set()

    async def send(self, objects: list[Manifest], sending: Sending = IN_LISTS) -> None:
        size = sending.per_request
        requests = (objects[start : start + size] for start in range(0, len(objects), size))
        await each(requests, lambda request: self._client.apply(*request), min(sending.in_flight, len(objects)))

    async def seconds_to(self, decision: str, jobs: list[Manifest], sending: Sending = IN_LISTS) -> float:
        """`decision` is the type of the event that each Job is to get."""
        self._awaited, self._left = decision, len(jobs)
        self._done.clear()
        began = time.perf_counter()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self.send(jobs, sending)
                await self._done.wait()
        except TimeoutError:
            self._berth.check_alive()
            raise BenchError(
                f"{self._left:,} of {len(jobs):,} Jobs had no {decision} in {PATIENCE_SECONDS} s"
            ) from None
        return time.perf_counter() - began

    async def settle(self) -> None:
        await settle(self._berth.pids, SETTLE_SECONDS)


@asynccontextmanager
async def submitting(deployment: Deployment) -> AsyncIterator[Submitter]:
    async with (
        connect(deployment.nats, patience=PATIENCE_SECONDS) as client,
        await nats.connect(deployment.nats) as bus,
    ):
        submitter = Submitter(client, deployment.berth)
        await bus.subscribe("berth.events.allocation", cb=submitter.hear)
        await bus.flush()
        yield submitter
