"""The rows that Berth prints and serves. Times are seconds from the log's start, or null for what has not happened."""

from typing import Literal

from msgspec import Struct

from berth.shared.events.orchestration import WorkloadState
from berth.shared.kube.meta import Labels

Quantities = dict[str, str]
Phase = Literal["Running", "Succeeded", "Failed", "Evicted"]


class Row(Struct, frozen=True, rename="camel", gc=False):
    """Every field is always there."""


class WorkloadRow(Row, frozen=True):
    kind: str
    namespace: str
    name: str
    state: WorkloadState
    restarts: int
    reason: str | None
    cause: str | None  # The kind of obstacle, if one holds it up.
    queue: str | None
    arrived_at: float
    started_at: float | None
    finished_at: float | None


class PodDevice(Row, frozen=True):
    claim: str
    request: str
    driver: str
    pool: str
    device: str


class PodRow(Row, frozen=True):
    """One start of a pod."""

    namespace: str
    name: str
    workload: str
    replicated_job: str | None
    job_index: int | None
    index: int | None
    phase: Phase
    node: str
    requests: Quantities
    devices: list[PodDevice]
    downward: dict[str, dict[str, dict[str, str]]]
    started_at: float | None
    ready_at: float | None
    finished_at: float | None
    reason: str | None


class Document(Row, frozen=True):
    """A run, as of `time`."""

    time: float
    workloads: list[WorkloadRow]
    pods: list[PodRow]


class NodeRow(Row, frozen=True):
    name: str
    ready: bool
    cordoned: bool
    taints: list[str]
    allocatable: Quantities
    used: Quantities  # With the room that is held for later stages.
    free: Quantities
    labels: Labels  # Those that the filter keeps.
    labels_dropped: int
    bytes_saved: int


class QuotaRow(Row, frozen=True):
    flavor: str
    resource: str
    nominal: str
    used: str
    borrowed: str
    borrowing_limit: str | None
    lending_limit: str | None


class QueueRow(Row, frozen=True):
    name: str
    cohort: str | None
    strategy: Literal["StrictFIFO", "BestEffortFIFO"]
    hold: str | None  # Why it admits nothing.
    admitted: int  # Workloads.
    pending: int
    quotas: list[QuotaRow]


class Holder(Row, frozen=True):
    namespace: str
    claim: str
    workload: str | None
    pod: str | None  # None while the slot is held for a pod that has yet to start.
    share: Quantities | None  # Of a device that can be shared.


class DeviceRow(Row, frozen=True):
    driver: str
    pool: str
    device: str
    node: str | None
    counter_sets: list[str]
    groups: list[str]  # Compatibility groups.
    holders: list[Holder]


class ClaimRow(Row, frozen=True):
    """A ResourceClaim, or a pod's own claim from a template."""

    namespace: str
    name: str
    state: Literal["Pending", "Allocated"]
    devices: list[str]  # As `driver/pool/device`.
    workloads: list[str]
    pods: list[str]
