"""Which of a cluster's workloads are Berth's business."""

from berth.services.bridge.live import LiveBatch, LiveJob, LiveJobSet, LivePod
from berth.services.bridge.mirror import Admission, Mirror
from berth.shared.edge.jobs import CONTROLLER_NAME, JOBSET_UID_LABEL, SCHEDULER_NAME
from berth.shared.kube.pods import PodSpec
from berth.shared.kube.well_known import QUEUE_LABEL

_KUEUE_CHOOSES_NODES = "kueue.x-k8s.io/topology"  # A scheduling gate, which Kueue lifts pod by pod.


class Scope:
    """In shadow mode Berth decides about everything, and controls nothing."""

    def __init__(self, mirror: Mirror, shadow: bool) -> None:
        self._mirror, self.shadow = mirror, shadow

    def schedules(self, spec: PodSpec) -> bool:
        return self.shadow or spec.scheduler_name == SCHEDULER_NAME

    def runs(self, workload: LiveBatch) -> bool:
        """Whether Berth is this JobSet's controller."""
        return not self.shadow and isinstance(workload, LiveJobSet) and _is_addressed(workload)

    def is_workload(self, batch: LiveBatch) -> bool:
        """Whether it is scheduled as a gang of its own."""
        if isinstance(batch, LiveJobSet) and _is_addressed(batch):
            return True
        if isinstance(batch, LiveJob) and batch.owner and self._mirror.served.get("JobSet"):
            jobset = self._mirror.jobsets.get(batch.owner)
            if jobset is None or jobset.uid != batch.owner_uid or self.is_workload(jobset):
                return False
        specs = [stage.spec.template.spec for stage in batch.stages.values()]
        gates = (gate.name for spec in specs for gate in spec.scheduling_gates)
        return bool(specs) and all(map(self.schedules, specs)) and _KUEUE_CHOOSES_NODES not in gates

    def is_in_gang(self, pod: LivePod) -> bool | None:
        """Whether it is the pod of a workload's Job, or None while its owner is not known."""
        if not pod.owner:
            return False
        job = self._mirror.jobs.get(pod.owner)
        if job is None or job.uid != pod.owner_uid:
            return None
        if job.owner and self._mirror.served.get("JobSet"):
            jobset = self._mirror.jobsets.get(job.owner)
            if jobset is None or jobset.uid != job.owner_uid:
                return None
            return self.is_workload(jobset) or self.is_workload(job)
        return self.is_workload(job)

    def admits(self, workload: LiveBatch) -> bool:
        """Whether its `suspend` is Berth's to set."""
        queued = bool(workload.whole.metadata.labels.get(QUEUE_LABEL))
        return queued and not self.shadow and self._mirror.admissions.of(workload.uid) is None

    def admission_of(self, pod: LivePod) -> Admission | None:
        metadata, admissions = pod.whole.metadata, self._mirror.admissions
        owners = (each.uid for each in metadata.owner_references)
        return next(
            filter(None, map(admissions.of, (pod.uid, *owners, metadata.labels.get(JOBSET_UID_LABEL, "")))), None
        )


def _is_addressed(jobset: LiveJobSet) -> bool:
    return jobset.whole.spec.managed_by == CONTROLLER_NAME
