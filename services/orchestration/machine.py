"""The orchestration service."""

from operator import attrgetter

from berth.services.orchestration.batch import BatchWorkload
from berth.services.orchestration.draft import Draft
from berth.services.orchestration.gangs import Applicant, Gang, order_of
from berth.services.orchestration.pods import Member, Pods, applicant_of
from berth.services.orchestration.shapes import Shapes
from berth.shared.clock import Instant
from berth.shared.edge.jobs import JobId
from berth.shared.edge.roster import Roster, Workload
from berth.shared.edge.timers import Timers
from berth.shared.events import Event, allocation, edge, facts, orchestration
from berth.shared.events.base import GangId, Service, workload_of
from berth.shared.events.flow import INPUTS
from berth.shared.events.orchestration import WorkloadChanged
from berth.shared.kube.meta import Key, split_key
from berth.shared.kube.pods import Pod
from berth.shared.kube.workloads import Job
from berth.shared.machine import Agenda

_Entry = BatchWorkload | Member


class Orchestration(Roster[_Entry]):
    service = Service.ORCHESTRATION

    def __init__(self) -> None:
        super().__init__()
        self._applicants: dict[Key, Applicant] = {}
        self._gangs: dict[GangId, Gang] = {}  # Those that wait or hold slots.
        self._gang_count = 0
        self._shapes = Shapes()
        self._agenda: Agenda[Applicant] = Agenda()
        self._back_offs: Timers[Applicant] = Timers()
        self._orphans: dict[GangId, Gang] = {}  # Of deleted workloads, and yet to be withdrawn.
        self._farewells: dict[Key, tuple[int, WorkloadChanged]] = {}

    def settle(self, decided_at: int) -> None:
        self._agenda.settle(decided_at)
        if self._farewells:
            self._farewells = {key: each for key, each in self._farewells.items() if each[0] > decided_at}

    def decide(self, now: Instant) -> list[Event]:
        rested = self._back_offs.due(now)
        if not (self._agenda or self._orphans or self._farewells or rested):
            return []
        draft = Draft(now, self._shapes, self._gang_count)
        draft.withdraw(self._orphans.values(), "its workload was deleted")
        draft.events += [farewell for _, farewell in self._farewells.values()]
        for applicant in sorted(dict.fromkeys([*self._agenda, *rested]), key=attrgetter("born", "key")):
            if applicant == self._applicants.get(applicant.key):
                applicant.review(draft)
        events = draft.finish()
        if not events:  # Looking again would find nothing either.
            self._agenda.settle(self.position)
            for applicant in rested:
                self._back_offs.set(applicant, None)
        return events

    def next_deadline(self) -> Instant | None:
        return self._back_offs.earliest()

    def _touch(self, applicant: Applicant) -> None:
        self._agenda.add(applicant, self.position)

    def _object_applied(self, event: facts.ObjectApplied) -> None:
        assert isinstance(event.object, Workload)
        self.object_applied(event.object, event)

    def arrived(self, key: Key, workload: Workload, turn: int) -> _Entry:
        order, real = order_of(workload.metadata, self.time, turn), self.author is Service.BRIDGE
        if isinstance(workload, Pod):
            group = self._group(applicant_of(key, workload))
            group.put(member := Member(key, workload, self.position, order, real, group))
            return member
        self._applicants[key] = entry = BatchWorkload(key, workload, self.position, order, real)
        self._touch(entry)
        return entry

    def _group(self, key: Key) -> Pods:
        group = self._applicants.get(key)
        if not isinstance(group, Pods):
            self._applicants[key] = group = Pods(key, self.position)
        self._touch(group)
        return group

    def updated(self, entry: _Entry, workload: Workload) -> None:
        if isinstance(entry, Member) and isinstance(workload, Pod):
            key = applicant_of(entry.key, workload)
            if key != entry.group.key and (entry.gang is None or entry.gang.waits):
                self._leave_group(entry)
                entry.group, entry.gang = self._group(key), None
            entry.update(workload)
            entry.group.put(entry)
            self._touch(entry.group)
        elif isinstance(entry, BatchWorkload) and not isinstance(workload, Pod):
            entry.update(workload)
            self._touch(entry)

    def left(self, entry: _Entry) -> None:
        last = entry.status or WorkloadChanged(entry.key, "Pending")
        past = {"Completed": " after it had completed", "Failed": f" after it had failed: {last.reason}"}
        farewell = WorkloadChanged(entry.key, "Deleted", "it was deleted" + past.get(last.state, ""), last.restarts)
        self._farewells[entry.key] = self.position, farewell
        if isinstance(entry, Member):
            self._leave_group(entry)
        else:
            self._dissolve(entry)

    def _leave_group(self, member: Member) -> None:
        group = member.group
        group.remove(member)
        if group.members:
            self._touch(group)
        else:
            self._dissolve(group)

    def _dissolve(self, applicant: Applicant) -> None:
        del self._applicants[applicant.key]
        self._back_offs.set(applicant, None)
        self._orphans |= applicant.gangs
        applicant.disown_gangs()

    def dependent_applied(self, entry: _Entry, job: JobId, dependent: Job | Pod, is_new: bool) -> None:
        if isinstance(entry, BatchWorkload):
            entry.note_dependent(job, dependent, is_new)
            self._touch(entry)

    def dependent_left(self, entry: _Entry, key: Key) -> None:
        kind, _, name = split_key(key)
        if isinstance(entry, BatchWorkload) and kind == "Pod":
            entry.forget_pod(name)

    def _edge_synced(self, event: facts.EdgeSynced) -> None:
        """In a fork of a real cluster's log, nobody else is left to run the workloads."""
        for entry in self.workloads.values() if event.edge is Service.SIMULATOR else ():
            if entry.real:
                entry.real = False
                if isinstance(entry, Member):
                    entry.group.put(entry)
                self._touch(entry.group if isinstance(entry, Member) else entry)

    def _batch_workload(self, key: Key) -> BatchWorkload | None:
        entry = self.meant(key)
        return entry if isinstance(entry, BatchWorkload) else None

    def _workload_changed(self, event: WorkloadChanged) -> None:
        if event.state != "Deleted" and (entry := self.meant(event.workload)):
            entry.announced(event)

    def _stage_started(self, event: orchestration.StageStarted) -> None:
        if (entry := self._batch_workload(event.workload)) and event.attempt == entry.progress.attempt:
            entry.progress.started[event.stage] = None
            if event.stage in entry.progress.jobs:  # What it had achieved may be enough for the next stage.
                self._touch(entry)

    def _stage_stopped(self, event: orchestration.StageStopped) -> None:
        if entry := self._batch_workload(event.workload):
            entry.progress.stop(event.stage)

    def _restarted(self, event: orchestration.JobSetRestarted | orchestration.JobRestarted) -> None:
        if entry := self._batch_workload(event.workload):
            entry.restarted(event)
            self._touch(entry)

    def _job_progressed(self, event: edge.JobProgressed) -> None:
        if entry := self._batch_workload(event.workload):
            entry.note_progress(event)
            self._touch(entry)

    def _template_observed(self, event: edge.TemplateObserved) -> None:
        if entry := self._batch_workload(event.workload):
            entry.observed[event.stage] = event.spec
            self._touch(entry)

    def _shape_defined(self, event: orchestration.ShapeDefined) -> None:
        self._shapes.define(event.id)

    def _shape_forgotten(self, event: orchestration.ShapeForgotten) -> None:
        self._shapes.forget(event.id)

    def _gang_requested(self, event: orchestration.GangRequested) -> None:
        owner = self._applicants.get(workload_of(event.gang))
        if owner and owner.born > self.decided_at:
            owner = None
        self._gang_count += 1
        self._gangs[event.gang] = gang = Gang(event, owner)
        self._shapes.use(event)
        if owner is None:
            self._orphans[gang.id] = gang
            return
        owner.requested(gang, self.decided_at)
        if owner.not_before is not None and not gang.bound and not owner.backs_off(self.time):
            self._back_offs.set(owner, None)
        if gang.bound and isinstance(owner, BatchWorkload):  # Only now is it known what else it lacks.
            self._touch(owner)

    def _gang_placed(self, event: allocation.GangPlaced) -> None:
        if gang := self._gangs.get(event.gang):
            gang.placed = True
            if gang.owner and not any(each.trouble for each in gang.owner.gangs.values()):
                gang.owner.setback = ""
                self._touch(gang.owner)

    def _gang_troubled(self, event: allocation.GangEvicted | edge.GangAbandoned) -> None:
        gang = self._gangs.get(event.gang)
        if gang and (owner := gang.owner) and gang.id in owner.gangs and not gang.trouble:
            gang.trouble = owner.setback = event.reason or "it was evicted"
            if isinstance(event, edge.GangAbandoned):
                owner.back_off(self.time)
                self._back_offs.set(owner, owner.not_before)
            self._touch(owner)

    def _gang_withdrawn(self, event: orchestration.GangWithdrawn) -> None:
        self._orphans.pop(event.gang, None)
        if gang := self._gangs.get(event.gang):
            if gang.owner:
                gang.owner.withdrawn(gang)
                self._touch(gang.owner)
            if not gang.placed:
                self._drop(gang)

    def _gang_vacated(self, event: edge.GangVacated) -> None:
        self._orphans.pop(event.gang, None)
        if gang := self._gangs.get(event.gang):
            self._drop(gang)

    def _drop(self, gang: Gang) -> None:
        del self._gangs[gang.id]
        self._shapes.release(gang.request)
        if gang.owner:
            gang.owner.vacated(gang)
            self._touch(gang.owner)

    def _slots_vacated(self, event: edge.SlotsVacated) -> None:
        if (gang := self._gangs.get(event.gang)) and gang.owner:
            gang.owner.slots_vacated(gang, event.pod_set, event.ranks)
            self._touch(gang.owner)

    def _pods_changed(self, event: edge.PodsStarted | edge.PodsEnded) -> None:
        if (gang := self._gangs.get(event.gang)) and gang.owner and gang.owner.pods_changed(gang, event):
            self._touch(gang.owner)

    handlers = {
        facts.EdgeSynced: _edge_synced,
        facts.ObjectApplied: _object_applied,
        facts.ObjectDeleted: Roster.object_deleted,
        orchestration.ShapeDefined: _shape_defined,
        orchestration.ShapeForgotten: _shape_forgotten,
        orchestration.GangRequested: _gang_requested,
        orchestration.GangWithdrawn: _gang_withdrawn,
        orchestration.StageStarted: _stage_started,
        orchestration.StageStopped: _stage_stopped,
        orchestration.JobSetRestarted: _restarted,
        orchestration.JobRestarted: _restarted,
        orchestration.WorkloadChanged: _workload_changed,
        allocation.GangPlaced: _gang_placed,
        allocation.GangEvicted: _gang_troubled,
        edge.GangAbandoned: _gang_troubled,
        edge.GangVacated: _gang_vacated,
        edge.SlotsVacated: _slots_vacated,
        edge.PodsStarted: _pods_changed,
        edge.PodsEnded: _pods_changed,
        edge.JobProgressed: _job_progressed,
        edge.TemplateObserved: _template_observed,
    }
    hears = INPUTS[service].union(handlers)
