"""The operator's settings. They are logged, so that replays and standbys decide alike."""

from berth.shared.clock import SECOND, Duration
from berth.shared.kube.meta import Part


class DeviceClassMapping(Part, frozen=True):
    """Counts the devices of some classes against the quota of one resource name."""

    name: str
    device_class_names: tuple[str, ...] = ()


class ResourceSettings(Part, frozen=True):
    exclude_node_label_prefixes: tuple[str, ...] | None = None  # None is the default list.
    exclude_node_labels: tuple[str, ...] = ()
    include_node_label_prefixes: tuple[str, ...] = ()
    exclude_resource_prefixes: tuple[str, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()


class Config(Part, frozen=True):
    resources: ResourceSettings = ResourceSettings()
    run_for: Duration = 60 * SECOND  # Of a simulated Job's pods, unless an annotation says otherwise.
