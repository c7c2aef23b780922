"""Where the cluster's own scheduler has decided otherwise than Berth."""

import time
from collections.abc import Iterable

from berth.services.bridge.crew import Crew
from berth.services.bridge.live import LivePod
from berth.services.bridge.record import UNSCHEDULABLE, Record
from berth.services.bridge.worklist import Worklist
from berth.shared.events.edge import DecisionDiffered
from berth.shared.kube.meta import Key

VERDICT_SECONDS = 2


class Veil:
    """Keeps a binding from Berth until it has decided about that pod too: a quick scheduler would always be first."""

    def __init__(self, record: Record, work: Worklist) -> None:
        self._record, self._work = record, work
        self._hidden: dict[LivePod, tuple[str, float]] = {}  # Its node, and when that is told at the latest.

    def adjust(self, changed: Iterable[LivePod]) -> list[Key]:
        """Returns the workloads of the pods whose bindings now show."""
        now, shown = time.monotonic(), list[Key]()
        for pod in changed:
            if pod.node and pod.was_unbound:
                self._hidden.setdefault(pod, (pod.node, now + VERDICT_SECONDS))
        for pod, (node, deadline) in list(self._hidden.items()):
            decided = any(key in self._record.shares or key in self._record.waits for key in pod.workloads)
            if decided or pod.ended or now >= deadline:
                pod.node, pod.was_unbound = node, False
                shown += pod.workloads
                del self._hidden[pod]
            else:
                pod.node = ""
                self._work.add_in(deadline - now, pod.key)
        return shown


def differences(record: Record, crew: Crew) -> list[DecisionDiffered]:
    """At most one for each look at a crew, and of each kind one for each pod."""
    chosen = {share.nodes[rank] for share in crew.shares if not share.pod_set.nodes for rank in share.free}
    if not (chosen or crew.workload in record.waits):
        return []
    messages = [message for pod in crew.pods if (message := _difference(record, crew, pod, chosen))]
    others = f" (and likewise for {len(messages) - 1} more)" if len(messages) > 1 else ""
    return [DecisionDiffered(crew.workload, messages[0] + others)] if messages else []


def _difference(record: Record, crew: Crew, pod: LivePod, chosen: set[str]) -> str:
    logged = record.objects.get(pod.key)
    if logged and logged.settled:
        return ""
    if pod.node and not pod.ended and pod.node not in chosen:
        wait = record.wait_of(crew.workload)
        verdict = f"chosen {min(chosen)}" if chosen else f"held it: {wait and wait.message}"
        return f"pod {pod.name} was bound to {pod.node}, where Berth would have {verdict}"
    if not pod.node and chosen and not pod.trouble and pod.condition("PodScheduled").reason == UNSCHEDULABLE:
        pod.trouble = UNSCHEDULABLE
        return f"pod {pod.name} was found unschedulable, where Berth would have bound it to {min(chosen)}"
    return ""
