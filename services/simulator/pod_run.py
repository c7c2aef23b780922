"""A Pod that is a workload itself."""

from collections.abc import Collection, Sequence

from berth.services.simulator.report import Report
from berth.services.simulator.runs import Run, Template, is_ready_at_once, vacate
from berth.services.simulator.script import Script
from berth.shared.edge.jobs import POD_DEADLINE, JobId, has_ended
from berth.shared.edge.roster import Entry
from berth.shared.edge.slots import Share
from berth.shared.events.edge import PodsEnded
from berth.shared.events.orchestration import MAIN
from berth.shared.kube.meta import Key
from berth.shared.kube.pods import Pod

_UNSCRIPTED = Script()


class PodRun(Run, Entry):
    job: JobId = MAIN, 0

    def __init__(self, key: Key, pod: Pod, born: int) -> None:
        Entry.__init__(self, key, pod.metadata.uid, born)
        Run.__init__(self, Template(_UNSCRIPTED.amended(pod.metadata.annotations), pod.spec), (born, 0, 0))
        self.pod = pod
        self.is_over = has_ended(pod)

    def update(self, pod: Pod) -> None:
        self.pod = pod
        self.template.update(_UNSCRIPTED.amended(pod.metadata.annotations), pod.spec)
        self.is_over |= has_ended(pod)

    def review(self, report: Report, shares: Sequence[Share]) -> bool:
        if self.is_over:
            for wave in self.waves:  # A later copy says how it ended.
                if not wave.share.dismissed:
                    report.end(wave.share, wave.ranks, "Failed" if self.pod.status.phase == "Failed" else "Succeeded")
            vacate(report, shares)
            return False
        return not (self.report_exits(report) or self.report_losses(report, shares) or self.waves)

    def start_pods(self, report: Report, shares: Sequence[Share]) -> None:
        for share in shares:
            if share.free or share.bound:
                script = self.template.script
                ready = is_ready_at_once(self.pod, script) if share.bound else not script.ready_after
                report.start(share, share.ranks, (self.pod.metadata.name,), (), ready)
                return

    def started(self, share: Share, ranks: Sequence[int], were_bound: bool) -> dict[Script, Sequence[int]]:
        return {self.template.script: ranks}

    def ended(self, share: Share, ranks: Collection[int], event: PodsEnded) -> None:
        was_stopped = event.phase == "Evicted" and event.reason != POD_DEADLINE
        self.is_over |= not was_stopped or bool(share.pod_set.nodes and not share.dismissed)
