"""What like pods have in common, and which such shapes the log knows."""

from collections.abc import Container, Mapping
from itertools import islice

from msgspec.structs import replace

from berth.shared.edge.jobs import number_in
from berth.shared.events.base import ShapeId
from berth.shared.events.orchestration import GangRequested, Shape, TopologyRequest
from berth.shared.kube.meta import LabelSelector, Requirement
from berth.shared.kube.nodes import NodeSelector, NodeSelectorTerm
from berth.shared.kube.pods import Pod, PodAffinityTerm, PodClaim, PodSpec, SpreadConstraint
from berth.shared.kube.well_known import (
    KUEUE,
    POD_SET_GROUP,
    PREFERRED_TOPOLOGY,
    REQUIRED_TOPOLOGY,
    SLICE_LEVEL,
    SLICE_SIZE,
    UNCONSTRAINED_TOPOLOGY,
)

KEPT_IDLE_SHAPES = 1000
"""The next workload is often like the last, so a shape outlives its gangs."""

_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # As Go's ParseBool reads it.


class Shapes:
    """Counts the pod sets of each defined shape."""

    def __init__(self) -> None:
        self._uses: dict[ShapeId, int] = {}
        self._idle: dict[ShapeId, None] = {}  # Longest idle first.

    def __contains__(self, id: ShapeId) -> bool:
        return id in self._uses

    def define(self, id: ShapeId) -> None:
        self._uses[id] = 0
        self._idle[id] = None

    def forget(self, id: ShapeId) -> None:
        del self._uses[id], self._idle[id]

    def use(self, request: GangRequested) -> None:
        for pod_set in request.pod_sets:
            self._uses[pod_set.shape] += 1
            self._idle.pop(pod_set.shape, None)

    def release(self, request: GangRequested) -> None:
        for pod_set in request.pod_sets:
            self._uses[pod_set.shape] -= 1
            if not self._uses[pod_set.shape]:
                self._idle[pod_set.shape] = None

    def stale(self, wanted: Container[ShapeId]) -> list[ShapeId]:
        """Many at a time, so that forgetting seldom costs a batch."""
        if len(self._idle) <= 2 * KEPT_IDLE_SHAPES:
            return []
        return [id for id in islice(self._idle, len(self._idle) - KEPT_IDLE_SHAPES) if id not in wanted]


def shape_of(namespace: str, spec: PodSpec, topology: TopologyRequest | None, admitted: bool) -> Shape:
    if spec.node_name or spec.resource_claims or spec.scheduling_gates or spec.volumes:
        volumes = tuple(volume for volume in spec.volumes if not volume.persistent_volume_claim)
        spec = replace(spec, node_name="", resource_claims=(), scheduling_gates=(), volumes=volumes)
    return Shape(namespace, spec, topology, admitted)


def topology_of(annotations: Mapping[str, str], exclusive: str = "") -> TopologyRequest | None:
    """From a pod's annotations."""
    if not annotations and not exclusive:
        return None
    required, preferred = annotations.get(REQUIRED_TOPOLOGY, ""), annotations.get(PREFERRED_TOPOLOGY, "")
    slice_level = annotations.get(SLICE_LEVEL, "")
    if not (required or preferred or slice_level or exclusive or annotations.get(UNCONSTRAINED_TOPOLOGY) in _TRUE):
        return None
    size = (number_in(annotations, SLICE_SIZE) or 1) if slice_level else 1
    return TopologyRequest(required, preferred, slice_level, size, annotations.get(POD_SET_GROUP, ""), exclusive)


def in_group(topology: TopologyRequest | None, group: str) -> TopologyRequest | None:
    """For pod sets that are parts of one, and so must share its domain."""
    if topology and not topology.group and (topology.required or topology.preferred):
        return replace(topology, group=group)
    return topology


def selected_labels(spec: PodSpec) -> set[str]:
    """The keys of the pod labels that its affinity and spread rules look at."""
    terms = spec.affinity.pod_affinity.required + spec.affinity.pod_anti_affinity.required
    keys = {key for term in terms for key in term.mismatch_label_keys}
    rules: tuple[PodAffinityTerm | SpreadConstraint, ...] = terms + spec.topology_spread_constraints
    for rule in rules:
        selector = rule.label_selector or LabelSelector()
        keys.update(rule.match_label_keys, selector.match_labels, (each.key for each in selector.match_expressions))
    return keys


def volumes_of(spec: PodSpec) -> tuple[str, ...]:
    if not spec.volumes:
        return ()
    return tuple(each.persistent_volume_claim.claim_name for each in spec.volumes if each.persistent_volume_claim)


def claims_in_use(pod: Pod) -> tuple[PodClaim, ...]:
    """A bound pod's claims, by the names of those that were made from its templates."""
    made = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    claims = pod.spec.resource_claims
    return tuple(PodClaim(claim.name, made[claim.name]) if made.get(claim.name) else claim for claim in claims)


def confined_to_its_node(spec: PodSpec) -> PodSpec:
    """A template's `nodeName` as node affinity: its pods do not exist yet, so they wait for room like any others."""
    if not spec.node_name:
        return spec
    affinity, only = spec.affinity.node_affinity, Requirement("metadata.name", "In", (spec.node_name,))
    terms = affinity.required.node_selector_terms if affinity.required else (NodeSelectorTerm(),)
    required = NodeSelector(tuple(replace(term, match_fields=(*term.match_fields, only)) for term in terms))
    return replace(spec, affinity=replace(spec.affinity, node_affinity=replace(affinity, required=required)))


def gate_on(spec: PodSpec, real: bool) -> str:
    """Why such a pod is held, if it is. Where there is no cluster, Berth does the work that Kueue's gates wait for."""
    if not spec.scheduling_gates:
        return ""
    names = [gate.name for gate in spec.scheduling_gates if real or not gate.name.startswith(KUEUE)]
    return f"it is held by the scheduling gate {', '.join(names)}" if names else ""
