"""What kube-apiserver and the webhooks of JobSet and Kueue accept, as far as it bears on scheduling."""

from berth.shared.manifests.schema import cluster, controllers, dra, jobs, jobsets, kueue, pods
from berth.shared.manifests.schema.rules import Record

SCHEMAS: dict[str, Record] = {
    "Node": cluster.NODE,
    "Namespace": cluster.NAMESPACE,
    "LimitRange": cluster.LIMIT_RANGE,
    "RuntimeClass": cluster.RUNTIME_CLASS,
    "PriorityClass": cluster.PRIORITY_CLASS,
    "PodDisruptionBudget": cluster.DISRUPTION_BUDGET,
    "PersistentVolume": cluster.VOLUME,
    "PersistentVolumeClaim": cluster.VOLUME_CLAIM,
    "StorageClass": cluster.STORAGE_CLASS,
    "Pod": pods.POD,
    "Job": jobs.JOB,
    "JobSet": jobsets.JOBSET,
    "Deployment": controllers.DEPLOYMENT,
    "ReplicaSet": controllers.REPLICA_SET,
    "StatefulSet": controllers.STATEFUL_SET,
    "DaemonSet": controllers.DAEMON_SET,
    "DeviceClass": dra.DEVICE_CLASS,
    "ResourceSlice": dra.RESOURCE_SLICE,
    "ResourceClaim": dra.RESOURCE_CLAIM,
    "ResourceClaimTemplate": dra.RESOURCE_CLAIM_TEMPLATE,
    "Topology": kueue.TOPOLOGY,
    "ResourceFlavor": kueue.FLAVOR,
    "ClusterQueue": kueue.CLUSTER_QUEUE,
    "Cohort": kueue.COHORT,
    "LocalQueue": kueue.LOCAL_QUEUE,
    "WorkloadPriorityClass": kueue.WORKLOAD_PRIORITY_CLASS,
}
