"""Kueue's objects, as of v1beta2. Older spellings are converted on the way in."""

from berth.shared.kube.meta import Labels, LabelSelector, NamespacedObject, Object, Part
from berth.shared.kube.nodes import Taint, Toleration
from berth.shared.quantity import Quantity


class Level(Part, frozen=True):
    node_label: str = ""


class TopologySpec(Part, frozen=True):
    levels: tuple[Level, ...] = ()


class Topology(Object, frozen=True):
    spec: TopologySpec = TopologySpec()


class FlavorSpec(Part, frozen=True):
    node_labels: Labels = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(Object, frozen=True):
    spec: FlavorSpec = FlavorSpec()


class ResourceQuota(Part, frozen=True):
    name: str = ""
    nominal_quota: Quantity = 0
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Part, frozen=True):
    name: str = ""
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Part, frozen=True):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class BorrowWithinCohort(Part, frozen=True):
    policy: str = "Never"
    max_priority_threshold: int | None = None


class Preemption(Part, frozen=True):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class FlavorFungibility(Part, frozen=True):
    when_can_borrow: str = "MayStopSearch"
    when_can_preempt: str = "TryNextFlavor"
    preference: str = ""


class AdmissionCheck(Part, frozen=True):
    name: str = ""


class AdmissionChecksStrategy(Part, frozen=True):
    admission_checks: tuple[AdmissionCheck, ...] = ()


class ClusterQueueSpec(Part, frozen=True):
    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort_name: str = ""
    queueing_strategy: str = "BestEffortFIFO"
    namespace_selector: LabelSelector | None = None
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    preemption: Preemption = Preemption()
    admission_checks_strategy: AdmissionChecksStrategy = AdmissionChecksStrategy()
    stop_policy: str = "None"


class ClusterQueue(Object, frozen=True):
    spec: ClusterQueueSpec = ClusterQueueSpec()


class CohortSpec(Part, frozen=True):
    parent_name: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()


class Cohort(Object, frozen=True):
    spec: CohortSpec = CohortSpec()


class LocalQueueSpec(Part, frozen=True):
    cluster_queue: str = ""
    stop_policy: str = "None"


class LocalQueue(NamespacedObject, frozen=True):
    spec: LocalQueueSpec = LocalQueueSpec()


class WorkloadPriorityClass(Object, frozen=True):
    value: int = 0
