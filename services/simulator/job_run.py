"""A model of the Job controller, for one Job. It retries a pod at once, where the real one backs off."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Literal

from berth.services.simulator.report import Report
from berth.services.simulator.runs import Run, is_ready_at_once, vacate
from berth.services.simulator.script import Script
from berth.services.simulator.tally import DEADLINE_EXCEEDED, POD_PREFIX, Failure, Tally
from berth.shared.clock import SECOND, Instant
from berth.shared.edge.jobs import JobId, Stage, completion_index, job_name
from berth.shared.edge.slots import NO_INDEX, Share, seat, surplus
from berth.shared.events.edge import JobProgressed, PodsEnded
from berth.shared.kube.workloads import JobStatus

if TYPE_CHECKING:
    from berth.services.simulator.batch import BatchRun

Outcome = Literal["", "Complete", "Failed"]


class JobRun(Run):
    reuses_slots = True

    def __init__(self, owner: "BatchRun", job: JobId) -> None:
        stage, job_index = job
        super().__init__(owner.templates[stage], (owner.born, list(owner.stages).index(stage), job_index))
        self.owner, self.key, self.job = owner, owner.key, job
        self.stage: Stage = owner.stages[stage]
        self.attempt, self.job_attempt = owner.attempt, owner.job_attempts.get(job, 0)
        self.tally = Tally()
        self.active_since: Instant | None = None  # None until it is created, and while it is suspended.
        self.outcome: Outcome = ""  # As logged.
        self.logged: JobProgressed | None = None
        self.given: JobProgressed | None = None  # How it had ended before it came to Berth.
        self._pods_made = 0

    @property
    def name(self) -> str:
        return job_name(self.owner.workload, *self.job)

    @property
    def deadline(self) -> Instant | None:
        seconds = self.stage.spec.active_deadline_seconds
        if seconds is None or self.active_since is None or self.outcome:
            return None
        return self.active_since + seconds * SECOND

    def resume_from(self, status: JobStatus, progress: JobProgressed) -> None:
        self.tally.resume_from(status, self.stage)
        self.given = progress if progress.outcome else None

    def progressed(self, status: JobProgressed, is_own: bool) -> None:
        """A real cluster's Job may have done more than the pods in the log show."""
        if status.outcome and not self.outcome:
            self.owner.note_outcome(self.job, status.outcome)
        self.logged, self.outcome, self.is_over = status, status.outcome, bool(status.outcome)
        if not is_own:
            self.tally.catch_up(self.stage, status.succeeded, status.failed_indexes)

    @property
    def wants_pods(self) -> bool:
        return self.active_since is not None and self.owner.may_start_pods

    def review(self, report: Report, shares: Sequence[Share]) -> bool:
        for share in shares:
            if share.bound:
                self._report_bound(report, shares)
                return False
        if self.waves and self.report_exits(report):
            return False
        outcome, failure = (self.outcome, None) if self.outcome else self._verdict(report.now)
        if not self.outcome:
            self._report_status(report, outcome, failure)
        if not outcome:
            return not self.report_losses(report, shares)
        self.stop_pods(report, f"its Job failed: {failure[1]}" if failure else "its Job has ended")
        if outcome == "Complete" or not self.owner.is_jobset:  # A JobSet may yet restart it in the same slots.
            vacate(report, shares)
        if not self.outcome and (outcome == "Failed" or self.owner.may_succeed_early):
            report.stalled.add(self.key)
        return False

    def _verdict(self, now: Instant) -> tuple[Outcome, Failure | None]:
        if self.given:
            return self.given.outcome, (self.given.reason, self.given.message) if self.given.reason else None
        stage, tally = self.stage, self.tally
        if failure := tally.failure(stage):
            pods = f"{self.owner.workload.metadata.namespace}/{self.name}"
            return "Failed", (failure[0], failure[1].replace(POD_PREFIX, pods))
        if (tally.succeeded or self.active_since is not None) and tally.is_complete(stage, bool(self.waves)):
            return "Complete", None
        deadline = self.deadline
        return ("Failed", DEADLINE_EXCEEDED) if deadline is not None and deadline <= now else ("", None)

    def _report_status(self, report: Report, outcome: Outcome, failure: Failure | None) -> None:
        """Only a JobSet has any use for readiness, and a Job of no pods is ready as soon as it is known to exist."""
        ready = 0
        if self.owner.is_jobset and not outcome:
            ready = sum(len(wave.ranks) for wave in self.waves if wave.ready_at is None and not wave.share.dismissed)
        tally, logged = self.tally, self.logged
        counts = ready, tally.succeeded, tally.failed_indexes
        if logged:
            is_news = counts != (logged.ready, logged.succeeded, logged.failed_indexes)
        else:
            is_news = any(counts) or (self.active_since is not None and not self.stage.width)
        if is_news or outcome:
            reason, message = failure or ("", "")
            status = JobProgressed(
                *(self.key, self.job[0], (), self.attempt, ready, tally.succeeded),
                *(outcome, reason, message, self.job_attempt, tally.failed_indexes),
            )
            report.progress(status, self.job[1])

    def _report_bound(self, report: Report, shares: Sequence[Share]) -> None:
        for share in shares:
            for rank in sorted(share.bound):
                name = share.pod_set.pods[rank]
                pod = self.owner.bound_pods.get(name)
                if pod is None:  # It was deleted in the meantime.
                    report.spent.append((share, (rank,)))
                else:
                    index = completion_index(pod) if self.stage.indexed else NO_INDEX
                    report.start(share, (rank,), (name,), (index,), is_ready_at_once(pod, self._script_of(name)))

    def _script_of(self, bound_pod: str) -> Script:
        pod = self.owner.bound_pods.get(bound_pod)
        return self.template.script.amended(pod.metadata.annotations) if pod else self.template.script

    def start_pods(self, report: Report, shares: Sequence[Share]) -> None:
        if self.active_since is None:  # No pod will follow those that arrived bound.
            report.spent += [(share, share.free) for share in shares if share.free and share.pod_set.nodes]
        if not self.wants_pods or self.key in report.stalled:
            return
        stage, tally = self.stage, self.tally
        running = sum([len(wave.ranks) for wave in self.waves])
        needed = stage.slots_needed(tally.succeeded, tally.failed_indexes)
        if running > stage.parallelism:
            self._scale_down(report, running - stage.parallelism)
            return
        usable = [(share, share.free) for share in shares if share.free and share.reusable]
        count = min(needed - running, sum([len(free) for _, free in usable]))
        seatings = seat(usable, tally.next_indexes(stage, count)) if count > 0 else []
        serial, name = self._pods_made, self.name
        for share, ranks, indexes in seatings:
            numbers = indexes if stage.indexed else range(serial, serial + len(ranks))
            names = [f"{name}-{number}" for number in numbers]
            report.start(share, ranks, names, indexes, not self.template.script.ready_after)
            serial += len(ranks)
        report.spent += surplus(shares, max(needed, running), seatings)

    def _scale_down(self, report: Report, excess: int) -> None:
        """The newest go first."""
        for wave in reversed(self.waves):
            if excess > 0 and not wave.share.dismissed:
                report.end(wave.share, sorted(wave.ranks)[-excess:], "Evicted", "its Job's parallelism was lowered")
            excess -= len(wave.ranks)

    def started(self, share: Share, ranks: Sequence[int], were_bound: bool) -> dict[Script, Sequence[int]]:
        self._pods_made += len(ranks)
        if self.stage.indexed:
            self.tally.taken.add(map(share.busy.__getitem__, ranks))
        if not were_bound:
            return {self.template.script: ranks}
        alike: dict[Script, list[int]] = {}
        for rank in ranks:
            alike.setdefault(self._script_of(share.pod_set.pods[rank]), []).append(rank)
        return dict(alike)

    def ended(self, share: Share, ranks: Collection[int], event: PodsEnded) -> None:
        disrupted = bool(share.spoiled) and not share.dismissed and not share.spoiled.keys().isdisjoint(ranks)
        self.tally.note_end(self.stage, list(map(share.busy.__getitem__, ranks)), event, disrupted)

    def restarted(self, count: int) -> None:
        super().restarted(count)
        self.tally.failed += count

    def may_retry(self, failures: int) -> bool:
        return self.template.retries_in_place and not self.tally.exceeds_backoff(self.stage.spec, failures)
