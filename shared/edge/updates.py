"""What an update may not change in a Job or a JobSet, since the room that it holds is laid out by it."""

from berth.shared.edge.jobs import stages_of
from berth.shared.kube.workloads import Job, JobSet

Outline = dict[str, object]
"""By field, with defaults filled in."""


def outline_of(workload: Job | JobSet) -> Outline:
    """An API server refuses to change any of these."""
    stages = stages_of(workload)
    if isinstance(workload, Job):
        return {"spec.completionMode": [stage.indexed for stage in stages.values()]}
    outline: Outline = {"spec.replicatedJobs": list(stages), "spec.startupPolicy": workload.spec.startup_policy}
    for place, job in enumerate(workload.spec.replicated_jobs):
        outline[f"spec.replicatedJobs[{place}].dependsOn"] = job.depends_on
        outline[f"spec.replicatedJobs[{place}].replicas"] = job.replicas
        outline[f"spec.replicatedJobs[{place}].template.spec.completionMode"] = stages[job.name].indexed
    return outline


def first_difference(before: Outline, after: Outline) -> str:
    return next((field for field, value in before.items() if after.get(field) != value), "")
