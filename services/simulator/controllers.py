"""Deployments, ReplicaSets, StatefulSets and DaemonSets, which stand for those of their Pods that are missing."""

from collections.abc import Container, Iterator, Mapping

from berth.services.simulator.replicas import live, misplaced_daemons, missing_daemons, missing_replicas, node_of
from berth.shared.edge.jobs import controller_of, has_ended, same_object
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.kube.meta import Key, key_of, split_key
from berth.shared.kube.nodes import Node
from berth.shared.kube.pods import Pod
from berth.shared.kube.workloads import DaemonSet, PodController
from berth.shared.machine import Agenda

_KINDS = ("Deployment/", "ReplicaSet/", "StatefulSet/", "DaemonSet/")


class Controllers:
    def __init__(self) -> None:
        self._controllers: dict[Key, tuple[PodController, int]] = {}  # With their turn in the input.
        self._pods: dict[Key, dict[Key, Pod]] = {}  # By the controller that they name, known or not.
        self._owner: dict[Key, Key] = {}
        self._deployment_of: dict[Key, Key] = {}  # By ReplicaSet.
        self._replica_sets: dict[Key, dict[Key, None]] = {}  # The same, by Deployment, known or not.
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
        is_same = same_object(former.metadata.uid, controller.metadata.uid)
        if not is_same or former.spec.template != controller.spec.template:
            self._doomed |= dict.fromkeys(self._members(key))
        elif controller.spec.replicas < former.spec.replicas:  # A dump's own surplus, as in a rollout, stays.
            self._doomed |= dict.fromkeys(live(self._members(key))[controller.spec.replicas :])
        self._controllers[key] = controller, turn
        self._file(key)
        if isinstance(controller, DaemonSet):
            self._daemon_sets[key] = None
        self._changed.add(key, position)

    def remove(self, key: Key, uid: str) -> None:
        if key in self._controllers and same_object(self._controllers[key][0].metadata.uid, uid):
            self._doomed |= dict.fromkeys(self._members(key))
            for each in *self._replica_sets.get(key, ()), key:
                self._controllers.pop(each, None)
                self._file(each)
            self._daemon_sets.pop(key, None)

    def pod_applied(self, key: Key, pod: Pod, position: int) -> None:
        owner = controller_of(pod)[0]
        if key in self._owner and self._owner[key] != owner:
            self.pod_left(key, position)
        if owner.startswith(_KINDS):
            self._owner[key] = owner
            self._pods.setdefault(owner, {})[key] = pod
            self._file(owner)
            if has_ended(pod):
                self._touch(owner, position)

    def pod_left(self, key: Key, position: int) -> None:
        if owner := self._owner.pop(key, None):
            self._doomed.pop(key, None)
            pod = self._pods[owner].pop(key)
            if not self._pods[owner]:
                del self._pods[owner]
                self._file(owner)
            if owner in self._daemon_sets:
                self._changed_nodes.add(node_of(pod), position)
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
        """A ReplicaSet's Deployment, if that is in the input, or else the controller itself."""
        deployment = self._deployment_of.get(key, key)
        return deployment if deployment in self._controllers else key

    def _file(self, key: Key) -> None:
        """Notes whose a ReplicaSet is. Where only its pods are known, its name says so."""
        kind, namespace, name = split_key(key)
        if kind != "ReplicaSet":
            return
        if former := self._deployment_of.pop(key, None):
            del self._replica_sets[former][key]
            if not self._replica_sets[former]:
                del self._replica_sets[former]
        known = self._controllers.get(key)
        deployment = controller_of(known[0])[0] if known else key_of("Deployment", namespace, name.rpartition("-")[0])
        if deployment.startswith("Deployment/") and (known or key in self._pods):
            self._deployment_of[key] = deployment
            self._replica_sets.setdefault(deployment, {})[key] = None

    def _members(self, key: Key) -> dict[Key, Pod]:
        owners = key, *self._replica_sets.get(key, ())
        return {name: pod for owner in owners for name, pod in self._pods.get(owner, {}).items()}

    def decide(self, nodes: Mapping[str, Node], taken: Container[Key]) -> Iterator[ObjectApplied | ObjectDeleted]:
        """`taken` has the keys of all Pods. Those that must go are deleted first, and replaced in a later batch."""
        doomed = dict(self._doomed)
        made: dict[Key, ObjectApplied] = {}
        for controller, turn, members in self._to_review():
            if isinstance(controller, DaemonSet):
                names = nodes if controller.key in self._changed else self._changed_nodes
                candidates = {name: node for name in names if (node := nodes.get(name))}
                pods = missing_daemons(controller, members, candidates.values())
                doomed |= dict.fromkeys(misplaced_daemons(controller, members, candidates))
            else:
                pods = missing_replicas(controller, members, lambda key: key in taken or key in made)
            for pod in pods:
                if pod.key not in taken:
                    made.setdefault(pod.key, ObjectApplied(pod, turn))
        yield from map(ObjectDeleted, doomed)
        yield from made.values()

    def _to_review(self) -> Iterator[tuple[PodController, int, dict[Key, Pod]]]:
        keys = {*self._changed, *(self._daemon_sets if self._changed_nodes else ())} & self._controllers.keys()
        for key in sorted(keys, key=lambda key: self._controllers[key][1]):
            controller, turn = self._controllers[key]
            if self._head(key) == key and not controller.metadata.deletion_timestamp:
                yield controller, turn, self._members(key)
