"""Where a gang's pods may be: on which nodes, and within which domains."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, repeat

from berth.engine.verify.auditor import Fault
from berth.engine.verify.facts import Accounts, Objects
from berth.engine.verify.gangs import Gang
from berth.shared.events.orchestration import PodSet, TopologyRequest
from berth.shared.kube.kueue import ResourceFlavor, Topology
from berth.shared.kube.nodes import Node, Taint, untolerated
from berth.shared.kube.pods import SpreadConstraint
from berth.shared.kube.policies import PersistentVolume, PersistentVolumeClaim, RuntimeClass

_CORDONED = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoSchedule")
_HOST = "kubernetes.io/hostname"

Domain = tuple[str | None, ...]


class Site:
    """The rules for one pod set of a placed gang."""

    def __init__(self, gang: Gang, pod_set: PodSet, nodes: Objects, accounts: Accounts, volumes: Objects) -> None:
        placement, shape = gang.placements[pod_set.name], accounts.shapes[pod_set.shape]
        runtime = (accounts.runtime_class(shape) or RuntimeClass()).scheduling
        named = (accounts.objects.get(ResourceFlavor, charge.flavor) for charge in placement.charges)
        flavors = [flavor.spec for flavor in named if flavor]
        topologies = (nodes.get(Topology, flavor.topology_name) for flavor in flavors)
        topology = next(filter(None, topologies), None)

        self.name = pod_set.name
        self._pod_set = pod_set
        self._request = shape.topology or TopologyRequest()
        self.exclusive = self._request.exclusive
        self._nodes = nodes
        self._levels = tuple(level.node_label for level in topology.spec.levels) if topology else placement.levels
        self._tolerations = (*shape.spec.tolerations, *runtime.tolerations, *chain(*(f.tolerations for f in flavors)))
        self._flavor_taints = tuple(chain(*(flavor.node_taints for flavor in flavors)))
        self._labels = [shape.spec.node_selector, runtime.node_selector, *(flavor.node_labels for flavor in flavors)]
        self._affinity = shape.spec.affinity.node_affinity.required
        own = (name for pod in pod_set.pods for name in shape.spec.own_claims(pod))
        claims = (volumes.get(PersistentVolumeClaim, name, gang.namespace) for name in chain(pod_set.volumes, own))
        bound = (volumes.get(PersistentVolume, claim.spec.volume_name) for claim in claims if claim)
        self._volumes = [volume for volume in bound if volume]

    def refusal(self, name: str) -> str:
        """Why the pods may not use a node."""
        node = self._nodes.get(Node, name)
        if node is None:
            return "does not exist"
        conditions = [_CORDONED] * node.spec.unschedulable + [_NOT_READY] * (not node.ready)
        if taint := untolerated((*node.spec.taints, *self._flavor_taints, *conditions), self._tolerations):
            return f"has the taint {taint}"
        for volume in self._volumes:
            if (reach := volume.spec.node_affinity.required) and not reach.matches(name, node.metadata.labels):
                return f"cannot reach the volume {volume.metadata.name}"
        return self._mismatch(node)

    def spreads_over(self, node: Node, constraint: SpreadConstraint) -> bool:
        """Whether the node counts when the skew is taken."""
        return not (
            (constraint.node_affinity_policy == "Honor" and self._mismatch(node))
            or (constraint.node_taints_policy == "Honor" and untolerated(node.spec.taints, self._tolerations))
        )

    def _mismatch(self, node: Node) -> str:
        for key, value in chain(*(labels.items() for labels in self._labels)):
            if node.metadata.labels.get(key) != value:
                return f"lacks the label {key}={value}"
        if self._affinity and not self._affinity.matches(node.metadata.name, node.metadata.labels):
            return "is outside its node affinity"
        return ""

    def domain(self, name: str, level: str) -> Domain:
        """A path from the top, as rack 1 of one block is not rack 1 of another."""
        labels = (self._nodes.get(Node, name) or Node()).metadata.labels
        path = self._levels[: self._levels.index(level) + 1] if level in self._levels else (level,)
        return tuple(labels.get(key, name if key == _HOST else None) for key in path)

    def bundles(self, nodes: Mapping[int, str]) -> Iterator[tuple[tuple[str, str], Collection[str]]]:
        """Of nodes by rank, those that must share a domain, under a title and its level."""
        name, request = self.name, self._request
        if request.required:
            yield (f"group {request.group}" if request.group else name, request.required), set(nodes.values())
        parts: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        if request.slice_level:
            for rank, node in nodes.items():
                parts[f"slice {rank // request.slice_size} of {name}", request.slice_level].add(node)
        if request.exclusive:
            jobs = chain(*(repeat(index, width) for index, width in enumerate(self._pod_set.widths)))
            for rank, job in enumerate(jobs):
                if rank in nodes:
                    parts[f"job {job} of {name}", request.exclusive].add(nodes[rank])
        yield from parts.items()


Spots = list[tuple[Site, dict[int, str]]]
"""For some pod sets, nodes by rank."""


def domain_faults(new: Spots, staying: Spots) -> Iterator[Fault]:
    """New slots keep to one domain, which is that of the slots that stay, if any do."""
    homes = _domains(staying)
    for bundle, domains in _domains(new).items():
        title, level = bundle
        if any(None in domain for domain in domains):
            yield "topology", f"{title} is on a node without the labels of {level} and the levels above it"
        elif len(domains) > 1:
            yield "topology", f"{title} spans {len(domains)} domains of {level}"
        elif (home := {domain for domain in homes.get(bundle, ()) if None not in domain}) and not domains <= home:
            yield "topology", f"{title} is outside the domain of {level} that the rest of it is in"


def _domains(spots: Spots) -> dict[tuple[str, str], set[Domain]]:
    domains: defaultdict[tuple[str, str], set[Domain]] = defaultdict(set)
    for site, nodes in spots:
        for bundle, names in site.bundles(nodes):
            domains[bundle].update(site.domain(name, bundle[1]) for name in names)
    return domains
