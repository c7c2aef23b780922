"""The gateway and a real journal in one process, for the cases that need the log in a particular state."""

import asyncio

import pytest

from berth.engine.up import why_at
from berth.services.gateway.service import Gateway
from berth.services.journal import Journal
from berth.shared.bus import Unavailable
from berth.shared.bus.local import LocalBus
from berth.shared.client import Client, Refused
from berth.shared.client.nats import BusTransport
from berth.shared.events.base import Service
from berth.shared.events.facts import EdgeSynced
from berth.shared.log import protocol
from berth.shared.shell import Follower, Leader, running
from tests.support.objects import jobset, node, stage


class GatedBus(LocalBus):
    """While the gate is shut, the journal gets no append."""

    def __init__(self):
        super().__init__()
        self.gate = asyncio.Event()
        self.gate.set()

    async def request(self, route, request, timeout):
        if route is protocol.APPEND:
            await self.gate.wait()
        return await super().request(route, request, timeout)


async def test_a_change_that_may_yet_be_logged_is_not_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr("berth.shared.shell.term.PATIENCE_SECONDS", 0)
    bus = GatedBus()
    gateway, client = Gateway(bus, why_at), Client(BusTransport(bus), patience=0)
    async with running(Journal(bus, tmp_path / "log.db"), gateway), asyncio.timeout(120):
        await Client(BusTransport(bus), patience=60).apply(node(cpu=1))
        bus.gate.clear()
        with pytest.raises(Unavailable):
            await client.apply(node(cpu=2))
        with pytest.raises(Unavailable):  # "Unchanged" would be a lie once the first has got through.
            await client.apply(node(cpu=1))

        bus.gate.set()
        receipt = await Client(BusTransport(bus), patience=60).apply(node(cpu=1))
        last = await anext(client.follow(receipt.seq - 1))
    assert (receipt.seq, last["object"]["status"]["allocatable"]["cpu"]) == (3, "1")


async def test_a_jobsets_dependencies_can_be_changed_only_by_deleting_it(tmp_path):
    bus = LocalBus()
    client = Client(BusTransport(bus), patience=60)
    serial, parallel = (jobset("js", stage("a"), stage("b", after=after)) for after in ({"a": "Complete"}, {}))
    async with running(Journal(bus, tmp_path / "log.db"), Gateway(bus, why_at)), asyncio.timeout(120):
        await client.apply(serial)
        with pytest.raises(Refused, match="dependsOn: cannot be changed"):
            await client.apply(parallel)
        await client.delete(serial)
        assert (await client.apply(parallel)).seq


async def test_a_berth_that_follows_a_cluster_refuses_to_change_it(tmp_path):
    async def sync(term):
        await term.append([EdgeSynced(Service.BRIDGE)])
        await asyncio.Future()

    bus = LocalBus()
    gateway, bridge = Gateway(bus, why_at), Leader(bus, Service.BRIDGE, Follower(bus), sync)
    async with running(Journal(bus, tmp_path / "log.db"), gateway, bridge), asyncio.timeout(120):
        await gateway.follower.reach(1)
        with pytest.raises(Refused, match="kubectl apply"):
            await Client(BusTransport(bus)).apply(node())
