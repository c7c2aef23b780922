"""The Pods that a controller of `apps/v1` would make."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, islice

from msgspec.structs import replace

from berth.shared.edge.jobs import has_ended
from berth.shared.kube.meta import Key, Metadata, OwnerReference, key_of
from berth.shared.kube.nodes import Node, Toleration, untolerated
from berth.shared.kube.pods import Pod, PodSpec
from berth.shared.kube.well_known import QUEUE_LABEL
from berth.shared.kube.workloads import DaemonSet, PodController

_DAEMONS_TOLERATE = tuple(
    Toleration(f"node.kubernetes.io/{trouble}", "Exists")
    for trouble in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)
_HOST_NETWORK_TOLERATES = (Toleration("node.kubernetes.io/network-unavailable", "Exists"),)


def live(members: Mapping[Key, Pod]) -> list[Key]:
    """By ascending ordinal, where their names end in one."""
    keys = (key for key, pod in members.items() if not has_ended(pod) and not pod.metadata.deletion_timestamp)
    return sorted(keys, key=lambda key: (len(key), key))


def missing_replicas(
    controller: PodController, members: Mapping[Key, Pod], is_taken: Callable[[Key], bool]
) -> Iterator[Pod]:
    """They take the lowest free ordinals, as a StatefulSet's must."""
    own = controller.metadata
    names = (f"{own.name}-{ordinal}" for ordinal in count(controller.spec.first_ordinal))
    unused = (name for name in names if not is_taken(key_of("Pod", own.namespace, name)))
    return (_pod(controller, name) for name in islice(unused, max(0, controller.spec.replicas - len(live(members)))))


def missing_daemons(daemon_set: DaemonSet, members: Mapping[Key, Pod], nodes: Iterable[Node]) -> Iterator[Pod]:
    spec = daemon_set.spec.template.spec
    tolerations = spec.tolerations + _DAEMONS_TOLERATE + (_HOST_NETWORK_TOLERATES if spec.host_network else ())
    served = {node_of(pod) for pod in members.values() if not has_ended(pod)}
    for node in nodes:
        name = node.metadata.name
        if name not in served and _selects(spec, node) and not untolerated(node.spec.taints, tolerations):
            yield _pod(
                daemon_set, f"{daemon_set.metadata.name}-{name}", replace(spec, node_name=name, tolerations=tolerations)
            )


def misplaced_daemons(daemon_set: DaemonSet, members: Mapping[Key, Pod], nodes: Mapping[str, Node]) -> Iterator[Key]:
    """On nodes that it no longer selects. Those of a dump stay as they stand."""
    for key, pod in members.items():
        node = nodes.get(pod.spec.node_name)
        if node and not pod.metadata.uid and not _selects(daemon_set.spec.template.spec, node):
            yield key


def _selects(spec: PodSpec, node: Node) -> bool:
    name, labels, required = node.metadata.name, node.metadata.labels, spec.affinity.node_affinity.required
    return (
        spec.node_name in ("", name)
        and spec.node_selector.items() <= labels.items()
        and (required is None or required.matches(name, labels))
    )


def node_of(daemon: Pod) -> str:
    """Until it is bound, a DaemonSet's pod names its node in its affinity."""
    required = daemon.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    named = (value for term in terms for field in term.match_fields for value in field.values)
    return daemon.spec.node_name or next(named, "")


def _pod(controller: PodController, name: str, spec: PodSpec | None = None) -> Pod:
    """As under Kueue, a queue label on the controller is its pods'."""
    own, template = controller.metadata, controller.spec.template
    queue = {QUEUE_LABEL: own.labels[QUEUE_LABEL]} if QUEUE_LABEL in own.labels else {}
    metadata = Metadata(
        name,
        own.namespace,
        labels=template.metadata.labels | queue,
        annotations=template.metadata.annotations,
        owner_references=(OwnerReference(type(controller).__name__, own.name, own.uid, controller=True),),
        creation_timestamp=own.creation_timestamp,
    )
    return Pod(metadata, controller.fault, spec or controller.spec.pod_spec)
