"""JobSets, as their CRD and their webhook default and judge them."""

from berth.shared.manifests.schema.annotations import misplaced_pod_annotations, slices_fit
from berth.shared.manifests.schema.jobs import completions_of, job_spec, lacks_completions, pods_at_once, within_limits
from berth.shared.manifests.schema.meta import TEMPLATE_METADATA, whole_object
from berth.shared.manifests.schema.pods import pod_template
from berth.shared.manifests.schema.rules import (
    BOOLEAN,
    COUNT,
    INT32,
    TEXT,
    Document,
    Finding,
    Findings,
    ListOf,
    Record,
    Unsupported,
    Weight,
    one_of,
    quoted,
    repeats,
    suggestion,
    under,
)
from berth.shared.manifests.schema.volumes import CLAIM_TEMPLATES, claim_names, mounts_exist
from berth.shared.manifests.schema.words import CONTROLLER_NAME, LABEL_VALUE, SERVICE_NAME, fault_of, spelt

_MOST_RESTARTABLE_JOBS = 1024
_RESTART_ONE_JOB = ("RestartJob", "RestartJobAndIgnoreMaxRestarts")
_DRAFT_FIELDS = {"executionPolicy": "it was a draft's spelling. Did you mean dependsOn, on each replicated job?"}

_DEPENDENCY = Record(
    {"name": TEXT, "status": one_of("Ready", "Complete", instead={"Succeeded": "Complete"})},
    required=("name", "status"),
)
_JOB_TEMPLATE = Record(
    {
        "metadata": TEMPLATE_METADATA,
        "spec": job_spec(pod_template(restartPolicy="OnFailure"), completionMode="Indexed"),
    },
    misplaced_pod_annotations,
    required=("spec",),
)
_REPLICATED_JOB = Record(
    {
        "name": TEXT,
        "groupName": SERVICE_NAME.even_if_blank(),
        "replicas": COUNT,
        "template": _JOB_TEMPLATE,
        "dependsOn": ListOf(_DEPENDENCY, most=5, unique="name"),
    },
    required=("name", "template"),
    defaults={"replicas": 1},
    hints=_DRAFT_FIELDS,
)
_FAILURE_RULE = Record(
    {
        "name": spelt("[A-Za-z](?:[A-Za-z0-9_,:]*[A-Za-z0-9_])?", 128, "a letter, then letters, digits and '_,:'"),
        "action": one_of("FailJobSet", "RestartJobSet", "RestartJobSetAndIgnoreMaxRestarts", *_RESTART_ONE_JOB),
        "onJobFailureReasons": ListOf(
            one_of(
                "BackoffLimitExceeded",
                "DeadlineExceeded",
                "FailedIndexes",
                "MaxFailedIndexesExceeded",
                "PodFailurePolicy",
            )
        ),
        "onJobFailureMessagePatterns": ListOf(TEXT),
        "targetReplicatedJobs": ListOf(TEXT),
    },
    required=("action",),
)


def _failure_policy(policy: Document) -> Findings:
    rules = policy.get("rules", ())
    for index, rule in enumerate(rules):
        rule.setdefault("name", f"failurePolicyRule{index}")
    yield from repeats((("rules", index, "name"), rule["name"]) for index, rule in enumerate(rules))
    if policy.get("restartStrategy") == "InPlaceRestart":
        yield Finding(
            ("restartStrategy",), "ignored: Berth has no restart in place, and recreates Jobs", Weight.WARNING
        )


def _unknown_job(name: str, jobs: list[Document]) -> str:
    return f"there is no replicated job {quoted(name)}{suggestion(name, (job['name'] for job in jobs[:100]))}"


def _dependencies(spec: Document) -> Findings:
    jobs = spec["replicatedJobs"]
    positions = {job["name"]: position for position, job in enumerate(jobs)}
    in_order = spec.get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
    for position, job in enumerate(jobs):
        at = ("replicatedJobs", position, "dependsOn")
        if in_order and job.get("dependsOn"):
            yield Finding(at, "cannot be combined with startupPolicyOrder: InOrder")
        for index, name in enumerate(each["name"] for each in job.get("dependsOn", ())):
            if name not in positions:
                yield Finding((*at, index, "name"), _unknown_job(name, jobs))
            elif positions[name] >= position:
                yield Finding((*at, index, "name"), f"{quoted(name)} must come before the job that depends on it")


def _targets(spec: Document) -> Findings:
    jobs, rules = spec["replicatedJobs"], spec.get("failurePolicy", {}).get("rules", ())
    names = {job["name"] for job in jobs}
    policies = [(("failurePolicy", "rules", index), rule) for index, rule in enumerate(rules)]
    for at, policy in (("successPolicy",), spec.get("successPolicy", {})), *policies:
        for index, name in enumerate(policy.get("targetReplicatedJobs", ())):
            if name not in names:
                yield Finding((*at, "targetReplicatedJobs", index), _unknown_job(name, jobs))


def _job_spec(job: Document) -> Document:
    spec: Document = job["template"].get("spec", {})
    return spec


def _sizes(spec: Document) -> Findings:
    restarts_jobs = any(rule["action"] in _RESTART_ONE_JOB for rule in spec.get("failurePolicy", {}).get("rules", ()))
    at_once = completions = 0
    for position, job in enumerate(spec["replicatedJobs"]):
        at, replicas = ("replicatedJobs", position), job["replicas"]
        at_once += replicas * max(1, pods_at_once(_job_spec(job)))  # A Job without pods still has to be kept.
        completions += replicas * completions_of(_job_spec(job))
        if replicas * _job_spec(job).get("parallelism", 1) >= 2**31:
            yield Finding((*at, "replicas"), f"times parallelism, it must be at most {2**31 - 1}")
        if lacks_completions(_job_spec(job)):
            message = "is taken to equal parallelism, but an API server refuses an Indexed Job without it"
            yield Finding((*at, "template", "spec", "completions"), message, Weight.WARNING)
        if restarts_jobs and replicas > _MOST_RESTARTABLE_JOBS:
            yield Finding((*at, "replicas"), f"must be at most {_MOST_RESTARTABLE_JOBS} with a RestartJob rule")
    yield from within_limits(at_once, completions, "replicatedJobs")


def _pod_templates(spec: Document) -> Findings:
    supplied = claim_names([each for policy in spec.get("volumeClaimPolicies", ()) for each in policy["templates"]])
    for position, job in enumerate(spec["replicatedJobs"]):
        at, template = ("replicatedJobs", position, "template", "spec", "template"), _job_spec(job).get("template", {})
        yield from under(at, slices_fit(template, job["replicas"] * pods_at_once(_job_spec(job))))
        yield from under((*at, "spec"), mounts_exist(template.get("spec", {}), supplied))


def _coordinator(spec: Document) -> Findings:
    if not (coordinator := spec.get("coordinator")):
        return
    job = next((each for each in spec["replicatedJobs"] if each["name"] == coordinator["replicatedJob"]), None)
    if job is None:
        yield Finding(
            ("coordinator", "replicatedJob"), _unknown_job(coordinator["replicatedJob"], spec["replicatedJobs"])
        )
    elif _job_spec(job).get("completionMode") != "Indexed" or "completions" not in _job_spec(job):
        yield Finding(("coordinator", "replicatedJob"), "must name an Indexed job that sets completions")
    else:
        for field, count in ("jobIndex", job["replicas"]), ("podIndex", _job_spec(job)["completions"]):
            if coordinator[field] >= count:
                yield Finding(("coordinator", field), f"must be below {count}")


def _made_names(jobset: Document) -> Findings:
    """The names of its Jobs and pods serve as host names."""
    own, spec = jobset["metadata"].get("name"), jobset["spec"]
    for position, job in enumerate(spec.get("replicatedJobs", ()) if own else ()):
        made = {"Job": f"{own}-{job['name']}-{job['replicas'] - 1}"}
        if _job_spec(job).get("completionMode") == "Indexed" and "completions" in _job_spec(job):
            made["pod"] = f"{made['Job']}-{_job_spec(job)['completions'] - 1}-xxxxx"
        for kind, name in made.items():
            if fault := fault_of(SERVICE_NAME, name):
                yield Finding(("spec", "replicatedJobs", position, "name"), f"the {kind} name {fault}", Weight.FORMAL)
    if own and (pod := spec.get("coordinator")):
        domain = spec.get("network", {}).get("subdomain", own)
        if fault := fault_of(LABEL_VALUE, f"{own}-{pod['replicatedJob']}-{pod['jobIndex']}-{pod['podIndex']}.{domain}"):
            yield Finding(("spec", "coordinator"), f"its address is a label, and {fault}", Weight.FORMAL)


_CLAIM_POLICY = Record({"templates": CLAIM_TEMPLATES}, unchecked="retentionPolicy", defaults={"templates": []})
_SPEC = Record(
    {
        "replicatedJobs": ListOf(_REPLICATED_JOB, unique="name"),
        "successPolicy": Record(
            {"operator": one_of("All", "Any"), "targetReplicatedJobs": ListOf(TEXT)}, formally_required=("operator",)
        ),
        "failurePolicy": Record(
            {
                "maxRestarts": INT32,
                "restartStrategy": one_of("Recreate", "BlockingRecreate", "InPlaceRestart"),
                "rules": ListOf(_FAILURE_RULE),
            },
            _failure_policy,
        ),
        "startupPolicy": Record(
            {"startupPolicyOrder": one_of("AnyOrder", "InOrder")}, formally_required=("startupPolicyOrder",)
        ),
        "coordinator": Record(
            {"replicatedJob": TEXT, "jobIndex": COUNT, "podIndex": COUNT},
            required=("replicatedJob",),
            defaults={"jobIndex": 0, "podIndex": 0},
        ),
        "network": Record(
            {"subdomain": SERVICE_NAME, "enableDNSHostnames": BOOLEAN, "publishNotReadyAddresses": BOOLEAN}
        ),
        "volumeClaimPolicies": Unsupported(
            "ignored: Berth makes no claims from them, nor follows their volumes", ListOf(_CLAIM_POLICY, most=50)
        ),
        "suspend": BOOLEAN,
        "managedBy": CONTROLLER_NAME,
        "ttlSecondsAfterFinished": COUNT,
    },
    _dependencies,
    _targets,
    _sizes,
    _pod_templates,
    _coordinator,
    defaults={"replicatedJobs": []},
    hints=_DRAFT_FIELDS,
)
JOBSET = whole_object({"spec": _SPEC}, _made_names, misplaced_pod_annotations)
