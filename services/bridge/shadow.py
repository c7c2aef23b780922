"""Where the cluster's own scheduler has decided otherwise than Berth."""

from berth.services.bridge.crew import Crew
from berth.services.bridge.live import LivePod
from berth.services.bridge.record import UNSCHEDULABLE, Record
from berth.shared.events.edge import DecisionDiffered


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
    if pod.ended or (logged and logged.settled):
        return ""
    if pod.node and pod.node not in chosen:
        wait = record.wait_of(crew.workload)
        verdict = f"chosen {min(chosen)}" if chosen else f"held it: {wait and wait.message}"
        return f"pod {pod.name} was bound to {pod.node}, where Berth would have {verdict}"
    if not pod.node and chosen and not pod.trouble and pod.condition("PodScheduled").reason == UNSCHEDULABLE:
        pod.trouble = UNSCHEDULABLE
        return f"pod {pod.name} was found unschedulable, where Berth would have bound it to {min(chosen)}"
    return ""
