"""The kinds that make pods: Jobs, JobSets and the controllers of `apps/v1`."""

from msgspec.structs import replace

from berth.shared.kube.meta import Condition, LabelSelector, Metadata, NamespacedObject, Part
from berth.shared.kube.pods import PodSpec, PodTemplate, Volume, VolumeClaimTemplate

# The bridge's own annotations on facts. It strips them from what users wrote.
FOLLOWED = "berth/followed"  # Another controller runs this JobSet, and its status says how it stands.
ADMITTED = "berth/admitted"  # A running Kueue has admitted this workload.


class ExitCodes(Part, frozen=True):
    container_name: str = ""
    operator: str = ""
    values: tuple[int, ...] = ()


class PodFailureRule(Part, frozen=True):
    action: str = ""
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[Condition, ...] = ()


class PodFailurePolicy(Part, frozen=True):
    rules: tuple[PodFailureRule, ...] = ()


class JobSuccessRule(Part, frozen=True):
    succeeded_indexes: str | None = None
    succeeded_count: int | None = None


class JobSuccessPolicy(Part, frozen=True):
    rules: tuple[JobSuccessRule, ...] = ()


class JobSpec(Part, frozen=True):
    template: PodTemplate = PodTemplate()
    parallelism: int | None = None
    completions: int | None = None
    completion_mode: str = ""
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    max_failed_indexes: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    success_policy: JobSuccessPolicy | None = None
    active_deadline_seconds: int | None = None
    ttl_seconds_after_finished: int | None = None
    suspend: bool = False


class JobCondition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class JobStatus(Part, frozen=True):
    ready: int = 0
    succeeded: int = 0
    failed: int = 0
    completed_indexes: str = ""
    failed_indexes: str | None = None
    conditions: tuple[JobCondition, ...] = ()


class Job(NamespacedObject, frozen=True):
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class JobTemplate(Part, frozen=True):
    metadata: Metadata = Metadata()
    spec: JobSpec = JobSpec()


class Dependency(Part, frozen=True):
    name: str = ""
    status: str = ""


class ReplicatedJob(Part, frozen=True):
    name: str = ""
    group_name: str = "default"
    replicas: int = 1
    template: JobTemplate = JobTemplate()
    depends_on: tuple[Dependency, ...] = ()


class JobSetSuccessPolicy(Part, frozen=True):
    operator: str = "All"
    target_replicated_jobs: tuple[str, ...] = ()


class JobSetFailureRule(Part, frozen=True):
    name: str = ""
    action: str = ""
    on_job_failure_reasons: tuple[str, ...] = ()
    on_job_failure_message_patterns: tuple[str, ...] = ()
    target_replicated_jobs: tuple[str, ...] = ()


class JobSetFailurePolicy(Part, frozen=True):
    max_restarts: int = 0
    rules: tuple[JobSetFailureRule, ...] = ()


class StartupPolicy(Part, frozen=True):
    startup_policy_order: str = "AnyOrder"


class JobSetSpec(Part, frozen=True):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    success_policy: JobSetSuccessPolicy = JobSetSuccessPolicy()
    failure_policy: JobSetFailurePolicy | None = None
    startup_policy: StartupPolicy = StartupPolicy()
    suspend: bool = False
    managed_by: str = ""
    ttl_seconds_after_finished: int | None = None


class ReplicatedJobStatus(Part, frozen=True):
    name: str = ""
    succeeded: int = 0
    job_restarts: tuple[int, ...] = ()
    job_restarts_count_towards_max: tuple[int, ...] = ()


class JobSetStatus(Part, frozen=True):
    restarts: int = 0
    restarts_count_towards_max: int = 0
    terminal_state: str = ""
    replicated_jobs_status: tuple[ReplicatedJobStatus, ...] = ()


class JobSet(NamespacedObject, frozen=True):
    spec: JobSetSpec = JobSetSpec()
    status: JobSetStatus = JobSetStatus()


class ReplicasSpec(Part, frozen=True):
    replicas: int = 1
    selector: LabelSelector | None = None
    template: PodTemplate = PodTemplate()

    @property
    def pod_spec(self) -> PodSpec:
        return self.template.spec

    @property
    def first_ordinal(self) -> int:
        return 0


class Ordinals(Part, frozen=True):
    start: int = 0


class StatefulSetSpec(ReplicasSpec, frozen=True):
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[VolumeClaimTemplate, ...] = ()

    @property
    def pod_spec(self) -> PodSpec:
        """Each claim template is a volume, in place of any that has its name."""
        volumes = {each.name: each for each in self.template.spec.volumes}
        for template in self.volume_claim_templates:
            volumes[template.metadata.name] = Volume(template.metadata.name, stateful=template)
        return replace(self.template.spec, volumes=tuple(volumes.values()))

    @property
    def first_ordinal(self) -> int:
        return self.ordinals.start


class PodController(NamespacedObject, frozen=True):
    spec: ReplicasSpec = ReplicasSpec()


class Deployment(PodController, frozen=True): ...


class ReplicaSet(PodController, frozen=True): ...


class StatefulSet(PodController, frozen=True):
    spec: StatefulSetSpec = StatefulSetSpec()


class DaemonSet(PodController, frozen=True): ...
