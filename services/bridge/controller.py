"""Suspends and resumes queued workloads, as Kueue does, and runs JobSets, as their own controller does."""

from collections.abc import Awaitable, Callable, Hashable
from functools import partial

from berth.services.bridge.api.client import MERGE, Api, ApiError
from berth.services.bridge.api.resources import JOBS, JOBSETS, SERVICES, Resource
from berth.services.bridge.chores import Chore, Chores
from berth.services.bridge.feedback import Feedback
from berth.services.bridge.live import Live, LiveBatch, LiveJob, LiveJobSet
from berth.services.bridge.manifests import Document, condition_times, job_for, service_for, status_for, timed
from berth.services.bridge.mirror import Mirror
from berth.services.bridge.record import NO_QUOTA, PREEMPTING, UNSCHEDULABLE, Record, Run
from berth.services.bridge.worklist import Worklist
from berth.shared.clock import SECOND, parse_time
from berth.shared.edge.jobs import JobId, Stage, job_name
from berth.shared.kube.meta import Key, key_of
from berth.shared.shell.runner import wall_clock


def wants_pods(record: Record, workload: LiveBatch, run: Run, stage: Stage) -> bool | None:
    """Whether a stage's pods should exist, or None if there is no verdict yet.

    Those of a gang that lacks only room do, unbound, so that a cluster autoscaler sees them.
    """
    reasons = {wait.reason for wait in record.waits.get(workload.key, {}).values()}
    if run.stages.get(stage.name):  # It loses its quota again if its real pods cost more than that allows.
        return workload.key in record.shares or NO_QUOTA not in reasons
    is_leaving = any(share.dismissed for share in record.shares.get(workload.key, ()))
    if UNSCHEDULABLE in reasons and not is_leaving and run.is_due(stage, workload.stages):
        return True
    return False if stage.name in run.stages or reasons - {PREEMPTING} else None


class Controller:
    def __init__(self, api: Api, mirror: Mirror, record: Record, feedback: Feedback, chores: Chores, work: Worklist):
        self._api, self._mirror, self._record = api, mirror, record
        self._feedback, self._chores, self._work = feedback, chores, work

    def admit(self, workload: LiveBatch, run: Run) -> None:
        verdicts = {wants_pods(self._record, workload, run, stage) for stage in workload.stages.values()}
        if (True in verdicts or False in verdicts) and not (run.has_ended or workload.deleting):
            self._set_suspend(workload, workload, True not in verdicts)

    def run_jobset(self, jobset: LiveJobSet, run: Run) -> None:
        owned = self._mirror.jobs.of_jobset.get(jobset.key, {}).values()
        jobs = {job.key: job for job in owned if job.owner_uid == jobset.uid}
        if jobset.deleting:
            return
        self._write_status(jobset, run, status_for(jobset, run, jobs.values()))
        outdated = [job for job in jobs.values() if job.is_outdated(run) or (run.has_ended and not job.outcome)]
        for job in outdated:
            self._delete(jobset, JOBS, job)
        if run.has_ended:
            self._expire(jobset)
        else:
            self._run_stages(jobset, run, jobs)

    def _run_stages(self, jobset: LiveJobSet, run: Run, jobs: dict[Key, LiveJob]) -> None:
        is_restarting = any(job.attempt < run.attempt for job in jobs.values())
        for stage in jobset.stages.values():
            wanted = wants_pods(self._record, jobset, run, stage)
            for index in range(stage.replicas) if wanted is not None else ():
                job = jobs.get(key_of("Job", jobset.namespace, job_name(jobset.whole, stage.name, index)))
                if job and not job.outcome and not job.deleting:
                    self._set_suspend(jobset, job, not wanted)
                elif job is None and wanted and not is_restarting and not run.is_over((stage.name, index)):
                    attempts = run.attempt, run.job_attempt((stage.name, index))
                    create = partial(self._create_job, jobset, run, (stage.name, index), attempts)
                    self._add(jobset, (jobset.uid, stage.name, index, attempts), create)

    def _add(self, workload: Live, name: Hashable, do: Callable[[], Awaitable[object]]) -> None:
        self._chores.add(Chore(name, workload.key, do))

    def _set_suspend(self, workload: LiveBatch, target: LiveBatch, suspend: bool) -> None:
        async def patch() -> None:
            await self._api.call("PATCH", _path(resource, target), change, MERGE)
            if target is workload:
                wait = self._record.wait_of(workload.key)
                reason, note = ("Stopped", "it waits in its queue") if suspend else ("Admitted", "it has quota")
                self._feedback.tell(workload, reason, wait.message if wait and suspend else note, warning=False)

        if target.whole.spec.suspend != suspend:
            resource = JOBS if isinstance(target, LiveJob) else JOBSETS
            change = {"metadata": target.preconditions, "spec": {"suspend": suspend}}
            self._add(workload, (target.uid, target.version, "suspend"), patch)

    def _delete(self, jobset: LiveJobSet, resource: Resource, doomed: Live) -> None:
        if not doomed.deleting:
            options = {"propagationPolicy": "Foreground", "preconditions": {"uid": doomed.uid}}
            self._add(jobset, doomed.uid, partial(self._api.call, "DELETE", _path(resource, doomed), options))

    def _expire(self, jobset: LiveJobSet) -> None:
        ttl, state = jobset.whole.spec.ttl_seconds_after_finished, jobset.whole.status.terminal_state
        if ttl is not None and (ended := condition_times(jobset).get(state)):
            if (left := (parse_time(ended) - wall_clock()) / SECOND + ttl) > 0:
                self._work.add_in(left, jobset.key)
            else:
                self._delete(jobset, JOBSETS, jobset)

    def _write_status(self, jobset: LiveJobSet, run: Run, status: Document) -> None:
        async def patch() -> None:
            change = {"metadata": jobset.preconditions, "status": timed(jobset, status)}
            answer = await self._api.call("PATCH", _path(JOBSETS, jobset) + "/status", change, MERGE)
            jobset.written = status
            self._mirror.jobsets.refresh(jobset, answer)

        is_final = jobset.written is None and jobset.whole.status.terminal_state
        if status != jobset.written and run.status and not is_final:
            self._chores.add(Chore((jobset.uid, "status"), jobset.key, patch, 0.1))

    async def _create_job(self, jobset: LiveJobSet, run: Run, job: JobId, attempts: tuple[int, int]) -> None:
        try:
            if not jobset.has_service:
                await self._create_service(jobset)
            if attempts == (run.attempt, run.job_attempt(job)) and not run.has_ended:
                await self._api.call("POST", JOBS.path("", jobset.namespace), job_for(jobset, job, *attempts))
        except ApiError as error:
            if error.refused or error.status == 409:
                self._feedback.tell(jobset, "JobCreationFailed", str(error))
            raise

    async def _create_service(self, jobset: LiveJobSet) -> None:
        try:
            if service := service_for(jobset):
                await self._api.call("POST", SERVICES.path("", jobset.namespace), service)
        except ApiError as error:
            if error.status != 409:
                raise
        jobset.has_service = True


def _path(resource: Resource, live: Live) -> str:
    return resource.path("", live.namespace, live.name)
