"""Orchestration alone, with a test playing the edge and allocation. A race is an order of calls."""

from msgspec import json

from berth.services.orchestration import Orchestration
from berth.shared.clock import SECOND
from berth.shared.events import Batch
from berth.shared.events.allocation import GangPlaced, SetPlacement
from berth.shared.events.base import Service
from berth.shared.events.facts import ObjectApplied
from berth.shared.events.orchestration import GangRequested, WorkloadChanged
from tests.support.run import read


def with_metadata(manifest, **fields):
    return manifest | {"metadata": manifest["metadata"] | fields}


def owned_by(owner, manifest, **fields):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    reference |= {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return with_metadata(manifest, ownerReferences=[reference], uid=f"uid-{manifest['metadata']['name']}", **fields)


def only(kind, events):
    (event,) = (event for event in events if isinstance(event, kind))
    return event


def kinds(events):
    return [type(event) for event in events]


class ByHand:
    def __init__(self):
        self.machine = Orchestration()
        self.now = 0
        self.said = []

    def log(self, service, *events, decided_at=None):
        position = self.machine.position
        batch = Batch(position + 1, self.now, service, position if decided_at is None else decided_at, list(events))
        self.machine.fold(json.decode(json.encode(batch), type=Batch))

    def decide(self):
        """Returns a function that logs the decision, for a test to call after something else has happened."""
        decided_at, events = self.machine.position, self.machine.step(self.now)

        def land():
            if events:
                self.log(Service.ORCHESTRATION, *events, decided_at=decided_at)
                self.said += events
            return events

        return land

    def settle(self):
        """All that it says until it has no more to say."""
        said = []
        while events := self.decide()():
            said += events
            assert len(said) < 100_000
        return said

    def edge(self, *events):
        self.log(Service.BRIDGE, *events)
        return self.settle()

    def apply(self, *manifests):
        return self.edge(*map(ObjectApplied, read(*manifests)))

    def place(self, request=None):
        request = request or self.last(GangRequested)
        pod_sets = tuple(SetPlacement(each.name, ("n1",), (each.count,), {}) for each in request.pod_sets)
        self.log(Service.ALLOCATION, GangPlaced(request.gang, pod_sets))
        return self.settle()

    def wait(self, seconds):
        self.now += seconds * SECOND
        return self.settle()

    def last(self, kind):
        return next(event for event in reversed(self.said) if isinstance(event, kind))

    @property
    def state(self):
        return self.last(WorkloadChanged).state
