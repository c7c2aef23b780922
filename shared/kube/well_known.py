"""The names of the labels, annotations and resources that more than one part of Berth reads."""

HOSTNAME_LABEL = "kubernetes.io/hostname"
NAMESPACE_LABEL = "kubernetes.io/metadata.name"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
IS_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
CLASS_AS_RESOURCE = "deviceclass.resource.kubernetes.io/"  # With a DeviceClass's name, an extended resource.

KUEUE = "kueue.x-k8s.io/"
QUEUE_LABEL = KUEUE + "queue-name"
PRIORITY_CLASS_LABEL = KUEUE + "priority-class"
POD_GROUP_LABEL = KUEUE + "pod-group-name"
POD_GROUP_SIZE = KUEUE + "pod-group-total-count"
REQUIRED_TOPOLOGY = KUEUE + "podset-required-topology"
PREFERRED_TOPOLOGY = KUEUE + "podset-preferred-topology"
UNCONSTRAINED_TOPOLOGY = KUEUE + "podset-unconstrained-topology"
SLICE_LEVEL = KUEUE + "podset-slice-required-topology"
SLICE_SIZE = KUEUE + "podset-slice-size"
POD_SET_GROUP = KUEUE + "podset-group-name"

EXCLUSIVE_TOPOLOGY = "alpha.jobset.sigs.k8s.io/exclusive-topology"

ADMIT = "berth/admit"

SCRIPT = "berth.sim/"
APPLY_AT = SCRIPT + "apply-at"
DELETE_AT = SCRIPT + "delete-at"
READY_AFTER = SCRIPT + "ready-after"
RUN_FOR = SCRIPT + "run-for"
FAIL_FIRST = SCRIPT + "fail-first"
