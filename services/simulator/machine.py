"""The simulator service."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import filterfalse
from operator import attrgetter

from msgspec.structs import replace

from berth.services.simulator.batch import BatchRun
from berth.services.simulator.controllers import Controllers
from berth.services.simulator.kubelets import Kubelets
from berth.services.simulator.nodes import Nodes
from berth.services.simulator.pod_run import PodRun
from berth.services.simulator.report import Report
from berth.services.simulator.runs import Run, Wave, earliest
from berth.services.simulator.script import Timetable
from berth.services.simulator.taints import Notice, Taints, change_in, on_devices
from berth.shared.clock import SECOND, Duration, Instant
from berth.shared.config import Config
from berth.shared.edge.devices import Devices
from berth.shared.edge.jobs import JobId, has_ended
from berth.shared.edge.roster import Roster, Workload
from berth.shared.edge.slots import Pool, Share
from berth.shared.edge.timers import Timers
from berth.shared.events import Batch, Event, allocation, edge, facts, orchestration
from berth.shared.events.base import Service
from berth.shared.kube import KINDS
from berth.shared.kube.dra import ResourceSlice
from berth.shared.kube.kueue import ResourceFlavor
from berth.shared.kube.meta import Key, split_key
from berth.shared.kube.nodes import Node
from berth.shared.kube.pods import Pod
from berth.shared.kube.policies import RuntimeClass
from berth.shared.kube.workloads import Job, PodController
from berth.shared.machine import Agenda

_Entry = BatchRun | PodRun
_is_deleted = attrgetter("is_deleted")


class Simulator(Roster[_Entry]):
    service = Service.SIMULATOR

    def __init__(self) -> None:
        super().__init__()
        self._is_synced = False
        self._run_for = Config().run_for
        self._pool = Pool()
        self._nodes = Nodes(self._pool)
        self._kubelets = Kubelets(self._pool, self._nodes)
        self._devices, self._taints = Devices(), Taints()
        self._controllers = Controllers()
        self._timetable = Timetable()
        self._agenda: Agenda[Run] = Agenda()
        self._alarms: Timers[Run] = Timers()
        self._touched: dict[Run, None] = {}  # In the batch at hand.
        self._expiries: Timers[Key] = Timers()  # Of finished workloads that have a time to live.

    def fold(self, batch: Batch) -> None:
        super().fold(batch)
        if self._touched:
            self._set_alarms()

    def settle(self, decided_at: int) -> None:
        self._agenda.settle(decided_at)
        self._controllers.settle(decided_at)

    def decide(self, now: Instant) -> list[Event]:
        events: list[Event] = [] if self._is_synced else [facts.EdgeSynced(Service.SIMULATOR)]
        alarmed = self._alarms.due(now)
        if alarmed or self._agenda or self._pool.dismissed:
            events += self._review(dict.fromkeys([*self._agenda, *alarmed]), now)
        for key in self._expiries.due(now):
            events.append(facts.ObjectDeleted(key, self.workloads[key].uid))
        if self._controllers:
            events += self._controllers.decide(self._nodes, self.workloads)
        events += self._timetable.due(now)
        if not events and (self._agenda or self._controllers):  # Looking again would find nothing either.
            self.settle(self.position)
        return events

    def next_deadline(self) -> Instant | None:
        return earliest(self._alarms.earliest(), self._expiries.earliest(), self._timetable.earliest())

    def assume(self, run_times: Mapping[tuple[Key, str], Duration]) -> None:
        """For a fork of the log: by workload and stage, how long pods run, also those that have started."""
        for (key, stage), run_time in run_times.items():
            entry = self.workloads.get(key)
            template = entry.templates.get(stage) if isinstance(entry, BatchRun) else entry and entry.template
            if entry and template:
                template.assumed = run_time
                for run in _runs_of(entry):
                    for wave in run.waves:
                        wave.follow(wave.script)
                    self._touch(run)
        self._set_alarms()

    def _review(self, runs: Iterable[Run], now: Instant) -> list[Event]:
        report = Report(now)
        for share in self._pool.dismissed:
            report.end(share, share.busy, "Evicted", share.dismissed)
            report.spent.append((share, share.held))
        starters = []
        for run in sorted(filterfalse(_is_deleted, runs), key=attrgetter("turn", "key")):
            shares = self._pool.of_workload(run.key).get(run.job, ())
            if run.review(report, shares):
                starters.append((run, shares))
        for run, shares in starters:
            if run.wants_pods and (closed := self._closed_slots(shares)):
                for (share, rank), reason in closed.items():
                    run.give_up_slot(report, share, rank, reason)
            else:
                run.start_pods(report, shares)
        return report.events(self._pool)

    def _closed_slots(self, shares: Iterable[Share]) -> dict[tuple[Share, int], str]:
        closed = {}
        for share in shares:
            for rank, reason in (*self._devices.closed_to(share), *self._nodes.closed_to(share)):
                closed[share, rank] = reason
        return closed

    def _delete(self, run: Run) -> None:
        run.is_deleted = True
        self._alarms.set(run, None)

    def _touch(self, run: Run) -> None:
        self._touched[run] = None

    def _set_alarms(self) -> None:
        for run in filterfalse(_is_deleted, self._touched):
            self._agenda.add(run, self.position)
            self._alarms.set(run, run.alarm)
        self._touched.clear()

    def _run_of(self, share: Share) -> Run | None:
        """None for the slots of a workload that is gone, even if another has its name."""
        entry = self.workloads.get(share.workload)
        if entry is None or entry.born > self._pool.grants[share.gang].decided_at:
            return None
        if isinstance(entry, PodRun):
            return entry
        return entry.job(share.job) if share.job[0] in entry.stages and entry.ended_at is None else None

    def _batch_run(self, key: Key) -> BatchRun | None:
        entry = self.meant(key)
        return entry if isinstance(entry, BatchRun) and entry.ended_at is None else None

    def _config_changed(self, event: facts.ConfigChanged) -> None:
        if event.config.run_for == self._run_for:
            return
        self._run_for = event.config.run_for
        for entry in self.workloads.values():
            if isinstance(entry, BatchRun):
                entry.rescript(self._run_for)
                for run in entry.jobs.values():
                    self._touch(run)

    def _edge_changed(self, event: facts.EdgeSynced | facts.EdgeLost) -> None:
        self._is_synced = isinstance(event, facts.EdgeSynced) and event.edge is Service.SIMULATOR

    def _scheduled(self, event: facts.ArrivalScheduled | facts.DeletionScheduled) -> None:
        self._timetable.schedule(event, self.time, self.position)

    def _object_applied(self, event: facts.ObjectApplied) -> None:
        applied = event.object
        if self.author is Service.SIMULATOR and not event.order:
            self._timetable.happened(facts.ObjectApplied, applied.key, self.time)
        if isinstance(applied, Workload):
            self.object_applied(applied, event)
        elif isinstance(applied, Node):
            self._node_applied(applied)
        elif isinstance(applied, ResourceSlice):
            self._slice_applied(applied)
        elif isinstance(applied, ResourceFlavor | RuntimeClass):
            self._taints.put(applied)
        elif isinstance(applied, PodController):
            self._controllers.put(applied, self.position)

    def _object_deleted(self, event: facts.ObjectDeleted) -> None:
        if self.author is Service.SIMULATOR:
            self._timetable.happened(facts.ObjectDeleted, event.key, self.time)
        else:  # Whoever deletes an object wants none of its later copies either.
            self._timetable.cancel(event.key)
        kind, _, name = split_key(event.key)
        if kind == "Node":
            self._node_changed(name, self._nodes.remove(name, event.uid))
        elif kind == "ResourceSlice":
            self._devices.remove(name, event.uid)
        elif kind in ("ResourceFlavor", "RuntimeClass"):
            self._taints.remove(event.key)
        elif issubclass(KINDS[kind], PodController):
            self._controllers.remove(event.key, event.uid)
        else:
            self.object_deleted(event)

    def _node_applied(self, node: Node) -> None:
        name = node.metadata.name
        shares = self._pool.on_node(name)
        if shares and (former := self._nodes.get(name)) and (change := change_in(former.spec.taints, node.spec.taints)):
            self._give_notice(shares, lambda wave: self._taints.on_node(wave, name, change))
        self._node_changed(name, self._nodes.put(node))

    def _slice_applied(self, published: ResourceSlice) -> None:
        spec, pool = published.spec, (published.spec.driver, published.spec.pool.name)
        shares = self._pool.on_node(spec.node_name) if spec.node_name else self._pool.shares()
        names = [device.name for device in spec.devices] if shares else []
        before = [self._devices.taints(pool, name) or () for name in names]
        self._devices.put(published)
        changes = {
            (*pool, name): change
            for name, taints in zip(names, before, strict=True)
            if (change := change_in(taints, self._devices.taints(pool, name) or ()))
        }
        if changes:
            self._give_notice(shares, lambda wave: on_devices(wave, changes))

    def _give_notice(self, shares: Iterable[Share], notices: Callable[[Wave], Iterable[Notice]]) -> None:
        for run in self._kubelets.give_notice(shares, notices, self.time):
            self._touch(run)

    def _node_changed(self, name: str, spoiled: Sequence[Share]) -> None:
        self._controllers.node_changed(name, self.position)
        self._touch_shares(spoiled)

    def arrived(self, key: Key, workload: Workload, turn: int) -> _Entry:
        if isinstance(workload, Pod):
            if workload.metadata.owner_references:
                self._controllers.pod_applied(key, workload, self.position)
            return PodRun(key, workload, self.position)
        entry = BatchRun(key, workload, self.position, self._run_for)
        for run in entry.jobs.values():
            self._touch(run)
        return entry

    def updated(self, entry: _Entry, workload: Workload) -> None:
        if isinstance(entry, PodRun) and isinstance(workload, Pod):
            entry.update(workload)
            self._controllers.pod_applied(entry.key, workload, self.position)
        elif isinstance(entry, BatchRun) and not isinstance(workload, Pod):
            entry.update(workload, self._run_for)
            self._set_expiry(entry)
        for run in _runs_of(entry):
            self._touch(run)

    def left(self, entry: _Entry) -> None:
        self._expiries.set(entry.key, None)
        self._controllers.pod_left(entry.key, self.position)
        if isinstance(entry, BatchRun):
            self._delete_jobs(entry)
        else:
            self._delete(entry)
        for shares in list(self._pool.of_workload(entry.key).values()):
            for share in list(shares):
                self._pool.dismiss(share, "its workload was deleted")

    def dependent_applied(self, entry: _Entry, job: JobId, dependent: Job | Pod, is_new: bool) -> None:
        if not isinstance(entry, BatchRun) or entry.ended_at is not None:
            return
        if isinstance(dependent, Job) and is_new:
            self._touch(entry.adopt(job, dependent))
        elif isinstance(dependent, Pod) and dependent.spec.node_name and not has_ended(dependent):
            entry.bound_pods[dependent.metadata.name] = dependent

    def dependent_left(self, entry: _Entry, key: Key) -> None:
        kind, _, name = split_key(key)
        if kind != "Pod" or not isinstance(entry, BatchRun) or not entry.bound_pods.pop(name, None):
            return
        for shares in self._pool.of_workload(entry.key).values():
            for share in shares:
                if name in share.pod_set.pods and (rank := share.pod_set.pods.index(name)) in share.busy:
                    share.spoiled[rank] = "it was deleted"
                    self._touch_shares([share])

    def _workload_changed(self, event: orchestration.WorkloadChanged) -> None:
        if event.state in ("Completed", "Failed") and (entry := self._batch_run(event.workload)):
            entry.ended_at = self.time
            self._delete_jobs(entry)
            entry.bound_pods.clear()
            self._set_expiry(entry)

    def _set_expiry(self, entry: BatchRun) -> None:
        seconds = entry.workload.spec.ttl_seconds_after_finished
        if entry.ended_at is not None:
            self._expiries.set(entry.key, None if seconds is None else entry.ended_at + seconds * SECOND)

    def _delete_jobs(self, entry: BatchRun) -> None:
        """Their pods are stopped with their gangs, which are withdrawn."""
        for run in entry.jobs.values():
            self._delete(run)
        entry.delete_jobs()

    def _stage_started(self, event: orchestration.StageStarted) -> None:
        if (entry := self._batch_run(event.workload)) and event.stage in entry.stages:
            if event.attempt > entry.attempt:  # Another controller has restarted it.
                self._delete_jobs(entry)
                entry.attempt = event.attempt
            for run in entry.jobs_of(event.stage):
                run.active_since = self.time
                self._touch(run)

    def _stage_stopped(self, event: orchestration.StageStopped) -> None:
        if (entry := self._batch_run(event.workload)) and event.stage in entry.stages:
            for run in entry.jobs_of(event.stage):
                run.active_since, run.logged = None, run.logged and replace(run.logged, ready=0)
                self._touch(run)

    def _jobset_restarted(self, event: orchestration.JobSetRestarted) -> None:
        if entry := self._batch_run(event.workload):
            self._delete_jobs(entry)
            entry.attempt = event.attempt

    def _job_restarted(self, event: orchestration.JobRestarted) -> None:
        job = event.stage, event.job_index
        if (entry := self._batch_run(event.workload)) and (failed := entry.jobs.pop(job, None)):
            self._delete(failed)
            entry.job_attempts[job] = event.job_attempt
            entry.failed_jobs.discard(job)
            entry.job(job).active_since = None if failed.active_since is None else self.time
            for run in () if entry.failed_jobs else entry.jobs.values():
                self._touch(run)

    def _job_progressed(self, event: edge.JobProgressed) -> None:
        entry = self._batch_run(event.workload)
        if entry is None or event.attempt != entry.attempt or event.stage not in entry.stages:
            return
        for index in event.job_indexes:
            run = entry.job((event.stage, index))
            if event.job_attempt >= run.job_attempt:
                run.progressed(event, is_own=self.author is Service.SIMULATOR)
                if event.outcome:
                    self._alarms.set(run, run.alarm)
        if event.outcome == "Complete" and entry.may_succeed_early:  # The others have waited to see whether it does.
            for run in entry.jobs.values():
                self._touch(run)

    def _slots_changed(self, event: Event) -> None:
        self._touch_shares(self._pool.apply(event, self.decided_at))

    def _slots_given_up(self, event: edge.SlotsLost | edge.SlotsVacated) -> None:
        """A Job that reports spoiled slots does nothing else in that batch."""
        shares = [share for share, _ in self._pool.split(event.gang, event.pod_set, event.ranks)]
        self._pool.apply(event, self.decided_at)
        self._touch_shares(shares)

    def _gang_vacated(self, event: edge.GangVacated) -> None:
        for share in self._pool.apply(event, self.decided_at):
            entry = self.workloads.get(share.workload)
            if isinstance(entry, BatchRun) and (run := entry.jobs.get(share.job)) and not run.is_over:
                self._touch(run)  # It may have slots in another gang.

    def _slots_noted(self, event: Event) -> None:
        self._pool.apply(event, self.decided_at)

    def _touch_shares(self, shares: Iterable[Share]) -> None:
        for share in shares:
            if not share.dismissed and (run := self._run_of(share)):
                self._touch(run)

    def _gang_placed(self, event: allocation.GangPlaced) -> None:
        for share in self._pool.apply(event, self.decided_at):
            run = self._run_of(share)
            if run is None:
                self._pool.dismiss(share, "its workload has ended")
                continue
            self._nodes.check(share, share.free)
            if run.wants_pods or share.bound or share.spoiled or run.is_over:
                self._agenda.add(run, self.position)

    def _slots_moved(self, event: allocation.SlotsMoved) -> None:
        shares = self._pool.apply(event, self.decided_at)
        for share in shares:
            self._nodes.approve(share, event.nodes)
            self._nodes.check(share, share.free)
        self._touch_shares(shares)

    def _pods_started(self, event: edge.PodsStarted) -> None:
        """What it has started itself needs no review before its alarm, unless a JobSet wants word of readiness."""
        is_routine = self.author is Service.SIMULATOR and not event.job_indexes
        for wave in self._kubelets.start(event, self.time, self._run_of):
            if is_routine and not (wave.share.spoiled or wave.share.pod_set.nodes):
                self._alarms.set(wave.run, wave.run.alarm)
            else:
                self._touch(wave.run)

    def _pods_changed(self, event: edge.PodsReady | edge.PodsRestarted | edge.PodsEnded) -> None:
        for wave in self._kubelets.change(event, self.time):
            if wave.share.spoiled and wave.share.pod_set.nodes:
                self._controllers.pod_lost(wave.share.workload)
            self._touch(wave.run)

    handlers = {
        facts.ConfigChanged: _config_changed,
        facts.EdgeSynced: _edge_changed,
        facts.EdgeLost: _edge_changed,
        facts.ArrivalScheduled: _scheduled,
        facts.DeletionScheduled: _scheduled,
        facts.ObjectApplied: _object_applied,
        facts.ObjectDeleted: _object_deleted,
        orchestration.GangRequested: _slots_noted,
        orchestration.GangWithdrawn: _slots_noted,
        orchestration.StageStarted: _stage_started,
        orchestration.StageStopped: _stage_stopped,
        orchestration.JobSetRestarted: _jobset_restarted,
        orchestration.JobRestarted: _job_restarted,
        orchestration.WorkloadChanged: _workload_changed,
        allocation.GangPlaced: _gang_placed,
        allocation.SlotsMoved: _slots_moved,
        allocation.NodeOverbooked: _slots_changed,
        edge.PodsStarted: _pods_started,
        edge.PodsReady: _pods_changed,
        edge.PodsRestarted: _pods_changed,
        edge.PodsEnded: _pods_changed,
        edge.JobProgressed: _job_progressed,
        edge.SlotsLost: _slots_given_up,
        edge.SlotsVacated: _slots_given_up,
        edge.GangVacated: _gang_vacated,
    }
    hears = frozenset(KINDS.values()).union(handlers)


def _runs_of(entry: _Entry) -> Iterable[Run]:
    return entry.jobs.values() if isinstance(entry, BatchRun) else (entry,)
