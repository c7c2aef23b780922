"""Pods. Images, commands and environment values have no field here, so they cannot reach the log."""

from msgspec import field

from berth.shared.kube.meta import Condition, Labels, LabelSelector, Metadata, NamespacedObject, Part
from berth.shared.kube.nodes import NodeSelector, NodeSelectorTerm, Toleration
from berth.shared.kube.policies import PersistentVolumeClaimSpec
from berth.shared.quantity import Quantity

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Resources(Part, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class ResourceFieldRef(Part, frozen=True):
    resource: str = ""
    container_name: str = ""
    divisor: Quantity = "0"  # Zero stands for one.


class EnvSource(Part, frozen=True):
    resource_field_ref: ResourceFieldRef | None = None


class EnvVar(Part, frozen=True):
    name: str = ""
    value_from: EnvSource | None = None


class Port(Part, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class VolumeMount(Part, frozen=True):
    name: str = ""


class Container(Part, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()
    env: tuple[EnvVar, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for an init container only."""
        return self.restart_policy == "Always"


class DownwardFile(Part, frozen=True):
    path: str = ""
    resource_field_ref: ResourceFieldRef | None = None


class DownwardSource(Part, frozen=True):
    items: tuple[DownwardFile, ...] = ()


class Projection(Part, frozen=True):
    downward_api: DownwardSource | None = field(default=None, name="downwardAPI")


class ProjectedSource(Part, frozen=True):
    sources: tuple[Projection, ...] = ()


class VolumeClaimSource(Part, frozen=True):
    claim_name: str = ""


class VolumeClaimTemplate(Part, frozen=True):
    metadata: Metadata = Metadata()
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()


class EphemeralSource(Part, frozen=True):
    volume_claim_template: VolumeClaimTemplate = VolumeClaimTemplate()


class Volume(Part, frozen=True):
    name: str = ""
    downward_api: DownwardSource | None = field(default=None, name="downwardAPI")
    projected: ProjectedSource | None = None
    persistent_volume_claim: VolumeClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    stateful: VolumeClaimTemplate | None = None  # Berth's own, on the replicas that it makes for a StatefulSet.

    @property
    def claim_template(self) -> VolumeClaimTemplate | None:
        """Where each pod has a claim of its own, what that is made from."""
        return self.ephemeral.volume_claim_template if self.ephemeral else self.stateful

    def own_claim(self, pod_name: str) -> str:
        """The name that Kubernetes gives to the claim that it makes from the template."""
        return f"{pod_name}-{self.name}" if self.ephemeral else f"{self.name}-{pod_name}"

    def resource_files(self) -> dict[str, ResourceFieldRef]:
        """By path, the files that show a container's resources."""
        sources = [self.downward_api, *(each.downward_api for each in (self.projected or ProjectedSource()).sources)]
        files = (file for source in sources if source for file in source.items)
        return {file.path: file.resource_field_ref for file in files if file.resource_field_ref}


class PreferredNodes(Part, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Part, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodes, ...] = field(default=(), name=_PREFERRED)


class PodAffinityTerm(Part, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodAffinity(Part, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Part, frozen=True):
    topology_key: str = ""
    max_skew: int = 0
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class PodClaim(Part, frozen=True):
    """An entry of `resourceClaims`: an existing claim, or a template for one of the pod's own."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGate(Part, frozen=True):
    name: str = ""


class PodSpec(Part, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    runtime_class_name: str = ""
    node_name: str = ""
    node_selector: Labels = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    host_network: bool = False
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    scheduler_name: str = ""
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    restart_policy: str = ""
    active_deadline_seconds: int | None = None

    def own_claims(self, pod_name: str) -> dict[str, PersistentVolumeClaimSpec]:
        """By name, the volume claims that are made for such a pod alone."""
        return {each.own_claim(pod_name): template.spec for each in self.volumes if (template := each.claim_template)}


class PodTemplate(Part, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()


class PodClaimStatus(Part, frozen=True):
    """The claim that was made from a template."""

    name: str = ""
    resource_claim_name: str = ""


class PodStatus(Part, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    resource_claim_statuses: tuple[PodClaimStatus, ...] = ()


class Pod(NamespacedObject, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()
