"""A pod set's affinity, anti-affinity and spread, with each selector made whole and hashable."""

from collections.abc import Mapping
from typing import NamedTuple

from berth.services.allocation.cluster.shapes import PricedShape
from berth.shared.kube.meta import Labels, LabelSelector, Requirement
from berth.shared.kube.pods import PodAffinityTerm, SpreadConstraint
from berth.shared.kube.well_known import NAMESPACE_LABEL

_NOTHING = (Requirement("", "In", ()),)
_OF_A_JOBSET = (Requirement("jobset.sigs.k8s.io/jobset-name", "Exists"),)


class Match(NamedTuple):
    """Some pods: those with certain labels, in namespaces that are named or have certain labels."""

    labels: tuple[Requirement, ...]
    namespaces: tuple[str, ...]
    namespace_labels: tuple[Requirement, ...] = _NOTHING

    @property
    def anchor(self) -> tuple[str, str] | None:
        """A label that all of them have, to look them up by."""
        exact = (each for each in self.labels if each.operator == "In" and len(each.values) == 1)
        return next(((each.key, each.values[0]) for each in exact), None)

    def covers(self, namespace: str, labels: Labels, namespaces: Mapping[str, Labels]) -> bool:
        if not _meet(labels, self.labels):
            return False
        return namespace in self.namespaces or _meet(
            namespaces.get(namespace, {}) | {NAMESPACE_LABEL: namespace}, self.namespace_labels
        )


class Term(NamedTuple):
    topology_key: str
    match: Match


class PodRules(NamedTuple):
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    exclusive: tuple[Term, ...] = ()  # Anti-affinity towards all JobSets' pods but those of its own Job.
    spread: tuple[tuple[SpreadConstraint, Match], ...] = ()


def pod_rules(shape: PricedShape, labels: Labels) -> PodRules:
    def own_values(keys: tuple[str, ...], operator: str) -> tuple[Requirement, ...]:
        return tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)

    def resolve(term: PodAffinityTerm) -> Term:
        keyed = own_values(term.match_label_keys, "In") + own_values(term.mismatch_label_keys, "NotIn")
        namespaces = term.namespaces or (() if term.namespace_selector else (shape.namespace,))
        match = Match(requirements(term.label_selector) + keyed, namespaces, requirements(term.namespace_selector))
        return Term(term.topology_key, match)

    spec, exclusive = shape.spec, shape.topology and shape.topology.exclusive
    return PodRules(
        tuple(map(resolve, spec.affinity.pod_affinity.required)),
        tuple(map(resolve, spec.affinity.pod_anti_affinity.required)),
        (Term(exclusive, Match(_OF_A_JOBSET, (), ())),) if exclusive else (),
        tuple(
            (
                each,
                Match(requirements(each.label_selector) + own_values(each.match_label_keys, "In"), (shape.namespace,)),
            )
            for each in spec.topology_spread_constraints
            if each.when_unsatisfiable != "ScheduleAnyway"
        ),
    )


def requirements(selector: LabelSelector | None) -> tuple[Requirement, ...]:
    """A missing selector matches nothing, and an empty one everything."""
    if selector is None:
        return _NOTHING
    exact = (Requirement(key, "In", (value,)) for key, value in selector.match_labels.items())
    return (*exact, *selector.match_expressions)


def _meet(labels: Labels, wanted: tuple[Requirement, ...]) -> bool:
    return all(each.accepts(labels.get(each.key)) for each in wanted)
