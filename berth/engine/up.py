"""Runs services on the wall clock: all of them in one process, or any one on NATS."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from aiohttp import web

from berth.services.gateway.access import Access
from berth.services.gateway.intake import CONFIGURE
from berth.services.gateway.listening import Listen, add_health_checks, listening
from berth.services.gateway.service import Gateway
from berth.shared.bus import Bus, Unavailable
from berth.shared.bus.local import LocalBus
from berth.shared.client.home import Home
from berth.shared.config import Config
from berth.shared.errors import BadInput
from berth.shared.events.base import Service
from berth.shared.kube.meta import Key
from berth.shared.log import LogError
from berth.shared.log.query import Query
from berth.shared.log.reader import Reader
from berth.shared.shell import Runner, Shell, running
from berth.shared.shell.runner import Trouble

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.05


@dataclass(frozen=True, kw_only=True)
class Setup:
    services: Collection[Service]  # In the order of starting. They stop in the opposite one.
    home: Home
    listen: Listen | None = None
    nats: str | None = None
    database: str | None = None
    kubeconfig: Path | None = None  # For the bridge, None is the credentials of the pod that it runs in.
    shadow: bool = False
    config: Config | None = None  # None leaves the log's as it is.


def all_services(edge: Service) -> tuple[Service, ...]:
    deciding = Service.INVENTORY, Service.ORCHESTRATION, Service.ACCOUNTING, Service.ALLOCATION
    return Service.JOURNAL, *deciding, edge, Service.GATEWAY


async def run(setup: Setup, announce: Callable[[], None]) -> None:
    """Until it is cancelled. It announces when it takes work or stands by."""
    if Service.GATEWAY in setup.services and setup.listen and not setup.listen.is_private:
        log.warning("tokens reach %s unencrypted, unless you give --tls-cert and --tls-key", setup.listen.host)
    async with AsyncExitStack() as stack:
        bus = await stack.enter_async_context(_bus(setup.nats))
        runners = {service: _runner(service, bus, setup) for service in setup.services}
        gateway = runners.get(Service.GATEWAY)
        app = gateway.app(Access.kept_in(setup.home)) if isinstance(gateway, Gateway) else web.Application()
        add_health_checks(app, lambda: _hindrance(runners))
        url = await stack.enter_async_context(listening(app, setup.listen)) if setup.listen else ""
        bridge = runners.get(Service.BRIDGE)
        await stack.enter_async_context(running(*(each for each in runners.values() if each is not bridge)))
        if isinstance(gateway, Gateway):
            await gateway.takes_work()
        if bridge:  # Last, since the cluster has work waiting, and that must meet the settings that the gateway logs.
            await stack.enter_async_context(running(bridge))
        if gateway:
            stack.enter_context(setup.home.announcing(url))
            announce()
        else:
            announce()
            await _hand_in(setup.config, bus)
        await asyncio.Future()


def refuse_other_edge(setup: Setup) -> None:
    """Simulated nodes must not meet a real cluster's pods, as they would if both were run from the default folder."""
    from berth.shared.log.store import Store

    with suppress(LogError), Store.open(setup.database or setup.home.log) as store:  # The journal reports trouble.
        first = next(store.events(Query(types=("edge.synced",))), None)
        if first and first.service not in setup.services:
            kind = "simulated" if first.service is Service.SIMULATOR else "real"
            raise BadInput(f"{store.database.name} is the log of a {kind} cluster: give another --data or --database")


def why_at(log: Reader, key: Key, when: str) -> object:
    """What the gateway needs to answer `why`, and may not import."""
    from berth.engine.moment import moment_of
    from berth.engine.why import why

    return why(log, key, *moment_of(log, when))


def _bus(nats: str | None) -> AbstractAsyncContextManager[Bus]:
    if nats is None:
        return nullcontext(LocalBus())
    from berth.shared.bus.nats import connect

    return connect(nats)


def _runner(service: Service, bus: Bus, setup: Setup) -> Runner:
    """A process imports only the services that it runs."""
    match service:
        case Service.GATEWAY:
            return Gateway(bus, why_at, setup.config)
        case Service.JOURNAL:
            from berth.services.journal import Journal

            return Journal(bus, setup.database or setup.home.log)
        case Service.BRIDGE:
            from berth.services.bridge import Bridge

            return Bridge(bus, setup.kubeconfig, shadow=setup.shadow)
    return Shell(bus, getattr(import_module(f"berth.services.{service}"), service.title()))


def _hindrance(runners: dict[Service, Runner]) -> str:
    return next((f"{service} {what}" for service, runner in runners.items() if (what := runner.hindrance())), "")


async def _hand_in(config: Config | None, bus: Bus) -> None:
    """Settings are facts, which only the gateway logs. It may start later than this service."""
    trouble = Trouble(log, "the settings in --config wait for a gateway to log them")
    while config:
        try:
            await bus.request(CONFIGURE, config, 5)
            return
        except Unavailable as error:
            trouble.note(error)
        await asyncio.sleep(_RETRY_SECONDS)
