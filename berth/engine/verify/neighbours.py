"""Whom a pod may run beside: host ports, required pod affinity and anti-affinity, and hard topology spread."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from berth.engine.verify.facts import Accounts, Nodes
from berth.engine.verify.gangs import Gang
from berth.engine.verify.overlap import can_overlap
from berth.engine.verify.sites import Site
from berth.shared.kube.meta import Labels, LabelSelector
from berth.shared.kube.nodes import Node
from berth.shared.kube.pods import PodAffinityTerm, PodSpec, Port, SpreadConstraint
from berth.shared.kube.policies import Namespace

_ANY_ADDRESS = {"", "0.0.0.0"}


class Resident(NamedTuple):
    """The pods of one pod set."""

    gang: Gang
    name: str

    @property
    def spec(self) -> PodSpec:
        return self.gang.specs.get(self.name) or PodSpec()

    @property
    def labels(self) -> Labels:
        return self.gang.pod_sets[self.name].labels if self.name in self.gang.pod_sets else {}

    def __str__(self) -> str:
        return f"{self.name} of {self.gang.name}"


class Neighbourhood:
    """Who has slots where. A slot counts from when it is granted, whether or not a pod is in it."""

    def __init__(self, nodes: Nodes, accounts: Accounts) -> None:
        self._nodes = nodes
        self._accounts = accounts
        self._residents: dict[str, Counter[Resident]] = {}
        self._repelling_keys: Counter[str] = Counter()

    def book(self, resident: Resident, node: str, count: int) -> None:
        residents = self._residents.setdefault(node, Counter())
        residents[resident] += count
        if not residents[resident]:
            del residents[resident]
        for term in resident.spec.affinity.pod_anti_affinity.required:
            self._repelling_keys[term.topology_key] += count

    def faults(self, newcomer: Resident, site: Site, nodes: Iterable[str]) -> Iterator[str]:
        """Of pods that have just been booked on these nodes."""
        for node in nodes:
            yield from self._port_faults(newcomer, node)
            yield from self._repulsion_faults(newcomer, node)
            yield from self._attraction_faults(newcomer, node)
            if site.exclusive:
                yield from self._exclusivity_faults(newcomer, node, site.exclusive)
        for constraint in _hard_spreads(newcomer.spec):
            yield from self._spread_faults(newcomer, constraint, site, nodes)

    def _port_faults(self, newcomer: Resident, node: str) -> Iterator[str]:
        if ports := _host_ports(newcomer.spec):
            for other in self._beside(newcomer, [node]):
                for mine, theirs in product(ports, _host_ports(other.spec)):
                    if _collide(mine, theirs):
                        yield f"{newcomer.name} shares host port {mine.host_port} of node {node} with {other}"

    def _repulsion_faults(self, newcomer: Resident, node: str) -> Iterator[str]:
        for key in +self._repelling_keys:
            for other in self._beside(newcomer, self._nodes.around(node, key)):
                if self._repels(newcomer, other, key) or self._repels(other, newcomer, key):
                    yield f"{newcomer.name} is in one {key} with {other}, against a required anti-affinity"

    def _exclusivity_faults(self, newcomer: Resident, node: str, key: str) -> Iterator[str]:
        for other in self._beside(newcomer, self._nodes.around(node, key)):
            if other.gang.workload.startswith("JobSet/") and other.gang.workload != newcomer.gang.workload:
                yield f"{newcomer.name} is to have its {key} to itself, and shares it with {other}"

    def _attraction_faults(self, newcomer: Resident, node: str) -> Iterator[str]:
        """A pod that matches its own terms may be the first of its kind, so it vouches for itself."""
        for term in newcomer.spec.affinity.pod_affinity.required:
            domain = self._nodes.around(node, term.topology_key)
            residents = (other for name in domain for other in self._residents.get(name, ()))
            if not any(self._selects(newcomer, term, other) for other in residents):
                yield f"{newcomer.name} has no pod of its required affinity in the {term.topology_key} of node {node}"

    def _spread_faults(
        self, newcomer: Resident, constraint: SpreadConstraint, site: Site, nodes: Iterable[str]
    ) -> Iterator[str]:
        """Pods are bound in some order, so a fault is a skew that is too great in every order."""
        key, keys = constraint.topology_key, {each.topology_key for each in _hard_spreads(newcomer.spec)}
        counts_nobody = constraint.label_selector == LabelSelector() and not constraint.match_label_keys
        selector = None if counts_nobody else constraint.label_selector
        term = PodAffinityTerm(key, selector, match_label_keys=constraint.match_label_keys)
        at_most: Counter[str] = Counter()
        at_least: Counter[str] = Counter()
        for node in self._nodes.objects.all(Node):
            if keys <= node.metadata.labels.keys() and site.spreads_over(node, constraint):
                residents = self._residents.get(node.metadata.name, Counter())
                counted = {other: count for other, count in residents.items() if self._selects(newcomer, term, other)}
                earlier = (other for other in counted if other == newcomer or _came_before(other, newcomer))
                at_most[node.metadata.labels[key]] += sum(counted.values())
                at_least[node.metadata.labels[key]] += sum(counted[other] for other in earlier)
        emptiest = min(at_most.values()) if len(at_most) >= (constraint.min_domains or 1) else 0
        for name in nodes:
            domain = self._nodes.labels(name).get(key)
            if domain is None:
                yield f"{newcomer.name} must spread over {key}, which node {name} lacks"
            elif (skew := at_least[domain] - emptiest) > constraint.max_skew:
                yield f"{newcomer.name} has a skew of {skew} over {key}, and allows {constraint.max_skew}"

    def _beside(self, newcomer: Resident, nodes: Iterable[str]) -> Iterator[Resident]:
        """Those that can run at the same time as one of the newcomer's pods on these nodes."""
        own_slots = 0
        for node in nodes:
            for other, count in self._residents.get(node, {}).items():
                if other == newcomer:
                    own_slots += count
                elif other.gang is not newcomer.gang or can_overlap(other.name, newcomer.name, other.gang.after):
                    yield other
        if own_slots > 1:
            yield newcomer

    def _repels(self, owner: Resident, other: Resident, key: str) -> bool:
        terms = owner.spec.affinity.pod_anti_affinity.required
        return any(term.topology_key == key and self._selects(owner, term, other) for term in terms)

    def _selects(self, owner: Resident, term: PodAffinityTerm, other: Resident) -> bool:
        mine, theirs = owner.labels, other.labels
        return (
            term.label_selector is not None
            and term.label_selector.matches(theirs)
            and all(theirs.get(key) == mine[key] for key in term.match_label_keys if key in mine)
            and all(theirs.get(key) != mine[key] for key in term.mismatch_label_keys if key in mine)
            and self._covers(owner, term, other.gang.namespace)
        )

    def _covers(self, owner: Resident, term: PodAffinityTerm, namespace: str) -> bool:
        if term.namespace_selector is None:
            return namespace in (term.namespaces or (owner.gang.namespace,))
        labels = (self._accounts.objects.get(Namespace, namespace) or Namespace()).metadata.labels
        named = labels | {"kubernetes.io/metadata.name": namespace}
        return namespace in term.namespaces or term.namespace_selector.matches(named)


def _hard_spreads(spec: PodSpec) -> list[SpreadConstraint]:
    return [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]


def _came_before(other: Resident, newcomer: Resident) -> bool:
    return other.gang is not newcomer.gang and not other.gang.leaving and not other.gang.after


def _host_ports(spec: PodSpec) -> list[Port]:
    lasting = (*spec.containers, *(each for each in spec.init_containers if each.is_sidecar))
    ports = (port for container in lasting for port in container.ports)
    if spec.host_network:
        return [Port(host_port=port.container_port, host_ip=port.host_ip, protocol=port.protocol) for port in ports]
    return [port for port in ports if port.host_port]


def _collide(one: Port, other: Port) -> bool:
    same_address = one.host_ip == other.host_ip or not _ANY_ADDRESS.isdisjoint({one.host_ip, other.host_ip})
    return same_address and (one.host_port, one.protocol) == (other.host_port, other.protocol)
