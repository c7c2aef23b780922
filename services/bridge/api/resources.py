"""The kinds that the bridge reads, and where an API server has them."""

from urllib.parse import quote

from msgspec import Struct

_DRA = ("resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
_KUEUE = ("kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1")


class Resource(Struct, frozen=True):
    kind: str
    plural: str
    versions: tuple[str, ...] = ("v1",)  # The best first.
    optional: bool = False  # A cluster may lack it, which only turns its feature off.

    def path(self, version: str = "", namespace: str = "", name: str = "") -> str:
        version = version or self.versions[0]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        collection = f"{root}/namespaces/{namespace}/{self.plural}" if namespace else f"{root}/{self.plural}"
        return f"{collection}/{quote(name, safe='')}" if name else collection


PODS = Resource("Pod", "pods")
JOBS = Resource("Job", "jobs", ("batch/v1",))
JOBSETS = Resource("JobSet", "jobsets", ("jobset.x-k8s.io/v1alpha2",), optional=True)
CLAIMS = Resource("ResourceClaim", "resourceclaims", _DRA, optional=True)
VOLUME_CLAIMS = Resource("PersistentVolumeClaim", "persistentvolumeclaims")
KUEUE_WORKLOADS = Resource("Workload", "workloads", _KUEUE, optional=True)
SERVICES = Resource("Service", "services")
EVENTS = Resource("Event", "events", ("events.k8s.io/v1",))

# Logged as they are. The kinds above take more thought.
PLAIN = (
    Resource("Node", "nodes"),
    Resource("Namespace", "namespaces"),
    Resource("LimitRange", "limitranges"),
    Resource("PersistentVolume", "persistentvolumes"),
    Resource("StorageClass", "storageclasses", ("storage.k8s.io/v1",), optional=True),
    Resource("RuntimeClass", "runtimeclasses", ("node.k8s.io/v1",), optional=True),
    Resource("PriorityClass", "priorityclasses", ("scheduling.k8s.io/v1",), optional=True),
    Resource("PodDisruptionBudget", "poddisruptionbudgets", ("policy/v1",), optional=True),
    Resource("DeviceClass", "deviceclasses", _DRA, optional=True),
    Resource("ResourceSlice", "resourceslices", _DRA, optional=True),
    Resource("ResourceClaimTemplate", "resourceclaimtemplates", _DRA, optional=True),
    Resource("Topology", "topologies", (*_KUEUE, "kueue.x-k8s.io/v1alpha1"), optional=True),
    Resource("Cohort", "cohorts", (*_KUEUE, "kueue.x-k8s.io/v1alpha1"), optional=True),
    Resource("ResourceFlavor", "resourceflavors", _KUEUE, optional=True),
    Resource("ClusterQueue", "clusterqueues", _KUEUE, optional=True),
    Resource("LocalQueue", "localqueues", _KUEUE, optional=True),
    Resource("WorkloadPriorityClass", "workloadpriorityclasses", _KUEUE, optional=True),
)

WATCHED = (*PLAIN, VOLUME_CLAIMS, CLAIMS, JOBSETS, JOBS, PODS, KUEUE_WORKLOADS)
