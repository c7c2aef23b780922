"""The Kubernetes kinds that bear on scheduling."""

from typing import get_args

from berth.shared.kube.dra import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from berth.shared.kube.kueue import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, WorkloadPriorityClass
from berth.shared.kube.nodes import Node
from berth.shared.kube.pods import Pod
from berth.shared.kube.policies import (
    LimitRange,
    Namespace,
    PersistentVolume,
    PersistentVolumeClaim,
    PodDisruptionBudget,
    PriorityClass,
    RuntimeClass,
    StorageClass,
)
from berth.shared.kube.workloads import DaemonSet, Deployment, Job, JobSet, ReplicaSet, StatefulSet

AnyObject = (
    (Node | Namespace | LimitRange | RuntimeClass | PriorityClass | PodDisruptionBudget)
    | (PersistentVolume | PersistentVolumeClaim | StorageClass)
    | (Pod | Job | JobSet | Deployment | ReplicaSet | StatefulSet | DaemonSet)
    | (DeviceClass | ResourceSlice | ResourceClaim | ResourceClaimTemplate)
    | (Topology | ResourceFlavor | ClusterQueue | Cohort | LocalQueue | WorkloadPriorityClass)
)

KINDS: dict[str, type[AnyObject]] = {kind.__name__: kind for kind in get_args(AnyObject)}
