"""The cluster as its watches show it. Each change puts the keys that it bears on onto the worklist."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Raw, ValidationError, json

from berth.services.bridge.api.resources import PLAIN, VOLUME_CLAIMS
from berth.services.bridge.api.watch import Store
from berth.services.bridge.live import (
    ClaimView,
    Condition,
    DeviceId,
    Headed,
    JobView,
    Live,
    LiveBatch,
    LiveClaim,
    LiveJob,
    LiveJobSet,
    LivePod,
    PodView,
    View,
)
from berth.services.bridge.reading import Kind, read
from berth.services.bridge.worklist import Worklist
from berth.shared.edge.devices import Devices
from berth.shared.kube import KINDS, AnyObject
from berth.shared.kube.dra import DeviceClass, ResourceSlice
from berth.shared.kube.kueue import ResourceFlavor
from berth.shared.kube.meta import Key, Labels, OwnerReference, key_of, split_key
from berth.shared.kube.nodes import Node, NodeStatus
from berth.shared.kube.policies import PersistentVolume, PersistentVolumeClaim, StorageClass

Item = TypeVar("Item", bound=Live)

_CONSULTED = (Node, ResourceFlavor, PersistentVolume, PersistentVolumeClaim, StorageClass, DeviceClass, ResourceSlice)
_decode_head = json.Decoder(Headed).decode


def _key_in(kind: str, raw: Raw) -> Key:
    head = _decode_head(raw).metadata
    return key_of(kind, head.namespace, head.name)


@lru_cache(maxsize=256)
def _one_copy(keys: tuple[str, ...]) -> tuple[str, ...]:
    return keys


class Plain:
    """A kind that is logged as it is. Once that is done, only what binding consults is kept."""

    def __init__(self, kind: str, mirror: "Mirror") -> None:
        self._kind, self._mirror = kind, mirror

    def put(self, raw: Raw) -> Key:
        whole = read(KINDS[self._kind], raw)
        key = whole.key
        self._mirror.unlogged[key] = whole
        if isinstance(whole, _CONSULTED):
            self._keep(key, whole, raw)
        return key

    def remove(self, raw: Raw) -> None:
        self._drop(_key_in(self._kind, raw))

    def retain(self, keys: set[Key]) -> None:
        prefix, mirror = f"{self._kind}/", self._mirror
        for key in [key for key in (*mirror.unlogged, *mirror.consulted) if key.startswith(prefix)]:
            if key not in keys:
                self._drop(key)
        mirror.listed[self._kind] = keys

    def _keep(self, key: Key, whole: AnyObject, raw: Raw) -> None:
        self._mirror.consulted[key] = whole

    def _drop(self, key: Key) -> None:
        self._mirror.unlogged[key] = None
        self._mirror.consulted.pop(key, None)


class Nodes(Plain):
    def __init__(self, mirror: "Mirror") -> None:
        super().__init__("Node", mirror)
        self._packed_labels: dict[Key, tuple[tuple[str, ...], str]] = {}  # Only volumes ask for them.

    def labels_of(self, name: str) -> Labels:
        keys, values = self._packed_labels.get(key_of("Node", "", name), ((), ""))
        return dict(zip(keys, values.split(" "), strict=False))

    def _keep(self, key: Key, whole: AnyObject, raw: Raw) -> None:
        assert isinstance(whole, Node)
        labels = whole.metadata.labels
        self._packed_labels[key] = _one_copy(tuple(labels)), " ".join(labels.values())
        self._mirror.consulted[key] = Node(spec=whole.spec, status=NodeStatus(conditions=whole.status.conditions))

    def _drop(self, key: Key) -> None:
        super()._drop(key)
        self._packed_labels.pop(key, None)


class Slices(Plain):
    def __init__(self, mirror: "Mirror") -> None:
        super().__init__("ResourceSlice", mirror)
        self.devices = Devices()

    def _keep(self, key: Key, whole: AnyObject, raw: Raw) -> None:
        assert isinstance(whole, ResourceSlice)
        self._mirror.consulted[key] = ResourceSlice()  # So that a new list finds it gone.
        self.devices.put(whole)

    def _drop(self, key: Key) -> None:
        super()._drop(key)
        self.devices.remove(split_key(key).name, "")


class VolumeClaims(Plain):
    def __init__(self, mirror: "Mirror") -> None:
        super().__init__(VOLUME_CLAIMS.kind, mirror)
        self.versions: dict[Key, str] = {}

    def _keep(self, key: Key, whole: AnyObject, raw: Raw) -> None:
        super()._keep(key, whole, raw)
        self.versions[key] = _decode_head(raw).metadata.resource_version

    def _drop(self, key: Key) -> None:
        super()._drop(key)
        self.versions.pop(key, None)


class Table(dict[Key, Item], Generic[Item]):
    """A kind that Berth writes to. The answers to its writes come here too, so what is older is passed over."""

    def __init__(self, kind: str, item: type[Item], view: type[Headed], work: Worklist) -> None:
        self._kind, self._item, self._work = kind, item, work
        self._decode = json.Decoder(view).decode

    def put(self, raw: Raw) -> Key:
        view = self._decode(raw)
        head = view.metadata
        key = key_of(self._kind, head.namespace, head.name)
        item = self.get(key)
        if item and item.version >= int(head.resource_version):
            return key
        if item and item.uid == head.uid:
            self._unlist(item)
        else:
            self._drop(key)
            item = self[key] = self._item(key, head)
        item.update(view, raw)
        self._list(item)
        return key

    def refresh(self, item: Item, answer: bytes) -> None:
        """With the answer to a write, unless the object has gone meanwhile."""
        if self.get(item.key) is item:
            self.put(Raw(answer))

    def remove(self, raw: Raw) -> None:
        self._drop(self.put(raw))

    def retain(self, keys: set[Key]) -> None:
        for key in self.keys() - keys:
            self._drop(key)

    def _drop(self, key: Key) -> None:
        if item := self.pop(key, None):
            self._unlist(item)
            self._gone(item)

    def _list(self, item: Item) -> None:
        self._work.add(item.key)

    def _unlist(self, item: Item) -> None:
        """Before it changes or goes."""

    def _gone(self, item: Item) -> None:
        self._work.add(item.key)


def _unindex(index: dict[Any, dict[Key, Any]], under: object, key: Key) -> None:
    if (entries := index.get(under)) and entries.pop(key, None) and not entries:
        del index[under]


class Pods(Table[LivePod]):
    def __init__(self, work: Worklist) -> None:
        super().__init__("Pod", LivePod, PodView, work)
        self.of_job: dict[Key, dict[Key, LivePod]] = {}
        self.just_gone: dict[Key, LivePod] = {}  # As they were last seen, until their ends are logged.

    def _list(self, item: LivePod) -> None:
        if item.owner:
            self.of_job.setdefault(item.owner, {})[item.key] = item
        self._work.extend(item.workloads)

    def _unlist(self, item: LivePod) -> None:
        _unindex(self.of_job, item.owner, item.key)

    def _gone(self, item: LivePod) -> None:
        item.plan = None
        self.just_gone[item.key] = item
        self._work.extend(item.workloads)


class Jobs(Table[LiveJob]):
    def __init__(self, work: Worklist) -> None:
        super().__init__("Job", LiveJob, JobView, work)
        self.of_jobset: dict[Key, dict[Key, LiveJob]] = {}

    def _list(self, item: LiveJob) -> None:
        if item.owner:
            self.of_jobset.setdefault(item.owner, {})[item.key] = item
        self._gone(item)

    def _unlist(self, item: LiveJob) -> None:
        _unindex(self.of_jobset, item.owner, item.key)

    def _gone(self, item: LiveJob) -> None:
        self._work.extend(filter(None, (item.key, item.owner)))


class Claims(Table[LiveClaim]):
    def __init__(self, work: Worklist) -> None:
        super().__init__("ResourceClaim", LiveClaim, ClaimView, work)
        self.holding: dict[DeviceId, dict[Key, LiveClaim]] = {}

    def _list(self, item: LiveClaim) -> None:
        for device in item.exclusive_devices:
            self.holding.setdefault(device, {})[item.key] = item
        self._work.add(item.key)

    def _unlist(self, item: LiveClaim) -> None:
        for device in item.exclusive_devices:
            _unindex(self.holding, device, item.key)


class Admission(NamedTuple):
    """What a running Kueue says of an object that it manages."""

    local_queue: str
    admitted: bool


class _Owned(View):
    namespace: str = ""
    owner_references: tuple[OwnerReference, ...] = ()


class _Queued(View):
    queue_name: str = ""


class _Conditions(View):
    conditions: tuple[Condition, ...] = ()


class _KueueWorkload(View):
    metadata: _Owned
    spec: _Queued | None = None
    status: _Conditions | None = None


class Admissions:
    """Kueue's Workloads, by the uids of the objects that they stand for."""

    def __init__(self, work: Worklist) -> None:
        self._work = work
        self._by_owner: dict[str, dict[Key, Admission]] = {}
        self._owners: dict[Key, list[tuple[Key, str]]] = {}

    def of(self, uid: str) -> Admission | None:
        """While Kueue replaces a Workload there are two, and the one that is admitted counts."""
        found = self._by_owner.get(uid)
        return max(found.values(), key=lambda each: each.admitted) if found else None

    def put(self, raw: Raw) -> Key:
        self._drop(key := _key_in("Workload", raw))
        with suppress(ValidationError):  # Then it is not of Kueue's making.
            workload = json.decode(raw, type=_KueueWorkload)
            conditions = workload.status.conditions if workload.status else ()
            admitted = any(each.type == "Admitted" and each.status == "True" for each in conditions)
            admission = Admission(workload.spec.queue_name if workload.spec else "", admitted)
            namespace, owners = workload.metadata.namespace, workload.metadata.owner_references
            self._owners[key] = [(key_of(each.kind, namespace, each.name), each.uid) for each in owners]
            for owner, uid in self._owners[key]:
                self._by_owner.setdefault(uid, {})[key] = admission
                self._work.add(owner)
        return key

    def remove(self, raw: Raw) -> None:
        self._drop(_key_in("Workload", raw))

    def retain(self, keys: set[Key]) -> None:
        for key in self._owners.keys() - keys:
            self._drop(key)

    def _drop(self, key: Key) -> None:
        for owner, uid in self._owners.pop(key, ()):
            _unindex(self._by_owner, uid, key)
            self._work.add(owner)


class Mirror:
    def __init__(self, work: Worklist) -> None:
        self.pods, self.jobs, self.claims = Pods(work), Jobs(work), Claims(work)
        self.jobsets = Table("JobSet", LiveJobSet, Headed, work)
        self.nodes, self.slices, self.volume_claims = Nodes(self), Slices(self), VolumeClaims(self)
        self.admissions = Admissions(work)
        self.consulted: dict[Key, AnyObject] = {}
        self.unlogged: dict[Key, AnyObject | None] = {}  # Plain objects that may be news. None is a deletion.
        self.listed: dict[str, set[Key]] = {}  # By kind, the keys of a list that the log is yet to be held against.
        self.served: dict[str, str] = {}  # By kind, the API version that the cluster has it in, or nothing.

    def stores(self) -> dict[str, Store]:
        plain: dict[str, Store] = {each.kind: Plain(each.kind, self) for each in PLAIN}
        plain |= {"Node": self.nodes, "ResourceSlice": self.slices, VOLUME_CLAIMS.kind: self.volume_claims}
        batch: dict[str, Store] = {"Pod": self.pods, "Job": self.jobs, "JobSet": self.jobsets}
        return plain | batch | {"ResourceClaim": self.claims, "Workload": self.admissions}

    def batch(self, key: Key) -> LiveBatch | None:
        return self.jobs.get(key) or self.jobsets.get(key)

    def find(self, kind: type[Kind], name: str, namespace: str = "") -> Kind | None:
        found = self.consulted.get(key_of(kind.__name__, namespace, name))
        return found if isinstance(found, kind) else None
