"""Holds the cluster against the log: says what has happened there, and has what was decided carried out."""

import logging
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from berth.services.bridge.api.client import Api
from berth.services.bridge.binder import Binder
from berth.services.bridge.chores import Chores
from berth.services.bridge.controller import Controller, wants_pods
from berth.services.bridge.crew import Crew, Report
from berth.services.bridge.facts import Facts
from berth.services.bridge.feedback import Feedback
from berth.services.bridge.live import LiveBatch, LiveJob, LiveJobSet, LivePod
from berth.services.bridge.mirror import Mirror
from berth.services.bridge.reading import warn_once
from berth.services.bridge.record import Record, Run
from berth.services.bridge.scope import Scope
from berth.services.bridge.seating import Round, Seater
from berth.services.bridge.shadow import Veil, differences
from berth.services.bridge.worklist import Worklist
from berth.shared.edge.jobs import JobId, job_id_of, progress_of
from berth.shared.edge.slots import Share
from berth.shared.events import Event
from berth.shared.events.edge import JobProgressed
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import MAIN
from berth.shared.kube.meta import Key, key_of, split_key
from berth.shared.shell.runner import race

CONCURRENT_WRITES = 48
EVICTIONS_PER_SECOND = 20

log = logging.getLogger(__name__)

_ONLY_JOB = MAIN, 0
_BATCHES = "Job/", "JobSet/"
_WORKLOADS = "Pod/", *_BATCHES


class Reconciler:
    def __init__(self, api: Api, record: Record, *, shadow: bool) -> None:
        self.work = work = Worklist()
        self.mirror = mirror = Mirror(work)
        self._record, self._scope = record, Scope(mirror, shadow)
        self._writes, self._evictions = Chores(work, CONCURRENT_WRITES), Chores(work, 2, EVICTIONS_PER_SECOND)
        self._feedback = Feedback(api, mirror, record, work)
        self._facts = Facts(mirror, record, self._scope, work)
        self._controller = Controller(api, mirror, record, self._feedback, self._writes, work)
        binder = Binder(api, mirror, self._writes, self._evictions)
        self._seater = Seater(mirror, record, self._scope, binder, self._feedback, work)
        self._veil = Veil(record, work)
        self._inherited = set(record.shares)  # An earlier leader may have been binding the pods of these.
        work.extend(record.shares)
        work.extend(key for key in record.objects if key.startswith((*_WORKLOADS, "ResourceClaim/")))

    @property
    def is_busy(self) -> bool:
        return self._writes.backlog > 0

    @property
    def lag_seconds(self) -> float:
        """Of the writes that place pods. The others are held back on purpose."""
        return self._writes.lag_seconds

    async def write(self) -> None:
        """In shadow mode nothing is ever asked of these."""
        await race(self._writes.run(), self._evictions.run(), self._feedback.run())

    def plain_news(self) -> list[Event]:
        """Of the kinds that can be told before all the lists are in."""
        facts = list(self._facts.plain())
        for fact in facts:
            if type(fact) is ObjectDeleted and fact.key.startswith("Node/"):
                self.work.extend(share.workload for share in self._record.pool.on_node(split_key(fact.key).name))
        return [*facts]

    def news(self) -> list[Event]:
        """The next batch. It is folded before this is asked again."""
        self._doubt_inherited()
        keys, report = self._agenda(), Report()
        batches = list(self._facts.of_batches([key for key in keys if key.startswith(_BATCHES)]))
        for key in keys:
            if key.startswith(_WORKLOADS):
                self._review_safely(key, report)
        self.mirror.pods.just_gone.clear()
        pod_keys = dict.fromkeys([*(key for key in keys if key.startswith("Pod/")), *report.strays])
        pods = [*self._facts.of_pods(pod_keys), *self._facts.of_orphans(report.orphans)]
        for fact in *batches, *pods:
            if type(fact) is ObjectApplied:
                self._pass_on_warnings(fact.object.key)
        claims = self._facts.of_claims([key for key in keys if key.startswith("ResourceClaim/")])
        return [*claims, *batches, *report.finish(self._record.pool), *pods]

    def _pass_on_warnings(self, key: Key) -> None:
        """To the operator, and to whoever wrote the manifest. A fault is told as the reason why it waits."""
        live = self.mirror.pods.get(key) or self.mirror.batch(key)
        if not (live and live.warnings) or (isinstance(live, LivePod) and not self._scope.schedules(live.whole.spec)):
            return
        for warning in live.warnings:
            warn_once(warning)
        if not (self._scope.shadow or live.whole.fault):
            note = "; ".join(f"{each.field}: {each.message}" for each in live.warnings)
            self._feedback.tell(live, "FieldIgnored", note)

    def _agenda(self) -> dict[Key, None]:
        """The worklist, with the workloads that its pods are seated in, and the pods of Jobs that are no gangs."""
        keys, pods = self.work.take(), self.mirror.pods
        more = [seat.share.workload for seat in map(self._record.seat_of.get, keys) if seat]
        for members in filter(None, map(pods.of_job.get, keys)):
            if not self._scope.is_in_gang(next(iter(members.values()))):
                more += members
        if self._scope.shadow:
            more += self._veil.adjust(filter(None, map(pods.get, keys)))
        return keys | dict.fromkeys(more)

    def _doubt_inherited(self) -> None:
        for pod in self.mirror.pods.values() if self._inherited and not self._scope.shadow else ():
            is_ours = not pod.node and self._scope.schedules(pod.whole.spec)
            pod.doubtful = is_ours and not self._inherited.isdisjoint(pod.workloads)
        self._inherited.clear()

    def _review_safely(self, key: Key, report: Report) -> None:
        try:
            for crew in self._pod_crews(key) if key.startswith("Pod/") else self._review_batch(key, report):
                if self._scope.shadow:
                    report.events += differences(self._record, crew)
                Round(self._seater, crew, report).play(shadow=self._scope.shadow)
        except Exception:
            log.exception("cannot reconcile %s", key)

    def _pod_crews(self, key: Key) -> tuple[Crew, ...]:
        shares, pod, logged = self._record.shares.get(key), self.mirror.pods.get(key), self._record.objects.get(key)
        if not (shares or (pod and logged and not pod.node)):
            return ()
        crew = Crew(key, _ONLY_JOB, tuple(shares or ()), (), needed=0, evicts=not self._scope.shadow)
        if pod and logged and logged.uid == pod.uid:
            crew.pods, crew.owner_uid = (pod,), pod.owner_uid
            crew.needed = 0 if pod.ended or (pod.deleting and not pod.node) else 1
        return (crew,)

    def _review_batch(self, key: Key, report: Report) -> Iterator[Crew]:
        workload = self.mirror.batch(key)
        if workload and not self._scope.is_workload(workload):
            workload = None
        run = self._record.run_of(key, workload.uid) if workload else None
        if not self._scope.shadow:
            self._control(key, workload, run)
        jobs = self._jobs_of(workload)
        shares: dict[JobId, list[Share]] = {job: [] for job in jobs}
        for share in self._record.shares.get(key, ()):
            shares.setdefault(share.job, []).append(share)
        for id, its_shares in shares.items():
            crew = Crew(key, id, its_shares, self.mirror.pods.of_job.get(_job_key(key, id), {}).values(), run=run)
            if workload and id[0] in workload.stages:
                self._follow_job(crew, workload, jobs.get(id), report)
            yield crew

    def _control(self, key: Key, workload: LiveBatch | None, run: Run | None) -> None:
        self._feedback.explain_workload(key, workload)
        if workload and run:
            if self._scope.admits(workload):
                self._controller.admit(workload, run)
            if isinstance(workload, LiveJobSet) and self._scope.runs(workload):
                self._controller.run_jobset(workload, run)

    def _jobs_of(self, workload: LiveBatch | None) -> dict[JobId, LiveJob]:
        if workload is None or isinstance(workload, LiveJob):
            return {_ONLY_JOB: workload} if workload else {}
        owned: Collection[LiveJob] = self.mirror.jobs.of_jobset.get(workload.key, {}).values()
        ids = ((job_id_of(job.whole, workload.key, workload.stages), job) for job in owned)
        return {id: job for id, job in ids if id and job.owner_uid == workload.uid}

    def _follow_job(self, crew: Crew, workload: LiveBatch, job: LiveJob | None, report: Report) -> None:
        """Reports the Job's progress, and fills in what follows from it for its slots."""
        stage = crew.stage = workload.stages[crew.job[0]]
        run = crew.run
        progress = logged = run.progress.get(crew.job) if run else None
        if job and not (run and job is not workload and job.is_outdated(run)):
            progress = progress_of(job.whole, workload.key)
            if run and run.stages.get(stage.name) is False:
                progress = replace(progress, ready=0)  # Those that are still Ready are on their way out.
            if progress != logged and (logged or _is_news(progress)):
                report.events.append(progress)
            is_active = not (job.whole.spec.suspend or job.outcome or job.deleting)
            if run and is_active and not self._scope.shadow:
                crew.owner_uid = job.uid if run.stages.get(stage.name) else None
                crew.evicts = not self._is_being_stopped(workload, run, crew)
                crew.has_failed_pods = job.whole.status.failed > 0
        if progress is None:
            return
        if not progress.outcome:
            crew.needed = stage.slots_needed(progress.succeeded, progress.failed_indexes)
        elif progress.outcome == "Complete" or job is workload:  # A JobSet's failed Job may restart.
            crew.needed = 0

    def _is_being_stopped(self, workload: LiveBatch, run: Run, crew: Crew) -> bool:
        """By suspending or deleting its Job, which unlike an eviction counts against no backoffLimit."""
        is_run = self._scope.runs(workload)
        if run.has_ended or (not is_run and isinstance(workload, LiveJobSet) and workload.whole.spec.suspend):
            return True
        if (admission := self.mirror.admissions.of(workload.uid)) and not admission.admitted:
            return True
        is_controlled = is_run or self._scope.admits(workload)
        return is_controlled and wants_pods(self._record, workload, run, workload.stages[crew.job[0]]) is False


def _job_key(workload: Key, job: JobId) -> Key:
    kind, namespace, name = split_key(workload)
    return workload if kind == "Job" else key_of("Job", namespace, f"{name}-{job[0]}-{job[1]}")


def _is_news(progress: JobProgressed) -> bool:
    return bool(progress.ready or progress.succeeded or progress.failed_indexes or progress.outcome or progress.attempt)
