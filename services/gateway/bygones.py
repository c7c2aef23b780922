"""Pods that arrive bound and already ended. No gang has them, so the facts alone make their rows."""

from collections.abc import Iterator, Mapping

from berth.services.gateway.records import Ending, PodGroup
from berth.shared.clock import Instant
from berth.shared.cost import pod_requests
from berth.shared.edge.jobs import (
    JOBSET_LABEL,
    JobId,
    completion_index,
    controller_of,
    job_id_of,
    same_object,
    stages_of,
)
from berth.shared.events.accounting import ShapePriced
from berth.shared.events.edge import PodsStarted
from berth.shared.events.orchestration import MAIN, PodSet
from berth.shared.kube.meta import Key, key_of
from berth.shared.kube.pods import Pod
from berth.shared.kube.well_known import COMPLETION_INDEX
from berth.shared.kube.workloads import Job, JobSet, JobSetSpec, ReplicatedJob


class Bygones:
    def __init__(self) -> None:
        self._uids: dict[Key, str] = {}  # Of each Job and JobSet. Whole Jobs would double the size of a snapshot.
        self._jobsets: dict[Key, dict[str, int]] = {}  # The replicas of each stage.
        self._members: dict[Key, Job] = {}  # Those Jobs that have a controller.
        self.arrived: dict[Key, Pod] = {}  # In the batch at hand, which may bring their owners after them.

    def note(self, owner: Job | JobSet) -> None:
        key = owner.key
        self._uids[key] = owner.metadata.uid
        if isinstance(owner, JobSet):
            self._jobsets[key] = {stage.name: stage.replicas for stage in owner.spec.replicated_jobs}
        elif owner.metadata.owner_references:
            self._members[key] = Job(metadata=owner.metadata)

    def forget(self, key: Key) -> None:
        for table in (self._uids, self._jobsets, self._members):
            table.pop(key, None)

    def groups(self, known: Mapping[Key, list[PodGroup]], position: int, time: Instant) -> Iterator[PodGroup]:
        """One for each that has no row yet. It starts and ends as it arrives."""
        arrived, self.arrived = self.arrived, {}
        names: dict[Key, set[str]] = {}
        for pod in arrived.values():
            workload, job = self._place_of(pod)
            if workload not in names:
                names[workload] = {name for group in known.get(workload, ()) for name in group.started.names}
            if pod.metadata.name not in names[workload]:
                yield _group(pod, workload, job, position, time)

    def _place_of(self, pod: Pod) -> tuple[Key, JobId]:
        job = self._owner_of(pod)
        named = key_of("JobSet", pod.metadata.namespace, pod.metadata.labels.get(JOBSET_LABEL, ""))
        member = self._members.get(job)
        jobset = self._owner_of(member) if member else job or named
        if jobset in self._jobsets:
            stages = tuple(ReplicatedJob(name, replicas=count) for name, count in self._jobsets[jobset].items())
            if job_id := job_id_of(member or pod, jobset, stages_of(JobSet(spec=JobSetSpec(replicated_jobs=stages)))):
                return jobset, job_id
        return job or pod.key, (MAIN, 0)

    def _owner_of(self, owned: Pod | Job) -> Key:
        key, uid = controller_of(owned)
        return key if key in self._uids and same_object(self._uids[key], uid) else ""


def _group(pod: Pod, workload: Key, job: JobId, position: int, time: Instant) -> PodGroup:
    (stage, job_index), metadata = job, pod.metadata
    is_indexed = workload != pod.key and COMPLETION_INDEX in metadata.labels | metadata.annotations
    started = PodsStarted(
        gang="",
        pod_set=stage,
        ranks=(0,),
        names=(metadata.name,),
        nodes=(pod.spec.node_name,),
        job_indexes=(job_index,) if workload.startswith("JobSet/") else (),
        indexes=(completion_index(pod),) if is_indexed else (),
    )
    ending = Ending(time, "Succeeded" if pod.status.phase == "Succeeded" else "Failed", "it had ended when it arrived")
    pod_set, price = PodSet(stage, "", 1, labels=metadata.labels), ShapePriced("", pod_requests(pod.spec))
    return PodGroup(workload, position, time, started, pod_set, price, (), {}, endings={0: ending})
