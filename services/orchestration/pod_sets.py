"""Turns templates and existing Pods into pod sets."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from berth.services.orchestration.draft import Draft
from berth.services.orchestration.shapes import (
    EXCLUSIVE_TOPOLOGY,
    claims_in_use,
    confined_to_its_node,
    shape_of,
    topology_of,
    volumes_of,
)
from berth.shared.edge.jobs import JobId, Stage, job_labels, job_name, stage_labels
from berth.shared.events.base import ShapeId
from berth.shared.events.orchestration import MAIN, PodSet, TopologyRequest
from berth.shared.kube.meta import Labels
from berth.shared.kube.pods import Pod, PodClaim, PodSpec
from berth.shared.kube.workloads import Job, JobSet


class Likeness(NamedTuple):
    """What the Pods of one pod set share."""

    stage: str
    shape: ShapeId
    claims: tuple[PodClaim, ...]
    volumes: tuple[str, ...]


def stage_topology(workload: Job | JobSet, stage: Stage) -> TopologyRequest | None:
    annotations = stage.spec.template.metadata.annotations
    if isinstance(workload, Job):
        return topology_of(annotations)
    exclusive = (workload.metadata.annotations | stage.metadata.annotations).get(EXCLUSIVE_TOPOLOGY, "")
    return topology_of(annotations, exclusive, stage.width)


def stage_shape(draft: Draft, workload: Job | JobSet, stage: Stage, observed: PodSpec | None) -> ShapeId:
    spec = observed or confined_to_its_node(stage.spec.template.spec)
    topology = stage_topology(workload, stage)
    return draft.name(shape_of(workload.metadata.namespace, spec, topology, admitted=observed is not None))


def stage_pod_set(
    draft: Draft,
    workload: Job | JobSet,
    stage: Stage,
    *,
    observed: PodSpec | None,
    widths: Sequence[int],
    attempt: int,
    after: tuple[str, ...],
) -> PodSet:
    """Slots for pods that are yet to be made."""
    spec = observed or stage.spec.template.spec
    return PodSet(
        stage.name,
        stage_shape(draft, workload, stage, observed),
        sum(widths),
        tuple(widths) if isinstance(workload, JobSet) else (),
        stage.spec.template.metadata.labels | _controllers_labels(workload, stage, attempt),
        spec.resource_claims,
        volumes_of(spec),
        after,
    )


def _controllers_labels(workload: Job | JobSet, stage: Stage, attempt: int) -> Labels:
    """Those that the Job and JobSet controllers put on all of a stage's pods, which affinity terms may select."""
    name = job_name(workload, stage.name, 0)
    of_one_job = {"batch.kubernetes.io/job-name": name, "job-name": name}
    if isinstance(workload, Job):
        return of_one_job
    if stage.replicas == 1:
        return of_one_job | job_labels(workload, stage.name, 0, attempt)
    return stage_labels(workload, stage.name, attempt)


def bound_pod_sets(
    draft: Draft, workload: Job | JobSet, stages: Mapping[str, Stage], pods: Iterable[tuple[JobId, Pod]]
) -> tuple[PodSet, ...]:
    """For a workload's pods that arrived bound, in the order of their ranks."""
    topologies = {name: stage_topology(workload, stage) for name, stage in stages.items()}
    alike: dict[Likeness, list[tuple[int, Pod]]] = {}
    for (stage, job_index), pod in pods:
        alike.setdefault(likeness(draft, stage, pod, topologies.get(stage), bound=True), []).append((job_index, pod))
    pod_sets = []
    for name, (like, members) in zip(_names(alike), alike.items(), strict=True):
        counts = Counter(job_index for job_index, _ in members)
        widths = tuple(counts[job_index] for job_index in range(min(counts), max(counts) + 1))
        pod_sets.append(_pod_set(name, like, [pod for _, pod in members], True, widths, min(counts)))
    return tuple(pod_sets)


def bare_pod_sets(draft: Draft, pods: Sequence[Pod], bound: bool) -> tuple[PodSet, ...]:
    """For Pods that are workloads themselves, in the order of their ranks."""
    if len(pods) == 1:
        like = likeness(draft, MAIN, pods[0], topology_of(pods[0].metadata.annotations), bound)
        return (_pod_set(MAIN, like, pods, bound),)
    alike: dict[Likeness, list[Pod]] = {}
    for pod in pods:
        alike.setdefault(likeness(draft, MAIN, pod, topology_of(pod.metadata.annotations), bound), []).append(pod)
    return tuple(_pod_set(name, *each, bound) for name, each in zip(_names(alike), alike.items(), strict=True))


def likeness(draft: Draft, stage: str, pod: Pod, topology: TopologyRequest | None, bound: bool) -> Likeness:
    spec, metadata = pod.spec, pod.metadata
    shape = draft.name(shape_of(metadata.namespace, spec, topology, admitted=bool(metadata.uid)))
    return Likeness(stage, shape, claims_in_use(pod) if bound else spec.resource_claims, volumes_of(spec))


def _names(likenesses: Iterable[Likeness]) -> Iterable[str]:
    seen: Counter[str] = Counter()
    for like in likenesses:
        yield f"{like.stage}/{seen[like.stage]}" if seen[like.stage] else like.stage
        seen[like.stage] += 1


def _pod_set(
    name: str, like: Likeness, pods: Sequence[Pod], bound: bool, widths: tuple[int, ...] = (), first_job: int = 0
) -> PodSet:
    labels = pods[0].metadata.labels
    for pod in pods[1:]:
        if not labels.items() <= pod.metadata.labels.items():
            labels = {key: value for key, value in labels.items() if pod.metadata.labels.get(key) == value}
    names = tuple([pod.metadata.name for pod in pods])
    nodes = tuple([pod.spec.node_name for pod in pods]) if bound else ()
    return PodSet(name, like.shape, len(pods), widths, labels, like.claims, like.volumes, (), names, nodes, first_job)
