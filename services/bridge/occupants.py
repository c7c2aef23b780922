"""Reports on the pods that are in slots: their starts, readiness, sizes and ends."""

from collections.abc import Mapping

from berth.services.bridge.binder import Binder
from berth.services.bridge.crew import Crew, Report
from berth.services.bridge.feedback import Feedback
from berth.services.bridge.live import LivePod, PodState
from berth.services.bridge.mirror import Mirror
from berth.services.bridge.record import Record, Seat
from berth.services.bridge.scope import Scope
from berth.services.bridge.worklist import Worklist
from berth.shared.edge.jobs import SCHEDULER_NAME, completion_index
from berth.shared.edge.slots import Share
from berth.shared.events.edge import PodResized, PodsEnded, PodsReady, PodsStarted
from berth.shared.kube.meta import key_of

_REFUSALS = (
    "OutOf",
    "UnexpectedAdmissionError",
    "NodeAffinity",
    "NodePorts",
    "TopologyAffinityError",
    "TaintToleration",
    "NodeShutdown",
    "VolumeAttachmentLimitExceeded",
)
_REJECTED = "Pod was rejected"  # How a kubelet's message begins, if the pod never started.


class Occupants:
    def __init__(
        self, mirror: Mirror, record: Record, scope: Scope, binder: Binder, feedback: Feedback, work: Worklist
    ) -> None:
        self._mirror, self._record, self._scope, self._work = mirror, record, scope, work
        self._binder, self._feedback = binder, feedback

    def review(self, crew: Crew, share: Share, report: Report) -> None:
        if share.bound:
            namespace, names = crew.workload.split("/")[1], share.pod_set.pods
            pods = {rank: self._mirror.pods.get(key_of("Pod", namespace, names[rank])) for rank in sorted(share.bound)}
            self.start(crew, share, pods, report)
        ready = []
        endings: dict[PodsEnded, list[int]] = {}
        for rank, seat in self._record.seats.get(share, {}).items():
            pod = _if_in(seat, self._mirror.pods.get(seat.pod))
            if pod is None or pod.ended:
                endings.setdefault(self._ending(seat, pod, report), []).append(rank)
                continue
            if share.dismissed and self._outlives(pod, share):
                ending = PodsEnded(share.gang, share.pod_set.name, (), "Evicted", "it runs on as a pod of its own")
                endings.setdefault(ending, []).append(rank)
                report.orphans.append(pod)
                continue
            if not seat.ready and pod.ready:
                ready.append(rank)
            self._note_size(share, rank, pod, report)
            if share.dismissed and crew.evicts and not pod.deleting:
                self._evict(pod, share)
        if ready:
            report.events.append(PodsReady(share.gang, share.pod_set.name, tuple(ready)))
        for ending, ranks in endings.items():
            report.events.append(PodsEnded(ending.gang, ending.pod_set, tuple(ranks), ending.phase, ending.reason))

    def start(self, crew: Crew, share: Share, pods: Mapping[int, LivePod | None], report: Report) -> None:
        """By rank. A pod that arrived bound may have gone since, and then it starts only to end."""
        ranks = tuple(pods)
        indexed = crew.stage and crew.stage.indexed
        started = PodsStarted(
            share.gang,
            share.pod_set.name,
            ranks,
            names=tuple([pod.name if pod else share.pod_set.pods[rank] for rank, pod in pods.items()]),
            nodes=tuple([share.nodes[rank] for rank in ranks]),
            job_indexes=crew.job[1:] * len(ranks) if crew.workload.startswith("JobSet/") else (),
            indexes=tuple([completion_index(pod.whole) if pod else 0 for pod in pods.values()]) if indexed else (),
            ready=all(pod and pod.ready for pod in pods.values()),
        )
        report.events.append(started)
        for rank, pod in pods.items():
            if pod and not pod.ended:  # Now, or a pod that came after its resize would be placed first.
                self._note_size(share, rank, pod, report)
        if share.dismissed or share.bound or any(pod and pod.state.phase != "Pending" for pod in pods.values()):
            self._work.add(crew.workload)

    def _outlives(self, pod: LivePod, share: Share) -> bool:
        """Its Job was deleted without its pods, or was only a shadow's business. So nobody may wait for it to stop."""
        return not (share.workload.startswith("Pod/") or pod.deleting) and self._scope.is_in_gang(pod) is False

    def _note_size(self, share: Share, rank: int, pod: LivePod, report: Report) -> None:
        charged = self._record.resized.get(share, {}).get(rank)
        if charged is None:
            charged = self._record.prices[share.pod_set.shape].requests
        if pod.cost != charged and not pod.whole.fault:
            report.events.append(PodResized(share.gang, share.pod_set.name, rank, pod.spec))

    def _evict(self, pod: LivePod, share: Share) -> None:
        if pod.whole.spec.scheduler_name == SCHEDULER_NAME:
            self._binder.evict(pod, share.workload)
            self._feedback.tell(pod, "Evicting", share.dismissed)

    def _ending(self, seat: Seat, pod: LivePod | None, report: Report) -> PodsEnded:
        share = seat.share
        pod = pod or _if_in(seat, self._mirror.pods.just_gone.get(seat.pod))
        if pod:
            pod.plan = None
            self._work.extend(pod.claim_keys())
        if pod and pod.state.phase == "Succeeded":
            return PodsEnded(share.gang, share.pod_set.name, (), "Succeeded")
        disruption = pod and pod.condition("DisruptionTarget")
        if pod and pod.ended and not (pod.deleting or (disruption and disruption.status == "True")):
            if _is_refusal(pod.state) and not share.pod_set.nodes:
                report.refusals[pod.node] = pod.state.reason
                note = f"node {pod.node} refused it with {pod.state.reason}, so Berth avoids that node for a while"
                self._feedback.tell(pod, "NodeRefused", note)
            return PodsEnded(share.gang, share.pod_set.name, (), "Failed", pod.state.reason)
        reason = share.dismissed or (disruption and disruption.reason) or "its pod was deleted"
        return PodsEnded(share.gang, share.pod_set.name, (), "Evicted", reason)


def _is_refusal(state: PodState) -> bool:
    """For a reason that lies with the node. Under disk or memory pressure, a kubelet calls that an eviction."""
    return state.reason.startswith(_REFUSALS) or (state.reason == "Evicted" and state.message.startswith(_REJECTED))


def _if_in(seat: Seat, pod: LivePod | None) -> LivePod | None:
    return pod if pod and seat.uid in (None, pod.uid) else None
