"""Whether a real pod is the one that its slot was chosen for. A webhook can change it, and it can be resized."""

from msgspec.structs import replace

from berth.services.bridge.live import LivePod
from berth.services.bridge.record import Record
from berth.shared.edge.slots import Share
from berth.shared.kube.pods import PodSpec
from berth.shared.quantity import Amounts, amount, spell


def fits(record: Record, pod: LivePod, share: Share) -> bool:
    if pod.whole.fault or _excess(record, pod, share):
        return False
    shape, spec = record.shapes[share.pod_set.shape], pod.whole.spec
    if (spec.resource_claims, pod.volume_claims) != (share.pod_set.claims, share.pod_set.volumes):
        return False
    if shape.topology and shape.topology.exclusive:  # JobSet's webhook writes the Job's domain into each pod.
        return True
    return _whereabouts(spec) == _whereabouts(shape.spec)


def template_for(record: Record, pod: LivePod, share: Share) -> PodSpec | None:
    """One that would suit this pod, if any would. Where real pods differ in cost, it only ever grows."""
    shape, excess = record.shapes[share.pod_set.shape], _excess(record, pod, share).items()
    if pod.whole.fault or (shape.admitted and not excess):
        return None
    if not shape.admitted:
        return pod.whole.spec
    overhead = shape.spec.overhead
    more = {name: spell(name, extra + amount(name, overhead.get(name, 0))) for name, extra in excess}
    like = replace(shape.spec, resource_claims=share.pod_set.claims, volumes=pod.whole.spec.volumes)
    return replace(like, overhead=overhead | more)


def _excess(record: Record, pod: LivePod, share: Share) -> Amounts:
    price, granted = record.prices[share.pod_set.shape].requests, share.placement.requests
    excess = ((name, cost - granted.get(name, price.get(name, 0))) for name, cost in pod.cost.items())
    return {name: extra for name, extra in excess if extra > 0}


def _whereabouts(spec: PodSpec) -> object:
    ports = [port for container in (*spec.containers, *spec.init_containers) for port in container.ports]
    return spec.node_selector, spec.affinity.node_affinity.required, ports
