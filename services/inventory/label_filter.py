"""Which label keys the settings drop, before anything refers to them."""

from berth.shared.config import ResourceSettings

DEFAULT_EXCLUDED_PREFIXES = (
    "kubectl.kubernetes.io/",
    "node-role.kubernetes.io/",
    "cloud.google.com/",
    "eks.amazonaws.com/",
    "container.googleapis.com/",
    "topology.ebs.csi.aws.com/",
    "node.cluster.x-k8s.io/",
    "node.kubernetes.io/exclude-from-external-load-balancers",
)


def excluding_setting(key: str, settings: ResourceSettings) -> str:
    """The operator's own setting that drops this key, if one does."""
    if key in settings.exclude_node_labels:
        return "resources.excludeNodeLabels"
    if key.startswith(settings.exclude_node_label_prefixes or ()):
        return "resources.excludeNodeLabelPrefixes"
    if settings.include_node_label_prefixes and not key.startswith(settings.include_node_label_prefixes):
        return "resources.includeNodeLabelPrefixes"
    return ""


def dropped_by_default(key: str, settings: ResourceSettings) -> bool:
    """What the operator has put on the allow list is wanted, whatever the default list says."""
    return (
        settings.exclude_node_label_prefixes is None
        and key.startswith(DEFAULT_EXCLUDED_PREFIXES)
        and not key.startswith(settings.include_node_label_prefixes)
    )
