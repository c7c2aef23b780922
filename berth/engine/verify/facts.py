"""The cluster's objects as allocation could know them, which is as far as the services upstream had answered."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from berth.engine.verify.auditor import Auditor, Report
from berth.engine.verify.costs import pod_cost
from berth.shared.events import Batch, Event
from berth.shared.events.accounting import ShapePriced
from berth.shared.events.base import Service, ShapeId
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import Shape, ShapeDefined, ShapeForgotten
from berth.shared.kube import KINDS
from berth.shared.kube.kueue import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology
from berth.shared.kube.meta import Labels, Object, split_key
from berth.shared.kube.nodes import Node
from berth.shared.kube.policies import LimitRange, Namespace, RuntimeClass
from berth.shared.quantity import Amounts, spell

Kind = TypeVar("Kind", bound=Object)


class Objects:
    """The latest copy of each object of some kinds."""

    def __init__(self, *kinds: type[Object]) -> None:
        self._by_kind: dict[type, defaultdict[str, dict[str, Any]]] = {kind: defaultdict(dict) for kind in kinds}

    def get(self, kind: type[Kind], name: str, namespace: str = "") -> Kind | None:
        return self._by_kind[kind][namespace].get(name)

    def all(self, kind: type[Kind], namespace: str = "") -> Iterable[Kind]:
        return self._by_kind[kind][namespace].values()

    def observe(self, event: Event) -> Object | None:
        """Returns the object that came, changed or went."""
        if type(event) is ObjectApplied and type(event.object) in self._by_kind:
            metadata = event.object.metadata
            self._by_kind[type(event.object)][metadata.namespace][metadata.name] = event.object
            return event.object
        if type(event) is ObjectDeleted:
            kind, namespace, name = split_key(event.key)
            known = self.get(KINDS[kind], name, namespace) if KINDS[kind] in self._by_kind else None
            if known and event.uid in ("", known.metadata.uid):
                del self._by_kind[KINDS[kind]][namespace][name]
                return known
        return None


class Nodes(Auditor):
    """Nodes with all their labels. What inventory made of them is judged by the placements that rest on it."""

    services = frozenset({Service.INVENTORY})

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.objects = Objects(Node, Topology)
        self._domains: dict[str, defaultdict[str | None, list[str]]] = {}  # By label key, then value.

    def labels(self, name: str) -> Labels:
        return (self.objects.get(Node, name) or Node()).metadata.labels

    def around(self, name: str, key: str) -> list[str]:
        """The nodes that share a node's value of a label, if it has one."""
        if key not in self._domains:
            self._domains[key] = defaultdict(list)
            for node in self.objects.all(Node):
                self._domains[key][node.metadata.labels.get(key)].append(node.metadata.name)
        value = self.labels(name).get(key)
        return [] if value is None else self._domains[key][value]

    def concerns(self, batch: Batch) -> bool:
        return Service.INVENTORY in batch.gist.addressees

    def observe(self, event: Event) -> None:
        if self.objects.observe(event):
            self._domains.clear()

    def judge(self, event: Event) -> None: ...


class Accounts(Auditor):
    """Queues, and what pods cost. Judges accounting's prices."""

    services = frozenset({Service.ACCOUNTING})

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.objects = Objects(Namespace, LimitRange, RuntimeClass, ClusterQueue, LocalQueue, Cohort, ResourceFlavor)
        self.quota_changed_at = 0
        self.shapes: dict[ShapeId, Shape] = {}
        self._costs: dict[ShapeId, Amounts] = {}

    def cost(self, shape_id: ShapeId) -> Amounts:
        if shape_id not in self._costs:
            shape = self.shapes[shape_id]
            limit_ranges = () if shape.admitted else self.objects.all(LimitRange, shape.namespace)
            self._costs[shape_id] = pod_cost(shape.spec, limit_ranges, self.runtime_class(shape))
        return self._costs[shape_id]

    def runtime_class(self, shape: Shape) -> RuntimeClass | None:
        return None if shape.admitted else self.objects.get(RuntimeClass, shape.spec.runtime_class_name)

    def observe(self, event: Event) -> None:
        if type(event) is ShapeDefined:
            self.shapes[event.id] = event.shape
        elif type(event) is ShapeForgotten:
            self.shapes.pop(event.id, None)
            self._costs.pop(event.id, None)
        elif isinstance(changed := self.objects.observe(event), LimitRange | RuntimeClass):
            self._costs.clear()
        elif isinstance(changed, ClusterQueue | Cohort):
            self.quota_changed_at = self.position

    def judge(self, event: Event) -> None:
        if type(event) is not ShapePriced or event.missing or event.fault:
            return
        if event.id not in self.shapes:
            self.report("cost", f"shape {event.id} is priced, but not defined")
        elif error := mispricing(event.requests, self.cost(event.id)):
            self.report("cost", f"shape {event.id} is {error}")


def mispricing(price: Amounts, cost: Amounts) -> str:
    for name in price | cost:
        if (said := price.get(name, 0)) != (real := cost.get(name, 0)):
            return f"charged {spell(name, said)} of {name}, where the kubelet charges {spell(name, real)}"
    return ""
