"""A toy machine and a stack around it, for the tests of the log and the shell."""

import asyncio

from berth.shared.events import Batch
from berth.shared.events.base import Service
from berth.shared.events.facts import DeletionScheduled, ObjectDeleted
from berth.shared.events.inventory import NodeRemoved
from berth.shared.machine import Machine
from berth.shared.shell import Follower, Leader


class Echo(Machine):
    """Answers each deleted node, once and when it is due. Two names are poisonous."""

    service = Service.INVENTORY

    def __init__(self):
        super().__init__()
        self.due = {}
        self.answered = []

    def apply(self, event):
        match event:
            case ObjectDeleted("Node//breaks-apply"):
                raise RuntimeError("poison")
            case ObjectDeleted(key):
                self.due[key.removeprefix("Node//")] = self.time
            case DeletionScheduled(after, key):
                self.due[key.removeprefix("Node//")] = self.time + after
            case NodeRemoved(node):
                del self.due[node]
                self.answered.append(node)

    def decide(self, now):
        if "breaks-decide" in self.due:
            raise RuntimeError("poison")
        return [NodeRemoved(node) for node, time in self.due.items() if time <= now]

    def next_deadline(self):
        return min(self.due.values(), default=None)


def facts(*names):
    return [ObjectDeleted(f"Node//{name}") for name in names]


def batches_of(*groups, seconds_apart=1):
    """A log with a batch for each list of events."""
    seq, batches = 1, []
    for number, events in enumerate(groups, 1):
        batches.append(Batch(seq, number * seconds_apart * 1_000_000, Service.GATEWAY, seq - 1, events))
        seq += len(events)
    return batches


class Author(Leader):
    """Writes as the gateway, and watches an Echo of its own."""

    def __init__(self, bus):
        super().__init__(bus, Service.GATEWAY, Follower(bus, Echo), lambda _: asyncio.Future())

    @property
    def answered(self):
        return self.follower[Echo].answered

    async def say(self, *names, **options):
        await until(lambda: self.term)
        return await self.term.append(facts(*names), **options)


async def until(condition, seconds=120):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)
