"""Pods that run: what a Job's pods and a bare Pod have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy

from berth.services.simulator.report import Report
from berth.services.simulator.script import EXIT_CODE, Script
from berth.shared.clock import SECOND, Duration, Instant
from berth.shared.edge.jobs import POD_DEADLINE, JobId
from berth.shared.edge.slots import Share
from berth.shared.events.edge import PodsEnded
from berth.shared.kube.meta import Key
from berth.shared.kube.pods import Pod, PodSpec


class Template:
    """How the pods of one template behave, over all restarts."""

    __slots__ = ("assumed", "deadline", "failures", "retries_in_place", "script", "spec")

    def __init__(self, script: Script, spec: PodSpec) -> None:
        self.failures = 0
        self.assumed: Duration | None = None  # A run time that beats every script.
        self.update(script, spec)

    def update(self, script: Script, spec: PodSpec) -> None:
        self.script, self.spec = script, spec
        self.retries_in_place = spec.restart_policy == "OnFailure"
        self.deadline = None if spec.active_deadline_seconds is None else spec.active_deadline_seconds * SECOND


class Wave:
    """Pods of one Job that started together, and so become Ready and exit together."""

    __slots__ = ("evictions", "exits_at", "ranks", "ready_at", "run", "script", "share", "since", "stopped_at")

    def __init__(self, run: "Run", share: Share, ranks: Iterable[int], script: Script, since: Instant) -> None:
        self.run, self.share, self.since = run, share, since
        self.ranks = set(ranks)
        self.ready_at: Instant | None = since + script.ready_after  # None once they are.
        self.stopped_at = None if run.template.deadline is None else since + run.template.deadline
        self.evictions: Mapping[str, Instant] = {}  # For taints, by reason. Waves that are split off share it.
        self.follow(script)

    def follow(self, script: Script) -> None:
        assumed = self.run.template.assumed
        run_for = script.run_for if assumed is None else assumed
        self.script, self.exits_at = script, None if run_for is None else self.since + run_for

    @property
    def alarm(self) -> Instant | None:
        return earliest(self.ready_at, self.exits_at, self.stopped_at, *self.evictions.values())

    def split_off(self, ranks: set[int]) -> "Wave":
        part = copy(self)
        part.ranks = ranks
        self.ranks -= ranks
        return part


def earliest(*instants: Instant | None) -> Instant | None:
    first = None
    for instant in instants:
        if instant is not None and (first is None or instant < first):
            first = instant
    return first


def is_ready_at_once(pod: Pod, script: Script) -> bool:
    return not script.ready_after or any(
        each.type == "Ready" and each.status == "True" for each in pod.status.conditions
    )


class Run(ABC):
    """One Job or one bare Pod."""

    key: Key  # Of its workload.
    job: JobId
    is_over = False
    reuses_slots = False  # Whether other pods may follow in them.

    def __init__(self, template: Template, turn: tuple[int, int, int]) -> None:
        self.template = template
        self.turn = turn  # Runs are reviewed in this order.
        self.waves: list[Wave] = []
        self.is_deleted = False

    @property
    def alarm(self) -> Instant | None:
        """When something will happen to it unprompted."""
        first = self.deadline
        for wave in self.waves:
            first = earliest(first, wave.alarm)
        return first

    @property
    def deadline(self) -> Instant | None:
        """When it fails as a whole."""
        return None

    @property
    def wants_pods(self) -> bool:
        return True

    @abstractmethod
    def review(self, report: Report, shares: Sequence[Share]) -> bool:
        """Reports what has become of it. Returns whether it may also start pods, which `start_pods` then does."""

    @abstractmethod
    def start_pods(self, report: Report, shares: Sequence[Share]) -> None: ...

    @abstractmethod
    def started(self, share: Share, ranks: Sequence[int], were_bound: bool) -> dict[Script, Sequence[int]]:
        """Takes note of pods that are in their slots, and says how they will behave."""

    @abstractmethod
    def ended(self, share: Share, ranks: Collection[int], event: PodsEnded) -> None:
        """Takes note of pods that are about to leave their slots."""

    def restarted(self, count: int) -> None:
        self.template.failures += count

    def may_retry(self, failures: int) -> bool:
        """In place, after so many more failures."""
        return self.template.retries_in_place

    def report_exits(self, report: Report) -> bool:
        """Returns whether anything was due. If so, the rest waits until that is logged."""
        due = False
        for wave in self.waves:
            alarm = wave.alarm
            if alarm is not None and alarm <= report.now and not wave.share.dismissed:
                due = True
                if wave.ready_at == alarm:
                    report.ready(wave.share, wave.ranks)
                if wave.exits_at == alarm:
                    self._exit(report, wave)
                elif wave.stopped_at == alarm:
                    report.end(wave.share, wave.ranks, "Evicted", POD_DEADLINE)
                elif alarm in wave.evictions.values():
                    report.end(wave.share, wave.ranks, "Evicted", min(wave.evictions, key=wave.evictions.__getitem__))
        return due

    def _exit(self, report: Report, wave: Wave) -> None:
        template, share = self.template, wave.share
        scripted = wave.script.fail_first
        failing = scripted and scripted - template.failures - report.failures.get(template, 0)
        if failing <= 0:
            report.end(share, wave.ranks, "Succeeded")
            return
        ranks = sorted(wave.ranks)
        failed, succeeded = ranks[:failing], ranks[failing:]
        report.failures[template] = report.failures.get(template, 0) + len(failed)
        if self.may_retry(len(failed)):
            report.restart(share, failed)
        else:
            report.end(share, failed, "Failed", f"it exited with code {EXIT_CODE}")
        report.end(share, succeeded, "Succeeded")

    def report_losses(self, report: Report, shares: Sequence[Share]) -> bool:
        """Stops the pods in slots that are of no more use and, once those are empty, reports them as lost."""
        spoiled = False
        for share in shares:
            for rank, reason in share.spoiled.items():
                spoiled = True
                if rank in share.busy:
                    report.end(share, (rank,), "Evicted", reason)
                else:
                    self.give_up_slot(report, share, rank, reason)
        return spoiled

    def give_up_slot(self, report: Report, share: Share, rank: int, reason: str) -> None:
        """Nothing holds a bound pod's successor to the same gang: orchestration asks for its room anew."""
        if share.pod_set.nodes:
            report.spent.append((share, (rank,)))
        else:
            report.lose(share, (rank,), reason)

    def stop_pods(self, report: Report, reason: str) -> None:
        for wave in self.waves:
            if not wave.share.dismissed:
                report.end(wave.share, wave.ranks, "Evicted", reason)


def vacate(report: Report, shares: Iterable[Share]) -> None:
    report.spent += [(share, share.held) for share in shares]
