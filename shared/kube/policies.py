"""The cluster's own objects that change what a pod costs, how it ranks or where it may go."""

from berth.shared.kube.meta import Labels, LabelSelector, NamespacedObject, Object, Part
from berth.shared.kube.nodes import NodeSelector, Toleration
from berth.shared.quantity import Quantity


class Namespace(Object, frozen=True): ...


class Limit(Part, frozen=True):
    type: str = ""
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class LimitRangeSpec(Part, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(NamespacedObject, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class Overhead(Part, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeScheduling(Part, frozen=True):
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True):
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class VolumeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Part, frozen=True):
    node_affinity: VolumeAffinity = VolumeAffinity()


class PersistentVolume(Object, frozen=True):
    spec: PersistentVolumeSpec = PersistentVolumeSpec()


class PersistentVolumeClaimSpec(Part, frozen=True):
    volume_name: str = ""
    storage_class_name: str | None = None  # None is the default class.


class PersistentVolumeClaim(NamespacedObject, frozen=True):
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()


class TopologyLabel(Part, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class AllowedTopology(Part, frozen=True):
    match_label_expressions: tuple[TopologyLabel, ...] = ()


class StorageClass(Object, frozen=True):
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[AllowedTopology, ...] = ()


class DisruptionBudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class DisruptionBudgetStatus(Part, frozen=True):
    disruptions_allowed: int = 0


class PodDisruptionBudget(NamespacedObject, frozen=True):
    spec: DisruptionBudgetSpec = DisruptionBudgetSpec()
    status: DisruptionBudgetStatus | None = None
