"""Holds the mirror against the log, and says what the log lacks."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from berth.services.bridge.live import LiveBatch, LiveClaim, LiveJobSet, LivePod
from berth.services.bridge.mirror import Admission, Mirror
from berth.services.bridge.reading import read
from berth.services.bridge.record import Record, fingerprint
from berth.services.bridge.scope import Scope
from berth.services.bridge.worklist import Worklist
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.kube import AnyObject
from berth.shared.kube.dra import ResourceClaim, ResourceClaimStatus
from berth.shared.kube.meta import Key, Metadata, key_of
from berth.shared.kube.pods import Pod, PodStatus
from berth.shared.kube.well_known import POD_GROUP_LABEL, QUEUE_LABEL
from berth.shared.kube.workloads import ADMITTED, FOLLOWED

KUEUE_SECONDS = 10
"""Where Kueue's Workload kind is installed, how long Kueue has to lay claim to a suspended workload."""

Fact = ObjectApplied | ObjectDeleted

_NO_STATUS = PodStatus()


class Facts:
    def __init__(self, mirror: Mirror, record: Record, scope: Scope, work: Worklist) -> None:
        self._mirror, self._record, self._scope, self._work = mirror, record, scope, work
        self._unclaimed_since: dict[Key, float] = {}

    def plain(self) -> Iterator[Fact]:
        mirror = self._mirror
        unlogged, listed, mirror.unlogged, mirror.listed = mirror.unlogged, mirror.listed, {}, {}
        for key in self._record.objects if listed else ():
            if (keys := listed.get(key.partition("/")[0])) is not None and key not in keys:
                unlogged.setdefault(key)
        for key, whole in unlogged.items():
            yield from self._news(key, whole)

    def of_batches(self, keys: Iterable[Key]) -> Iterator[Fact]:
        for key in keys:
            batch = self._mirror.batch(key)
            if batch is None or not self._scope.is_workload(batch):
                self._unclaimed_since.pop(key, None)
                yield from self._news(key, None)
            elif not self._awaits_kueue(batch):
                yield from self._news(key, self._batch(batch))

    def of_pods(self, keys: Iterable[Key]) -> Iterator[Fact]:
        for key in keys:
            pod = self._mirror.pods.get(key)
            logged = self._record.objects.get(key)
            known = bool(pod and logged and logged.uid == pod.uid)
            if pod and (pod.plan or self._is_seated(pod) or (known and logged and logged.settled)):
                continue
            yield from self._news(key, self._pod(pod) if pod and (known or not pod.ended) else None)

    def of_orphans(self, pods: Iterable[LivePod]) -> Iterator[Fact]:
        """Each arrives afresh, as a pod that is bound."""
        for pod in pods:
            yield from self._news(pod.key, None)
            yield from map(ObjectApplied, filter(None, [self._pod(pod)]))

    def of_claims(self, keys: Iterable[Key]) -> Iterator[Fact]:
        for key in keys:
            claim = self._mirror.claims.get(key)
            if claim is None:
                yield from self._news(key, None)
            elif not self._is_echo(claim):
                yield from self._news(key, read(ResourceClaim, claim.raw))
            elif claim.deleting:
                yield from self._news(key, replace(read(ResourceClaim, claim.raw), status=ResourceClaimStatus()))

    def _news(self, key: Key, whole: AnyObject | None) -> tuple[Fact, ...]:
        logged = self._record.objects.get(key)
        if whole is None:
            return (ObjectDeleted(key, logged.uid),) if logged else ()
        return () if logged and logged.fingerprint == fingerprint(whole) else (ObjectApplied(whole),)

    def _is_seated(self, pod: LivePod) -> bool:
        seat = self._record.seat_of.get(pod.key)
        return seat is not None and seat.uid in (None, pod.uid)

    def _is_echo(self, claim: LiveClaim) -> bool:
        """Whether it holds only what Berth's own slots hold, or held for pods that it is about to be released from."""
        consumers, seated = claim.status.reserved_for, claim.seated
        claim.seated = ()
        for consumer in consumers:
            pod = self._mirror.pods.get(key_of("Pod", claim.namespace, consumer.name))
            pod = pod if pod and pod.uid == consumer.uid else None
            place = pod and (pod.plan or self._record.seat_of.get(pod.key))
            has_left = consumer.uid in seated and (pod is None or pod.ended)
            if not (has_left or (place and not place.share.pod_set.nodes)):
                return False
        claim.seated = tuple([each.uid for each in consumers])
        return bool(consumers)

    def _awaits_kueue(self, batch: LiveBatch) -> bool:
        unclaimed = self._mirror.served.get("Workload") and self._scope.admits(batch) and batch.whole.spec.suspend
        if unclaimed and not self._record.run_of(batch.key, batch.uid):
            left = self._unclaimed_since.setdefault(batch.key, time.monotonic()) + KUEUE_SECONDS - time.monotonic()
            if left > 0:
                self._work.add_in(left, batch.key)
                return True
        self._unclaimed_since.pop(batch.key, None)
        return False

    def _batch(self, batch: LiveBatch) -> AnyObject:
        whole, admission = batch.whole, self._mirror.admissions.of(batch.uid)
        metadata = _marked(whole.metadata, admission)
        suspend = whole.spec.suspend and not metadata.labels.get(QUEUE_LABEL)  # So that resuming it is no news.
        if admission and not self._scope.shadow and (whole.spec.suspend or not admission.admitted):
            metadata, suspend = replace(metadata, labels=_without(metadata.labels, QUEUE_LABEL)), True
        if isinstance(batch, LiveJobSet) and not self._scope.runs(batch):
            metadata = replace(metadata, annotations=metadata.annotations | {FOLLOWED: "true"})
        return replace(whole, metadata=metadata, spec=replace(whole.spec, suspend=suspend))

    def _pod(self, pod: LivePod) -> Pod | None:
        """None if the log has no need of it: the pods of a gang are known by their slots."""
        whole, in_gang = pod.whole, self._scope.is_in_gang(pod)
        ours = self._scope.schedules(whole.spec)
        if (in_gang and not pod.stray) or not (pod.node or (ours and in_gang is False and not pod.deleting)):
            return None
        admission = self._scope.admission_of(pod)
        metadata = _marked(whole.metadata, admission)
        if metadata.owner_references and not in_gang:
            metadata = replace(metadata, owner_references=())
        if not ours:
            unqueued = () if admission and admission.admitted else (QUEUE_LABEL,)
            metadata = replace(metadata, labels=_without(metadata.labels, POD_GROUP_LABEL, *unqueued))
        if not (pod.node or pod.ended):
            spec = replace(whole.spec, node_name="") if whole.spec.node_name else whole.spec
            return Pod(metadata, whole.fault, spec, _NO_STATUS)
        status = PodStatus(pod.state.phase, resource_claim_statuses=pod.state.resource_claim_statuses)
        return Pod(metadata, whole.fault, replace(pod.spec, node_name=pod.node), status)


def _marked(metadata: Metadata, admission: Admission | None) -> Metadata:
    """The bridge's annotations are not for users to write, or anyone could pass by their quota."""
    if ADMITTED in metadata.annotations or FOLLOWED in metadata.annotations:
        metadata = replace(metadata, annotations=_without(metadata.annotations, ADMITTED, FOLLOWED))
    if admission and admission.admitted:
        labels = metadata.labels | {QUEUE_LABEL: admission.local_queue}
        return replace(metadata, labels=labels, annotations=metadata.annotations | {ADMITTED: "true"})
    return metadata


def _without(entries: dict[str, str], *keys: str) -> dict[str, str]:
    return {key: value for key, value in entries.items() if key not in keys}
