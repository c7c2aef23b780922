"""What the JobSet controller makes of a JobSet: its Jobs, its headless Service and its status."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import json

from berth.services.bridge.api.resources import JOBSETS
from berth.services.bridge.feedback import timestamp
from berth.services.bridge.live import LiveJob, LiveJobSet
from berth.services.bridge.record import Run
from berth.shared.edge.jobs import JOBSET_LABEL, SCHEDULER_NAME, STAGE_LABEL, JobId, Stage, job_labels, job_name

COORDINATOR = "jobset.sigs.k8s.io/coordinator"

Document = dict[str, Any]


def job_for(jobset: LiveJobSet, job: JobId, attempt: int, job_attempt: int) -> Document:
    spec, stage = json.decode(jobset.raw)["spec"], jobset.stages[job[0]]
    template: Document = next(each for each in spec["replicatedJobs"] if each["name"] == stage.name)["template"]
    marks = job_labels(jobset.whole, *job, attempt, job_attempt)
    subdomain = _network(spec).get("subdomain") or jobset.name
    if coordinator := spec.get("coordinator"):
        leader = job_name(jobset.whole, coordinator["replicatedJob"], coordinator.get("jobIndex", 0))
        marks[COORDINATOR] = f"{leader}-{coordinator.get('podIndex', 0)}.{subdomain}"
    pod = template["spec"]["template"]
    pod["metadata"] = _marked(pod.get("metadata"), marks)
    pod["spec"] |= {"schedulerName": SCHEDULER_NAME, "restartPolicy": stage.spec.template.spec.restart_policy}
    if _network(spec).get("enableDNSHostnames", True):
        pod["spec"]["subdomain"] = subdomain
    counts = {"parallelism": stage.parallelism, "completions": stage.completions}
    mode = {"completionMode": "Indexed" if stage.indexed else "NonIndexed", "suspend": False}
    metadata = _marked(template.get("metadata"), marks) | _owned(jobset, job_name(jobset.whole, *job))
    return {"metadata": metadata, "spec": template["spec"] | counts | mode}


def service_for(jobset: LiveJobSet) -> Document | None:
    network = _network(json.decode(jobset.raw)["spec"])
    if not network.get("enableDNSHostnames", True):
        return None
    spec = {
        "clusterIP": "None",
        "selector": {JOBSET_LABEL: jobset.name},
        "publishNotReadyAddresses": network.get("publishNotReadyAddresses", True),
    }
    return {"metadata": _owned(jobset, network.get("subdomain") or jobset.name), "spec": spec}


def _network(spec: Document) -> Document:
    return spec.get("network") or {}


def _marked(metadata: Document | None, marks: dict[str, str]) -> Document:
    given = metadata or {}
    return given | {part: (given.get(part) or {}) | marks for part in ("labels", "annotations")}


def _owned(jobset: LiveJobSet, name: str) -> Document:
    owner = {"apiVersion": JOBSETS.versions[0], "kind": JOBSETS.kind, "name": jobset.name, "uid": jobset.uid}
    references = [owner | {"controller": True, "blockOwnerDeletion": True}]
    return {"name": name, "namespace": jobset.namespace, "ownerReferences": references}


def status_for(jobset: LiveJobSet, run: Run, jobs: Iterable[LiveJob]) -> Document:
    """Without the times of its conditions, which `timed` adds."""
    state, reason = (run.status.state, run.status.reason) if run.status else ("Pending", "")
    counts = _counts(jobset, run, jobs)
    status: Document = {
        "restarts": run.attempt,
        "restartsCountTowardsMax": run.counted_restarts,
        "replicatedJobsStatus": [_stage_status(stage, run, counts) for stage in jobset.stages.values()],
        "conditions": [],
    }
    if jobset.whole.spec.suspend:
        status["conditions"].append(_condition("Suspended", "SuspendedJobs", "jobset is suspended"))
    if state == "Completed":
        status["conditions"].append(_condition(state, "AllJobsCompleted", "jobset completed successfully"))
    elif state == "Failed":
        status["conditions"].append(_condition(state, "FailedJobs", reason))
    return status | {"terminalState": state} if state in ("Completed", "Failed") else status


def _counts(jobset: LiveJobSet, run: Run, jobs: Iterable[LiveJob]) -> Counter[tuple[str, str]]:
    """By stage and standing. Outcomes come from the log, since a Job's own TTL may have removed it."""
    counts: Counter[tuple[str, str]] = Counter()
    for (stage, _), progress in run.progress.items():
        if progress.outcome:
            counts[stage, "succeeded" if progress.outcome == "Complete" else "failed"] += 1
        elif stage in jobset.stages:
            counts[stage, "ready"] += progress.ready + progress.succeeded >= jobset.stages[stage].width
    for job in jobs:
        if not (job.outcome or job.deleting):
            stage = job.whole.metadata.labels.get(STAGE_LABEL, "")
            counts[stage, "suspended" if job.whole.spec.suspend else "active"] += 1
    for stage in run.completed_before:
        counts[stage, "succeeded"] = jobset.stages[stage].replicas
    return counts


def _stage_status(stage: Stage, run: Run, counts: Counter[tuple[str, str]]) -> Document:
    standings = ("ready", "succeeded", "failed", "active", "suspended")
    status: Document = {"name": stage.name} | {standing: counts[stage.name, standing] for standing in standings}
    if run.job_restarts:
        restarts = [run.job_restarts.get((stage.name, index), (0, 0)) for index in range(stage.replicas)]
        status["jobRestarts"] = [total for total, _ in restarts]
        status["jobRestartsCountTowardsMax"] = [counted for _, counted in restarts]
    return status


def _condition(type: str, reason: str, message: str) -> Document:
    return {"type": type, "status": "True", "reason": reason, "message": message}


def condition_times(jobset: LiveJobSet) -> dict[str, str]:
    conditions = (json.decode(jobset.raw).get("status") or {}).get("conditions") or ()
    return {each["type"]: each["lastTransitionTime"] for each in conditions if each["status"] == "True"}


def timed(jobset: LiveJobSet, status: Document) -> Document:
    since, now = condition_times(jobset), timestamp()
    conditions = [each | {"lastTransitionTime": since.get(each["type"], now)} for each in status["conditions"]]
    return status | {"conditions": conditions}
