"""Pods, Jobs, JobSets and claims as the API server has them now, with what it takes to write to them.

Most changes are to a status, so an object is read in full only when something else about it has changed.
"""

import time
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from berth.services.bridge.reading import Kind, read
from berth.services.bridge.record import Run
from berth.shared.cost import pod_requests
from berth.shared.edge.jobs import (
    ATTEMPT_LABEL,
    JOB_ATTEMPT_LABEL,
    JOB_INDEX_LABEL,
    JOBSET_LABEL,
    STAGE_LABEL,
    Stage,
    controller_of,
    number_in,
    stages_of,
)
from berth.shared.edge.slots import Share
from berth.shared.kube.dra import ResourceClaimStatus
from berth.shared.kube.meta import Key, key_of
from berth.shared.kube.pods import Pod, PodClaimStatus, PodSpec
from berth.shared.kube.workloads import Job, JobSet, JobStatus
from berth.shared.manifests import Fault
from berth.shared.manifests.resizing import ContainerStatus, at_least
from berth.shared.quantity import Amounts

DeviceId = tuple[str, str, str]
"""Driver, pool and device."""

LINGER_SECONDS = 2

_NOTHING = Raw(b"")


class View(Struct, rename="camel", gc=False):
    """The few fields of an object that one reader needs."""


class Head(View):
    name: str
    uid: str
    resource_version: str
    namespace: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    labels: Raw = _NOTHING
    annotations: Raw = _NOTHING
    owner_references: Raw = _NOTHING

    @property
    def stamp(self) -> int:
        """Changes with all but the status. Before Kubernetes 1.34 a pod has no generation, so any change counts."""
        edits = self.generation or self.resource_version
        return hash((edits, bytes(self.labels), bytes(self.annotations), bytes(self.owner_references)))


class Headed(View):
    metadata: Head


class Condition(View):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _PodSpec(View):
    node_name: str = ""


class PodState(View):
    phase: str = ""
    reason: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] = ()
    resource_claim_statuses: tuple[PodClaimStatus, ...] = ()
    extended_resource_claim_status: PodClaimStatus | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class PodView(Headed):
    spec: _PodSpec
    status: PodState


class JobView(Headed):
    status: JobStatus


class ClaimView(Headed):
    status: ResourceClaimStatus = ResourceClaimStatus()


class Live:
    __slots__ = ("deleting", "key", "name", "namespace", "stamp", "uid", "version", "warnings")

    def __init__(self, key: Key, head: Head) -> None:
        self.key, self.name, self.namespace, self.uid = key, head.name, head.namespace, head.uid
        self.version = self.stamp = 0
        self.deleting = False
        self.warnings: tuple[Fault, ...] = ()  # They matter only if it turns out to be Berth's business.

    def update(self, view: Any, raw: Raw) -> None:
        self.version = int(view.metadata.resource_version)
        self.deleting = view.metadata.deletion_timestamp is not None

    def _read(self, kind: type[Kind], raw: Raw | bytes) -> Kind:
        warnings: list[Fault] = []
        whole = read(kind, raw, warnings.append)
        self.warnings = tuple(warnings)
        return whole

    def _is_edited(self, head: Head) -> bool:
        before, self.stamp = self.stamp, head.stamp
        return before != self.stamp

    @property
    def preconditions(self) -> dict[str, str]:
        """A write that has these is refused if the object has changed since it was seen."""
        return {"uid": self.uid, "resourceVersion": str(self.version)}


class Plan(NamedTuple):
    """The free slot that a pod is to be bound into."""

    share: Share
    rank: int
    node: str
    since: float


class LivePod(Live):
    __slots__ = (
        *("_cost", "doubtful", "ephemeral", "node", "owner", "owner_uid", "plan"),
        *("refusals", "state", "stray", "trouble", "volume_claims", "was_unbound", "whole", "writing"),
    )

    def __init__(self, key: Key, head: Head) -> None:
        super().__init__(key, head)
        self.node = self.owner = self.owner_uid = ""  # The owner is a Job's key, or nothing.
        self.plan: Plan | None = None
        self.writing = False  # Its binding, or a write that prepares for it, is in flight.
        self.doubtful = False  # A write of an earlier plan may have landed, or may yet.
        self.stray = False  # It is bound, and not into a slot that was meant for it.
        self.trouble = ""  # Why it could not be bound at the last try.
        self.refusals = 0
        self.was_unbound = False
        self.state = _NO_STATE
        self._cost: Amounts | None = None

    def update(self, view: PodView, raw: Raw) -> None:
        super().update(view, raw)
        self.was_unbound |= not view.spec.node_name
        if view.status.container_statuses or self.state.container_statuses:
            self._cost = None
        self.node, self.state = view.spec.node_name or self.node, view.status
        if self._is_edited(view.metadata):
            self.whole, self._cost = self._read(Pod, raw), None
            sources = (each.persistent_volume_claim for each in self.whole.spec.volumes)
            self.volume_claims = tuple([each.claim_name for each in sources if each])
            self.ephemeral = tuple(self.whole.spec.own_claims(self.name))
            owner, uid = controller_of(self.whole)
            owner, uid = (owner, uid) if owner.startswith("Job/") else ("", "")
            if uid != self.owner_uid:  # The slot that it was meant for is its old Job's.
                self.owner, self.owner_uid, self.plan = owner, uid, None

    @property
    def workloads(self) -> tuple[Key, ...]:
        """Those that it may be a part of, or be."""
        if not self.owner:
            return (self.key,)
        jobset = self.whole.metadata.labels.get(JOBSET_LABEL)
        return (self.key, self.owner, key_of("JobSet", self.namespace, jobset)) if jobset else (self.key, self.owner)

    @property
    def ended(self) -> bool:
        return self.state.phase in ("Succeeded", "Failed")

    @property
    def waits(self) -> bool:
        """For a scheduler."""
        return not (self.node or self.deleting or self.ended or self.whole.spec.scheduling_gates)

    @property
    def lingers(self) -> bool:
        """Its binding has been held up for long enough to be worth telling."""
        return bool(self.plan and self.trouble and time.monotonic() - self.plan.since > LINGER_SECONDS)

    @property
    def ready(self) -> bool:
        return self.condition("Ready").status == "True"

    def condition(self, type: str) -> Condition:
        return next((each for each in self.state.conditions if each.type == type), _NO_CONDITION)

    @property
    def spec(self) -> PodSpec:
        """While it is being resized, each container has the larger of what it asks for and what it still has."""
        statuses = self.state.container_statuses
        return at_least(self.whole.spec, statuses + self.state.init_container_statuses) if statuses else self.whole.spec

    @property
    def cost(self) -> Amounts:
        if self._cost is None:
            self._cost = _cost_of(json.encode(replace(self.spec, node_name="")))
        return self._cost

    def claim_names(self) -> dict[str, str]:
        """By entry of its `resourceClaims`. One that is yet to be made from its template is missing."""
        names = {each.name: each.resource_claim_name for each in self.whole.spec.resource_claims}
        names |= {each.name: each.resource_claim_name for each in self.state.resource_claim_statuses}
        return {entry: name for entry, name in names.items() if name}

    def claim_keys(self) -> list[Key]:
        extended = self.state.extended_resource_claim_status
        names = [*self.claim_names().values(), *([extended.resource_claim_name] if extended else ())]
        return [key_of("ResourceClaim", self.namespace, name) for name in names]


_NO_CONDITION = Condition()
_NO_STATE = PodState()


@lru_cache(maxsize=4096)
def _cost_of(spec: bytes) -> Amounts:
    with suppress(ValueError):  # Such a pod has a fault, and is never bound.
        return pod_requests(json.decode(spec, type=PodSpec))
    return {}


class LiveBatch(Live):
    """A Job or a JobSet."""

    __slots__ = ("stages", "whole")

    stages: dict[str, Stage]
    whole: Job | JobSet


class LiveJob(LiveBatch):
    __slots__ = ("owner", "owner_uid")

    whole: Job

    def update(self, view: JobView, raw: Raw) -> None:
        super().update(view, raw)
        if self._is_edited(view.metadata):
            self.whole = self._read(Job, raw)
            self.stages = stages_of(self.whole)
            owner, uid = controller_of(self.whole)
            self.owner, self.owner_uid = (owner, uid) if owner.startswith("JobSet/") else ("", "")
        self.whole = replace(self.whole, status=view.status)

    @property
    def outcome(self) -> str:
        reached = (each.type for each in self.whole.status.conditions if each.status == "True")
        return next((each for each in reached if each in ("Complete", "Failed")), "")

    @property
    def attempt(self) -> int:
        return number_in(self.whole.metadata.labels, ATTEMPT_LABEL)

    def is_outdated(self, run: Run) -> bool:
        """Whether its JobSet has restarted it."""
        labels = self.whole.metadata.labels
        job = labels.get(STAGE_LABEL, ""), number_in(labels, JOB_INDEX_LABEL)
        return self.attempt < run.attempt or number_in(labels, JOB_ATTEMPT_LABEL) < run.job_attempt(job)


class LiveJobSet(LiveBatch):
    __slots__ = ("has_service", "raw", "written")

    whole: JobSet

    def __init__(self, key: Key, head: Head) -> None:
        super().__init__(key, head)
        self.has_service = False
        self.written: object = None  # The status that this process last gave it.

    def update(self, view: Headed, raw: Raw) -> None:
        super().update(view, raw)
        self.raw = bytes(raw)  # With the whole templates, which the log never sees.
        self.whole = self._read(JobSet, self.raw)
        self.stages = stages_of(self.whole)


class LiveClaim(Live):
    __slots__ = ("raw", "seated", "status")

    def __init__(self, key: Key, head: Head) -> None:
        super().__init__(key, head)
        self.status = ResourceClaimStatus()
        self.seated: tuple[str, ...] = ()  # The uids of its pods, if all of them have had slots that Berth chose.

    def update(self, view: ClaimView, raw: Raw) -> None:
        super().update(view, raw)
        self.raw, self.status = bytes(raw), view.status

    @property
    def devices(self) -> list[DeviceId]:
        results = self.status.allocation.devices.results if self.status.allocation else ()
        return sorted((each.driver, each.pool, each.device) for each in results)

    @property
    def exclusive_devices(self) -> list[DeviceId]:
        results = self.status.allocation.devices.results if self.status.allocation else ()
        return [(each.driver, each.pool, each.device) for each in results if not (each.share_id or each.admin_access)]

    def is_reserved_for(self, pod: LivePod) -> bool:
        return any(each.uid == pod.uid for each in self.status.reserved_for)
