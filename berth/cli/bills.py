"""A pod's cost, itemised."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from berth.cli.terminal import one_line, say, table
from berth.services.accounting.prices import price
from berth.shared.cost import Allowance, Thousandths, admit, highest, phases, total
from berth.shared.events.accounting import NodeShare
from berth.shared.events.orchestration import Shape
from berth.shared.kube import AnyObject
from berth.shared.kube.pods import Container, Pod, PodSpec
from berth.shared.kube.policies import LimitRange, RuntimeClass
from berth.shared.kube.workloads import Job, JobSet, PodController
from berth.shared.quantity import charged, spell

Quantities = dict[str, str]


class Item(Struct):
    name: str
    requests: Quantities
    note: str = ""


class Bill(Struct, rename="camel"):
    kind: str
    namespace: str
    name: str
    replicated_job: str | None
    containers: list[Item]
    phases: list[Item]
    steps: list[Item]  # From the phases to the whole.
    requests: Quantities
    downward: dict[str, dict[str, dict[str, str]]]
    problem: str | None


def bills_of(objects: Sequence[AnyObject]) -> list[Bill]:
    latest = {each.key: each for each in objects}.values()
    runtimes = {each.metadata.name: each for each in latest if isinstance(each, RuntimeClass)}
    limit_ranges = defaultdict(list)
    for each in latest:
        if isinstance(each, LimitRange):
            limit_ranges[each.metadata.namespace].append(each)
    return [
        _bill(owner, job, spec, limit_ranges[owner.metadata.namespace], runtimes.get(spec.runtime_class_name))
        for owner in latest
        for job, spec in _pod_specs(owner)
    ]


def _pod_specs(owner: AnyObject) -> Iterator[tuple[str | None, PodSpec]]:
    match owner:
        case Pod():
            yield None, owner.spec
        case Job() | PodController():
            yield None, owner.spec.template.spec
        case JobSet():
            yield from ((job.name, job.template.spec.template.spec) for job in owner.spec.replicated_jobs)


def _bill(
    owner: AnyObject, job: str | None, spec: PodSpec, limit_ranges: list[LimitRange], runtime: RuntimeClass | None
) -> Bill:
    metadata = owner.metadata
    admitted = isinstance(owner, Pod) and bool(metadata.uid)
    priced = price("", Shape(metadata.namespace, spec, admitted=admitted), limit_ranges, runtime)
    pod = admit(spec, (), None) if admitted else admit(spec, limit_ranges, runtime)
    life = list(phases(pod.init_containers, pod.containers))
    containers = zip((*spec.init_containers, *spec.containers), (*pod.init_containers, *pod.containers), strict=True)
    steps = [
        Item("highest phase", _spelt(highest(life, lambda container: container.requests)), "for each resource apart"),
        Item("pod-level request", _spelt(pod.pod_level.requests), "replaces the containers' figure"),
        Item("overhead", _spelt(pod.overhead), spec.runtime_class_name and f"RuntimeClass {spec.runtime_class_name}"),
    ]
    missing = priced.missing and f"the input has no {priced.missing}, so its overhead is not counted"
    return Bill(
        type(owner).__name__,
        metadata.namespace,
        metadata.name,
        job,
        [Item(given.name, _spelt(charge.requests), _origins(given, charge)) for given, charge in containers],
        [
            Item(
                f"init {phase.init_container}" if phase.init_container else "running",
                _spelt(total(each.requests for each in phase.running)),
                " + ".join(each.name for each in phase.running),
            )
            for phase in life
        ],
        [step for step in steps if step.requests],
        {resource: spell(resource, amount) for resource, amount in priced.requests.items()},
        {name: {"env": _shown(each.env), "files": _shown(each.files)} for name, each in priced.downward.items()},
        owner.fault or priced.fault or missing or None,
    )


def _spelt(values: Thousandths) -> Quantities:
    return {resource: spell(resource, charged(resource, value)) for resource, value in sorted(values.items())}


def _origins(given: Container, charge: Allowance) -> str:
    """Where the requests come from that the container does not state."""
    unstated = sorted(charge.requests.keys() - given.resources.requests.keys())
    by_origin = {
        "its limit": [each for each in unstated if each in given.resources.limits],
        "a LimitRange": [each for each in unstated if each not in given.resources.limits],
    }
    notes = [f"{', '.join(resources)} from {origin}" for origin, resources in by_origin.items() if resources]
    return "; ".join(["sidecar", *notes] if charge.is_sidecar else notes)


def _shown(values: dict[str, str | NodeShare]) -> dict[str, str]:
    def text(value: str | NodeShare) -> str:
        if isinstance(value, str):
            return value
        return f"the node's allocatable {value.resource}, in units of {spell(value.resource, value.divisor)}"

    return {name: text(value) for name, value in values.items()}


def print_bill(bill: Bill) -> None:
    job = f", replicated job {bill.replicated_job}" if bill.replicated_job else ""
    say(one_line(f"{bill.kind} {bill.namespace}/{bill.name}{job}"))
    rows = [
        *((f"container {each.name}", each) for each in bill.containers),
        *((f"phase {each.name}", each) for each in bill.phases),
        *((each.name, each) for each in (*bill.steps, Item("cost", bill.requests))),
    ]
    resources = sorted({resource for _, item in rows for resource in item.requests})
    cells = ([title, *map(item.requests.get, resources), item.note or " "] for title, item in rows)
    if resources:
        table([" ", *resources, " "], cells, indent="  ")
    else:
        say("  It requests nothing, and takes only one of a node's pod slots.")
    values = [
        (container, sort, name, value)
        for container, downward in bill.downward.items()
        for sort, entries in (("variable", downward["env"]), ("file", downward["files"]))
        for name, value in entries.items()
    ]
    if values:
        say()
        table(["CONTAINER", "DOWNWARD", "NAME", "VALUE"], values, indent="  ")
    if bill.problem:
        say(one_line(f"  problem: {bill.problem}"))
