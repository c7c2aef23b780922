"""Turns Pods that exist already into pod sets."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from berth.services.orchestration.draft import Draft
from berth.services.orchestration.shapes import (
    claims_in_use,
    in_group,
    selected_labels,
    shape_of,
    topology_of,
    volumes_of,
)
from berth.shared.edge.jobs import JobId
from berth.shared.events.base import ShapeId
from berth.shared.events.orchestration import MAIN, PodSet, TopologyRequest
from berth.shared.kube.pods import Pod, PodClaim
from berth.shared.kube.well_known import COMPLETION_INDEX

_THE_POD_ITSELF: JobId = MAIN, 0


class _Likeness(NamedTuple):
    """What the Pods of one pod set share."""

    job: JobId
    shape: ShapeId
    claims: tuple[PodClaim, ...]
    volumes: tuple[str, ...]
    labels: frozenset[tuple[str, str]] = frozenset()
    own_claims: tuple[str, ...] = ()  # Each may tie its pod to other nodes.


def bound_pod_sets(
    draft: Draft, pods: Iterable[tuple[JobId, Pod]], topology: Callable[[str, Pod], TopologyRequest | None]
) -> tuple[PodSet, ...]:
    """Any pod's rules may select these by any label, so only an index may differ within a pod set."""
    alike: dict[_Likeness, list[Pod]] = {}
    for job, pod in pods:
        labels = frozenset(label for label in pod.metadata.labels.items() if label[0] != COMPLETION_INDEX)
        shape = _shape(draft, pod, topology(job[0], pod))
        alike.setdefault(_Likeness(job, shape, claims_in_use(pod), volumes_of(pod.spec), labels), []).append(pod)
    return _pod_sets(alike, bound=True)


def bare_pod_sets(draft: Draft, pods: Sequence[Pod], bound: bool) -> tuple[PodSet, ...]:
    """For Pods that are workloads themselves, given in the order of their ranks."""
    if bound:
        return bound_pod_sets(draft, [(_THE_POD_ITSELF, pod) for pod in pods], _own_topology)
    if len(pods) == 1:
        return (_pod_set(MAIN, _unbound_likeness(draft, pods[0], ()), pods, bound=False),)
    selected = set().union(*(selected_labels(pod.spec) for pod in pods))
    alike: dict[_Likeness, list[Pod]] = {}
    for pod in pods:
        alike.setdefault(_unbound_likeness(draft, pod, selected), []).append(pod)
    parts = Counter(like.shape for like in alike)
    return _pod_sets(
        {_rejoined(draft, like, each[0]) if parts[like.shape] > 1 else like: each for like, each in alike.items()},
        bound=False,
    )


def _own_topology(stage: str, pod: Pod) -> TopologyRequest | None:
    return topology_of(pod.metadata.annotations)


def _shape(draft: Draft, pod: Pod, topology: TopologyRequest | None) -> ShapeId:
    return draft.name(shape_of(pod.metadata.namespace, pod.spec, topology, admitted=bool(pod.metadata.uid)))


def _unbound_likeness(draft: Draft, pod: Pod, selected: Iterable[str]) -> _Likeness:
    shape, labels = _shape(draft, pod, _own_topology(MAIN, pod)), pod.metadata.labels
    telling = frozenset([(key, labels[key]) for key in selected if key in labels])
    own_claims = tuple(pod.spec.own_claims(pod.metadata.name)) if pod.spec.volumes else ()
    return _Likeness(_THE_POD_ITSELF, shape, pod.spec.resource_claims, volumes_of(pod.spec), telling, own_claims)


def _rejoined(draft: Draft, like: _Likeness, pod: Pod) -> _Likeness:
    """Pods of one role share a domain, even where their volumes or labels put them in several pod sets."""
    return like._replace(shape=_shape(draft, pod, in_group(_own_topology(MAIN, pod), like.shape)))


def _pod_sets(alike: dict[_Likeness, list[Pod]], bound: bool) -> tuple[PodSet, ...]:
    seen: Counter[str] = Counter()
    pod_sets = []
    for like, pods in alike.items():
        stage = like.job[0]
        pod_sets.append(_pod_set(pod_set_name(stage, seen[stage]), like, pods, bound))
        seen[stage] += 1
    return tuple(pod_sets)


def pod_set_name(stage: str, part: int) -> str:
    return f"{stage}/{part}" if part else stage


def _pod_set(name: str, like: _Likeness, pods: Sequence[Pod], bound: bool) -> PodSet:
    labels = pods[0].metadata.labels
    for pod in pods[1:]:
        if not labels.items() <= pod.metadata.labels.items():
            labels = {key: value for key, value in labels.items() if pod.metadata.labels.get(key) == value}
    return PodSet(
        name,
        like.shape,
        len(pods),
        labels=labels,
        claims=like.claims,
        volumes=like.volumes,
        pods=tuple([pod.metadata.name for pod in pods]),
        nodes=tuple([pod.spec.node_name for pod in pods]) if bound else (),
        first_job=like.job[1],
    )
