"""The values that `resourceFieldRef` variables and files show, as the kubelet works them out."""

from berth.shared.cost import AdmittedPod, Allowance, Thousandths
from berth.shared.events.accounting import Downward, NodeShare
from berth.shared.kube.pods import PodSpec, ResourceFieldRef
from berth.shared.quantity import amount, charged

_BOUNDED_BY_NODE = ("cpu", "memory", "ephemeral-storage")


def downward(spec: PodSpec, pod: AdmittedPod) -> dict[str, Downward]:
    """By container, for those that have any."""
    allowances = {each.name: each for each in (*pod.init_containers, *pod.containers)}
    init_names = {each.name for each in pod.init_containers}
    files_of = {volume.name: volume.resource_files() for volume in spec.volumes}
    values = {}
    for container in *spec.init_containers, *spec.containers:
        env = {
            variable.name: _value(
                ref,
                allowances.get(ref.container_name or container.name),
                # The kubelet fills in no limits for an init container that is referred to by name.
                stand_ins=None if ref.container_name in init_names else pod.pod_level.limits,
            )
            for variable in container.env
            if variable.value_from and (ref := variable.value_from.resource_field_ref)
        }
        files = {
            f"{mount.name}/{path}": _value(ref, allowances.get(ref.container_name), stand_ins={})
            for mount in container.volume_mounts
            for path, ref in files_of.get(mount.name, {}).items()
        }
        if env or files:
            values[container.name] = Downward(env, files)
    return values


def _value(ref: ResourceFieldRef, container: Allowance | None, stand_ins: Thousandths | None) -> str | NodeShare:
    """A limit that is unset or zero is its stand-in, or else the node's allocatable."""
    if container is None:
        return "0"
    side, _, resource = ref.resource.partition(".")
    divisor = amount(resource, ref.divisor) or amount(resource, 1)
    value = (container.limits if side == "limits" else container.requests).get(resource, 0)
    if not value and side == "limits" and resource in _BOUNDED_BY_NODE and stand_ins is not None:
        value = stand_ins.get(resource, 0)
        if not value:
            return NodeShare(resource, divisor)
    return str(-(-charged(resource, value) // divisor))
