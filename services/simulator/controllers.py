"""Deployments, ReplicaSets, StatefulSets and DaemonSets, which stand for those of their Pods that are missing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, islice

from msgspec.structs import replace

from berth.shared.edge.jobs import QUEUE_LABEL, controller_of, has_ended, same_object
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.kube.meta import Key, Metadata, OwnerReference, key_of, split_key
from berth.shared.kube.nodes import Node, Toleration, untolerated
from berth.shared.kube.pods import Pod, PodSpec
from berth.shared.kube.workloads import DaemonSet, PodController, StatefulSet
from berth.shared.machine import Agenda

_DAEMONS_TOLERATE = tuple(
    Toleration(f"node.kubernetes.io/{trouble}", "Exists")
    for trouble in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)
_HOST_NETWORK_TOLERATES = (Toleration("node.kubernetes.io/network-unavailable", "Exists"),)
_KINDS = ("Deployment/", "ReplicaSet/", "StatefulSet/", "DaemonSet/")

Fact = ObjectApplied | ObjectDeleted


class Controllers:
    def __init__(self) -> None:
        self._controllers: dict[Key, tuple[PodController, int]] = {}  # With their turn in the input.
        self._pods: dict[Key, dict[Key, Pod]] = {}  # By the controller that they name, known or not.
        self._owner: dict[Key, Key] = {}
        self._doomed: dict[Key, None] = {}  # Pods of a template or a controller that is gone, or of a lost node.
        self._daemon_sets: dict[Key, None] = {}
        self._changed: Agenda[Key] = Agenda()
        self._changed_nodes: Agenda[str] = Agenda()

    def __bool__(self) -> bool:
        """Whether there is anything to look at."""
        return bool(self._changed or self._changed_nodes or self._doomed)

    def settle(self, decided_at: int) -> None:
        if self:
            self._changed.settle(decided_at)
            self._changed_nodes.settle(decided_at)

    def put(self, controller: PodController, position: int) -> None:
        key = controller.key
        former, turn = self._controllers.get(key, (controller, position))
        if former.spec.template != controller.spec.template or not same_object(
            former.metadata.uid, controller.metadata.uid
        ):
            self._doomed |= dict.fromkeys(self._members(key))
        self._controllers[key] = controller, turn
        if isinstance(controller, DaemonSet):
            self._daemon_sets[key] = None
        self._changed.add(key, position)

    def remove(self, key: Key, uid: str) -> None:
        if key in self._controllers and same_object(self._controllers[key][0].metadata.uid, uid):
            self._doomed |= dict.fromkeys(self._members(key))
            for replica_set in self._replica_sets(key):
                self._controllers.pop(replica_set, None)
            del self._controllers[key]
            self._daemon_sets.pop(key, None)

    def pod_applied(self, key: Key, pod: Pod, position: int) -> None:
        owner = controller_of(pod)[0]
        if key in self._owner and self._owner[key] != owner:
            self.pod_left(key, position)
        if owner.startswith(_KINDS):
            self._owner[key] = owner
            self._pods.setdefault(owner, {})[key] = pod
            if owner.startswith("DaemonSet/") or not has_ended(pod):
                return
            self._touch(owner, position)

    def pod_left(self, key: Key, position: int) -> None:
        if owner := self._owner.pop(key, None):
            self._doomed.pop(key, None)
            pod = self._pods[owner].pop(key)
            if not self._pods[owner]:
                del self._pods[owner]
            if owner in self._daemon_sets:
                self._changed_nodes.add(_node_of(pod), position)
            else:
                self._touch(owner, position)

    def pod_lost(self, key: Key) -> None:
        """With its node. It is deleted, so that its controller makes another."""
        if key in self._owner and self._head(self._owner[key]) in self._controllers:
            self._doomed[key] = None

    def node_changed(self, name: str, position: int) -> None:
        if self._daemon_sets:
            self._changed_nodes.add(name, position)

    def _touch(self, owner: Key, position: int) -> None:
        if (head := self._head(owner)) in self._controllers:
            self._changed.add(head, position)

    def _head(self, key: Key) -> Key:
        """A ReplicaSet's Deployment, if that is known. Where the ReplicaSet is not, its name says whose it is."""
        kind, namespace, name = split_key(key)
        if kind != "ReplicaSet":
            return key
        known = self._controllers.get(key)
        deployment = controller_of(known[0])[0] if known else key_of("Deployment", namespace, name.rpartition("-")[0])
        return deployment if deployment in self._controllers else key

    def _replica_sets(self, key: Key) -> list[Key]:
        kind, namespace, _ = split_key(key)
        if kind != "Deployment":
            return []
        prefix = key_of("ReplicaSet", namespace, "")
        candidates = (each for each in (*self._pods, *self._controllers) if each.startswith(prefix))
        return [each for each in dict.fromkeys(candidates) if self._head(each) == key]

    def _members(self, key: Key, replica_sets: Iterable[Key] | None = None) -> dict[Key, Pod]:
        owners = key, *(self._replica_sets(key) if replica_sets is None else replica_sets)
        return {name: pod for owner in owners for name, pod in self._pods.get(owner, {}).items()}

    def decide(self, nodes: Mapping[str, Node], taken: Mapping[Key, object]) -> Iterator[Fact]:
        """`taken` has the keys of all Pods. Those that must go are deleted first, and replaced in a later batch."""
        yield from map(ObjectDeleted, self._doomed)
        by_head: dict[Key, list[Key]] = {}
        for owner in self._pods if self._changed else ():
            by_head.setdefault(self._head(owner), []).append(owner)
        made: set[Key] = set()
        for key in dict.fromkeys((*self._changed, *(self._daemon_sets if self._changed_nodes else ()))):
            if key not in self._controllers or self._head(key) != key:
                continue
            controller, turn = self._controllers[key]
            if controller.metadata.deletion_timestamp:
                continue
            members = self._members(key, by_head.get(key, ()))
            if isinstance(controller, DaemonSet):
                names = nodes if key in self._changed else self._changed_nodes
                pods: Iterable[Pod | Key] = _daemons(controller, members, names, nodes)
            else:
                pods = _replicas(controller, members, lambda pod: pod in taken or pod in made)
            for pod in pods:
                if isinstance(pod, str):
                    if pod not in self._doomed:
                        yield ObjectDeleted(pod)
                elif pod.key not in taken and pod.key not in made:
                    made.add(pod.key)
                    yield ObjectApplied(pod, turn)


def _replicas(
    controller: PodController, members: dict[Key, Pod], is_taken: Callable[[Key], bool]
) -> Iterator[Pod | Key]:
    """Pods to make, and the keys of those to delete."""
    name, namespace, replicas = controller.metadata.name, controller.metadata.namespace, controller.spec.replicas
    live = [key for key, pod in members.items() if not has_ended(pod) and not pod.metadata.deletion_timestamp]
    if isinstance(controller, StatefulSet):
        names = {key_of("Pod", namespace, f"{name}-{ordinal}"): f"{name}-{ordinal}" for ordinal in range(replicas)}
        yield from (key for key in live if key not in names)
        yield from (_pod(controller, pod_name) for key, pod_name in names.items() if not is_taken(key))
        return
    yield from live[replicas:]
    candidates = (f"{name}-{number}" for number in count())
    unused = (each for each in candidates if not is_taken(key_of("Pod", namespace, each)))
    yield from (_pod(controller, each) for each in islice(unused, max(0, replicas - len(live))))


def _daemons(
    daemon_set: DaemonSet, members: dict[Key, Pod], names: Iterable[str], nodes: Mapping[str, Node]
) -> Iterator[Pod | Key]:
    spec = daemon_set.spec.template.spec
    tolerations = spec.tolerations + _DAEMONS_TOLERATE + (_HOST_NETWORK_TOLERATES if spec.host_network else ())
    present = {_node_of(pod): key for key, pod in members.items() if not has_ended(pod)}
    for name in names:
        node = nodes.get(name)
        if node is None:
            continue
        if name not in present and _selects(spec, node) and not untolerated(node.spec.taints, tolerations):
            yield _pod(daemon_set, f"{daemon_set.metadata.name}-{name}", replace(spec, node_name=name))
        elif name in present and not _selects(spec, node):
            yield present[name]


def _selects(spec: PodSpec, node: Node) -> bool:
    name, labels, required = node.metadata.name, node.metadata.labels, spec.affinity.node_affinity.required
    return (
        spec.node_name in ("", name)
        and spec.node_selector.items() <= labels.items()
        and (required is None or required.matches(name, labels))
    )


def _node_of(daemon: Pod) -> str:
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
    return Pod(metadata, controller.fault, spec or template.spec)
