"""Nodes, and the selectors and tolerations that choose among them."""

from collections.abc import Iterable, Mapping

from berth.shared.kube.meta import Condition, Object, Part, Requirement
from berth.shared.quantity import Quantity


class Taint(Part, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
"""What `spec.unschedulable` amounts to."""


class Toleration(Part, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps out whoever has these tolerations."""
    for taint in taints:
        if taint.effect in ("NoSchedule", "NoExecute") and not any(each.tolerates(taint) for each in tolerations):
            return taint
    return None


class NodeSelectorTerm(Part, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()  # Only `metadata.name` is allowed here.

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        """An empty term matches no node."""
        return (
            bool(self.match_expressions or self.match_fields)
            and all(expression.accepts(labels.get(expression.key)) for expression in self.match_expressions)
            and all(field.accepts(name) for field in self.match_fields)
        )


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)

    def label_keys(self) -> set[str]:
        return {expression.key for term in self.node_selector_terms for expression in term.match_expressions}


class NodeSpec(Part, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Part, frozen=True):
    allocatable: dict[str, Quantity] = {}  # Defaulted from the capacity on the way in.
    conditions: tuple[Condition, ...] = ()
    capacity: dict[str, Quantity] = {}  # Dropped once it has served as that default.


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> bool:
        """A node written by hand has no conditions, and is meant to be used. One that cannot be judged is not."""
        return not self.fault and all(each.status == "True" for each in self.status.conditions if each.type == "Ready")
