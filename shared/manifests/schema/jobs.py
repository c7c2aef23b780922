"""Jobs."""

import re

from berth.shared.manifests.limits import MAX_COMPLETIONS, MAX_PODS_AT_ONCE
from berth.shared.manifests.schema.annotations import misplaced_pod_annotations, slices_fit
from berth.shared.manifests.schema.meta import LABEL_SELECTOR, whole_object
from berth.shared.manifests.schema.pods import POD_TEMPLATE
from berth.shared.manifests.schema.resources import containers_of
from berth.shared.manifests.schema.rules import (
    BOOLEAN,
    COUNT,
    INT32,
    TEXT,
    Check,
    Document,
    Finding,
    Findings,
    Integer,
    ListOf,
    Record,
    Weight,
    one_of,
    quoted,
    under,
)
from berth.shared.manifests.schema.volumes import mounts_exist
from berth.shared.manifests.schema.words import CONTROLLER_NAME, DNS_LABEL, LABEL_KEY, LABEL_VALUE, fault_of

_MANY_INDEXES = 100_000
_MOST_WITH_MANY_INDEXES = 10_000
_INDEX_RUN = re.compile("([0-9]{1,10})(?:-([0-9]{1,10}))?")


def pods_at_once(spec: Document) -> int:
    parallelism: int = spec.get("parallelism", 1)
    return min(parallelism, completions_of(spec))


def completions_of(spec: Document) -> int:
    completions: int = spec["completions"] if "completions" in spec else spec.get("parallelism", 1)
    return completions


def lacks_completions(spec: Document) -> bool:
    """An API server defaults them only along with the parallelism."""
    return spec.get("completionMode") == "Indexed" and "parallelism" in spec and "completions" not in spec


def within_limits(at_once: int, completions: int, field: str) -> Findings:
    if at_once > MAX_PODS_AT_ONCE:
        yield Finding((field,), f"{at_once:,} pods at once are beyond the limit of {MAX_PODS_AT_ONCE:,} for a workload")
    elif completions > MAX_COMPLETIONS:
        yield Finding(
            (field,), f"{completions:,} completions are beyond the limit of {MAX_COMPLETIONS:,} for a workload"
        )


def _exit_codes(codes: Document) -> Findings:
    if codes["operator"] == "In" and 0 in codes["values"]:
        yield Finding(("values",), "must not have 0 with the operator In")
    elif codes["values"] != sorted(set(codes["values"])):
        yield Finding(("values",), "must be in ascending order, each once")


_EXIT_CODES = Record(
    {"containerName": TEXT, "operator": one_of("In", "NotIn"), "values": ListOf(INT32, least=1, most=255)},
    _exit_codes,
    required=("operator", "values"),
)
_POD_CONDITION = Record(
    {"type": LABEL_KEY, "status": one_of("True", "False", "Unknown")}, required=("type",), defaults={"status": "True"}
)
_FAILURE_RULE = Record(
    {
        "action": one_of("FailJob", "FailIndex", "Ignore", "Count"),
        "onExitCodes": _EXIT_CODES,
        "onPodConditions": ListOf(_POD_CONDITION, most=20),
    },
    required=("action",),
    exactly_one=("onExitCodes", "onPodConditions"),
)
_SUCCESS_RULE = Record({"succeededIndexes": TEXT.even_if_blank(), "succeededCount": COUNT})


def _failure_policy(spec: Document) -> Findings:
    if "podFailurePolicy" not in spec:
        return
    pod = spec["template"].get("spec", {})
    if pod.get("restartPolicy") == "OnFailure":
        yield Finding(("template", "spec", "restartPolicy"), "must be Never with a podFailurePolicy")
    if spec.get("podReplacementPolicy") == "TerminatingOrFailed":
        yield Finding(("podReplacementPolicy",), "must be Failed with a podFailurePolicy")
    names = {container["name"] for _, container in containers_of(pod)}
    for index, rule in enumerate(spec["podFailurePolicy"].get("rules", ())):
        at = ("podFailurePolicy", "rules", index)
        if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
            yield Finding((*at, "action"), "FailIndex needs backoffLimitPerIndex")
        if (name := rule.get("onExitCodes", {}).get("containerName")) and name not in names:
            yield Finding((*at, "onExitCodes", "containerName"), f"there is no container {quoted(name)}")


def _count_indexes(text: str, completions: int) -> int | None:
    """None unless they are spelt as `1,3-5`, ascend, and are all below `completions`."""
    count, last = 0, -1
    for part in text.split(",") if text else ():
        run = _INDEX_RUN.fullmatch(part)
        if not run or not last < int(run[1]) or (run[2] and int(run[2]) <= int(run[1])):
            return None
        last = int(run[2] or run[1])
        count += last - int(run[1]) + 1
    return count if last < completions else None


def _success_policy(spec: Document) -> Findings:
    completions = completions_of(spec)
    for index, rule in enumerate(spec.get("successPolicy", {}).get("rules", ())):
        at = ("successPolicy", "rules", index)
        most = _count_indexes(rule["succeededIndexes"], completions) if "succeededIndexes" in rule else completions
        if not rule:
            yield Finding(at, "must have succeededIndexes or succeededCount")
        elif most is None:
            yield Finding((*at, "succeededIndexes"), f"must be ascending indexes below {completions}, such as 1,3-5")
        elif rule.get("succeededCount", 0) > most:
            yield Finding((*at, "succeededCount"), f"must be at most {most}, the number of indexes")


def _indexes(spec: Document) -> Findings:
    if "maxFailedIndexes" in spec and "backoffLimitPerIndex" not in spec:
        yield Finding(("backoffLimitPerIndex",), "is required with maxFailedIndexes")
    if spec.get("completionMode") != "Indexed":
        for field in "backoffLimitPerIndex", "maxFailedIndexes", "successPolicy":
            if field in spec:
                yield Finding((field,), "needs completionMode: Indexed")
        return
    completions = completions_of(spec)
    many = completions > _MANY_INDEXES and "backoffLimitPerIndex" in spec
    if many and "maxFailedIndexes" not in spec:
        yield Finding(("maxFailedIndexes",), f"is required with backoffLimitPerIndex and over {_MANY_INDEXES} indexes")
    most = _MOST_WITH_MANY_INDEXES if many else _MANY_INDEXES
    for field, bound in ("parallelism", most), ("maxFailedIndexes", min(most, completions)):
        if spec.get(field, 0) > bound:
            yield Finding((field,), f"must be at most {bound} for this Indexed Job")


def _pods_end(spec: Document) -> Findings:
    if spec["template"].get("spec", {}).get("restartPolicy", "Always") == "Always":
        yield Finding(("template", "spec", "restartPolicy"), "must be OnFailure or Never in a Job")


def job_spec(template: Record, *checks: Check, **defaults: str) -> Record:
    return Record(
        {
            "template": template,
            "parallelism": COUNT,
            "completions": COUNT,
            "completionMode": one_of("NonIndexed", "Indexed").even_if_blank(),
            "backoffLimit": COUNT,
            "backoffLimitPerIndex": COUNT,
            "maxFailedIndexes": COUNT,
            "podFailurePolicy": Record({"rules": ListOf(_FAILURE_RULE, most=20)}),
            "podReplacementPolicy": one_of("TerminatingOrFailed", "Failed").even_if_blank(),
            "successPolicy": Record({"rules": ListOf(_SUCCESS_RULE, least=1, most=20)}, required=("rules",)),
            "activeDeadlineSeconds": Integer(0, 2**63 - 1),
            "ttlSecondsAfterFinished": COUNT,
            "suspend": BOOLEAN,
            "managedBy": CONTROLLER_NAME,
            "selector": LABEL_SELECTOR,
            "manualSelector": BOOLEAN,
        },
        _indexes,
        _pods_end,
        _failure_policy,
        _success_policy,
        *checks,
        required=("template",),
        defaults=defaults,
    )


def _spec_of_own_job(spec: Document) -> Findings:
    """What a JobSet's webhook does not ask of its templates, or asks of them all together."""
    at_once = pods_at_once(spec)
    if lacks_completions(spec):
        yield Finding(("completions",), "is required for an Indexed Job")
    if spec.get("manualSelector") and "selector" not in spec:
        yield Finding(("selector",), "is required with manualSelector", Weight.FORMAL)
    elif spec.get("selector") and not spec.get("manualSelector"):
        yield Finding(("selector",), "needs manualSelector: true", Weight.FORMAL)
    yield from within_limits(
        at_once, completions_of(spec), "parallelism" if at_once > MAX_PODS_AT_ONCE else "completions"
    )
    yield from under(("template",), slices_fit(spec["template"], at_once))
    yield from under(("template", "spec"), mounts_exist(spec["template"].get("spec", {})))


def _name_fits(job: Document) -> Findings:
    name, spec = job["metadata"].get("name", ""), job["spec"]
    if not spec:
        return
    if not spec.get("manualSelector") and (fault := fault_of(LABEL_VALUE, name)):
        yield Finding(("metadata", "name"), f"it labels the Job's pods, and {fault}", Weight.FORMAL)
    indexes = completions_of(spec) if spec.get("completionMode") == "Indexed" else 0
    if name and indexes and (fault := fault_of(DNS_LABEL, f"{name}-{indexes - 1}")):
        yield Finding(("metadata", "name"), f"the last pod's host name {fault}", Weight.FORMAL)


JOB = whole_object({"spec": job_spec(POD_TEMPLATE, _spec_of_own_job)}, _name_fits, misplaced_pod_annotations)
