"""Which slots a Job or a JobSet lacks, and the pod sets that ask for them."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from berth.services.orchestration.draft import Draft
from berth.services.orchestration.gangs import Gang
from berth.services.orchestration.pod_sets import pod_set_name
from berth.services.orchestration.progress import Progress, ended_before
from berth.services.orchestration.shapes import (
    confined_to_its_node,
    gate_on,
    in_group,
    selected_labels,
    shape_of,
    topology_of,
    volumes_of,
)
from berth.shared.edge.jobs import Stage, job_labels, job_name, stage_labels
from berth.shared.events.base import ShapeId
from berth.shared.events.orchestration import PodSet, TopologyRequest
from berth.shared.kube.meta import Labels
from berth.shared.kube.pods import PodSpec
from berth.shared.kube.well_known import ADMIT, EXCLUSIVE_TOPOLOGY
from berth.shared.kube.workloads import Job, JobSet

PER_STAGE = "per-stage"

Lack = dict[str, list[int]]
"""By stage and job index, how many slots are needed and not held."""


class Demand:
    __slots__ = ("is_per_stage", "observed", "stages", "workload")

    def __init__(self, workload: Job | JobSet, stages: Mapping[str, Stage], observed: Mapping[str, PodSpec]) -> None:
        self.workload, self.stages = workload, stages
        self.observed = observed  # By stage, what its real pods are like.
        self.is_per_stage = workload.metadata.annotations.get(ADMIT) == PER_STAGE

    def lack(self, progress: Progress, gangs: Iterable[Gang]) -> Lack:
        stages: Iterable[Stage] = self.stages.values()
        if self.is_per_stage:
            stages = [each for each in stages if each.name in progress.started or progress.is_due(each, self.stages)]
        needed = {stage.name: progress.slots_needed(stage) for stage in stages}
        for gang in gangs:
            for pod_set in () if gang.waits else gang.request.pod_sets:
                widths = needed.get(pod_set.stage, [])
                for index, held in zip(range(pod_set.first_job, len(widths)), gang.slots_by_job(pod_set), strict=False):
                    widths[index] = max(0, widths[index] - held)
        return {name: widths for name, widths in needed.items() if any(widths)}

    def gate(self, lack: Lack, real: bool) -> str:
        for name in lack:
            if gate := gate_on(self._spec(name), real):
                return gate
        return ""

    def gangs(self, draft: Draft, lack: Lack, attempt: int) -> list[tuple[PodSet, ...]]:
        """Stages that are admitted on their own stay together only to share a topology domain."""
        if not self.is_per_stage:
            return [self._gang(draft, lack, attempt)] if lack else []
        parts: dict[tuple[str, str], Lack] = {}
        for name, widths in lack.items():
            topology = self.topology(name)
            parts.setdefault((topology.group, "") if topology and topology.group else ("", name), {})[name] = widths
        return [self._gang(draft, part, attempt) for part in parts.values()]

    def is_outdated(self, draft: Draft, gang: Gang) -> bool:
        """Whether it has slots for pods other than the real ones."""
        pod_sets = (each for each in gang.request.pod_sets if each.stage in self.observed and each.stage in self.stages)
        return any(any(gang.slots_by_job(each)) and each.shape != self._shape(draft, each.stage) for each in pod_sets)

    def topology(self, name: str) -> TopologyRequest | None:
        stage = self.stages[name]
        annotations = stage.spec.template.metadata.annotations
        if isinstance(self.workload, Job):
            return topology_of(annotations)
        exclusive = (self.workload.metadata.annotations | stage.metadata.annotations).get(EXCLUSIVE_TOPOLOGY, "")
        topology = topology_of(annotations, exclusive)
        return in_group(topology, name) if self._tells_jobs_apart(name) else topology

    def _spec(self, name: str) -> PodSpec:
        return self.observed.get(name) or self.stages[name].spec.template.spec

    def _shape(self, draft: Draft, name: str) -> ShapeId:
        spec = confined_to_its_node(self._spec(name))
        return draft.name(shape_of(self.workload.metadata.namespace, spec, self.topology(name), name in self.observed))

    def _gang(self, draft: Draft, lack: Lack, attempt: int) -> tuple[PodSet, ...]:
        pod_sets = [each for name, widths in lack.items() for each in self._pod_sets(draft, name, widths, attempt)]
        if len(lack) == 1:
            return tuple(pod_sets)
        ended = ended_before(self.stages)
        after = {name: tuple(each.name for each in pod_sets if each.stage in ended[name]) for name in lack}
        return tuple(replace(each, after=after[each.stage]) for each in pod_sets)

    def _pod_sets(self, draft: Draft, name: str, widths: list[int], attempt: int) -> Iterator[PodSet]:
        spec, shape = self._spec(name), self._shape(draft, name)
        own_labels = self.stages[name].spec.template.metadata.labels
        parts: list[tuple[int | None, list[int]]] = [(0 if len(widths) == 1 else None, widths)]
        if self._tells_jobs_apart(name):
            parts = [(job_index, [width]) for job_index, width in enumerate(widths) if width]
        for part, (job_index, slots) in enumerate(parts):
            yield PodSet(
                pod_set_name(name, part),
                shape,
                sum(slots),
                tuple(slots) if len(slots) > 1 else (),
                own_labels | self._controllers_labels(name, job_index, attempt),
                spec.resource_claims,
                volumes_of(spec),
                first_job=job_index or 0,
            )

    def _tells_jobs_apart(self, name: str) -> bool:
        """Whether its pods' rules select by a label that differs from Job to Job. Then each Job is a pod set."""
        if self.stages[name].replicas < 2 or not (selected := selected_labels(self._spec(name))):
            return False
        of_one_job, of_all = self._controllers_labels(name, 0, 0), self._controllers_labels(name, None, 0)
        return not selected.isdisjoint(of_one_job.keys() - of_all.keys())

    def _controllers_labels(self, name: str, job_index: int | None, attempt: int) -> Labels:
        """What the Job and JobSet controllers put on the pods of one Job or, given None, of all."""
        workload = self.workload
        if isinstance(workload, JobSet) and job_index is None:
            return stage_labels(workload, name, attempt)
        job = job_name(workload, name, job_index or 0)
        labels = {"batch.kubernetes.io/job-name": job, "job-name": job}
        return labels if isinstance(workload, Job) else labels | job_labels(workload, name, job_index or 0, attempt)
