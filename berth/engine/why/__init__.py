"""Why a workload waits, from the code that decides, and what has happened to it, from the log."""

from collections.abc import Iterator
from heapq import merge
from operator import attrgetter

from berth.engine.names import entries_about, not_found, owner_of
from berth.engine.why.story import Step, Story, Wait
from berth.services.allocation import Allocation
from berth.shared.client.rows import Row
from berth.shared.clock import SECOND, Instant, spell_duration
from berth.shared.errors import BadInput
from berth.shared.events.facts import ObjectApplied
from berth.shared.events.orchestration import POD_GROUP, WorkloadState
from berth.shared.explanation import Explanation, Remedy
from berth.shared.kube.meta import Key, key_of, split_key
from berth.shared.kube.well_known import POD_GROUP_LABEL
from berth.shared.log.reader import Reader
from berth.shared.log.records import Entry
from berth.shared.wording import counted, listed, titled

__all__ = ["Answer", "why"]

_WORKLOAD_KINDS = ("JobSet", "Job", "Pod")
_VERDICTS = {"Suspended": "It is suspended", "Failed": "It failed", "Rejected": "It is rejected", "Pending": "It waits"}
_FIRST_STEPS, _LAST_STEPS = 20, 80
_ADVICE = {
    "Suspended": "set spec.suspend to false",
    "missing": "create that object, or name one that exists",
    "queue": "mend or release that queue, or name another",
    "quota": "give its ClusterQueue that quota, or ask for less",
    "nodes": "open a node to it, or widen its selectors and tolerations",
    "room": "add nodes that have the room, or ask for less",
    "topology": "add nodes to one domain, or require a wider level",
    "affinity": "add the pods or the nodes that its rules need, or relax the rules",
    "devices": "add devices that match, or ask for fewer or others",
    "compatibility": "ask for devices that have a compatibility group in common",
    "selector": "correct that selector",
}


class Answer(Row, frozen=True):
    """Times are seconds from the log's start."""

    kind: str
    namespace: str
    name: str
    time: float
    state: WorkloadState
    summary: str  # The whole answer, in a sentence or two.
    cause: str | None  # The kind of obstacle that binds, if any does.
    never: bool  # It would not start even if everything else ended.
    queue: str | None
    ahead: int  # Gangs before it in that queue.
    holders: tuple[Key, ...]  # Workloads that hold what it needs.
    remedy: Remedy | None
    advice: str | None  # Where Berth has no remedy that it has rehearsed.
    dependencies: list[str]  # A sentence for each that a stage still waits for.
    waits: list[Wait]
    nodes: list[str]  # Where its pods have run.
    story: list[Step]


def why(log: Reader, key: Key, at: int | None = None, now: Instant | None = None) -> Answer:
    """As of a seq, or of the end. `now` may be later than that event. Raises NotFound and BadInput."""
    if split_key(key).kind not in _WORKLOAD_KINDS:
        raise BadInput(f"{titled(key)} is not a workload: name a JobSet, a Job or a Pod")
    last = log.head() if at is None else next((record.head for record in log.records(max(at - 1, 0), at)), None)
    seq = last.seq if last else 0
    story = _story(log, key, seq)
    if story.status is None or last is None:
        if owner := owner_of(log, key, seq):
            return why(log, owner, at, now)
        raise not_found(log, key, seq)
    now = max(last.time, now or 0)
    story.pass_time(now)
    explanation = _explanation(log, story, seq, now)
    obstacle = explanation.obstacle
    state = "Rejected" if obstacle and obstacle.cause == "rejected" else story.status.state
    return Answer(
        *split_key(key),
        time=(now - log.start_time()) / SECOND,
        state=state,
        summary=" ".join(_summary(story, state, story.status.reason, explanation)),
        cause=obstacle.cause if obstacle else None,
        never=explanation.never,
        queue=explanation.queue or story.queue or None,
        ahead=explanation.ahead,
        holders=explanation.holders,
        remedy=explanation.remedy,
        advice=_advice(state, explanation),
        dependencies=list(story.unmet_dependencies()) if state == "Running" else [],
        waits=story.waits,
        nodes=list(story.nodes),
        story=_abridged(story.steps),
    )


def _story(log: Reader, key: Key, seq: int) -> Story:
    """Of the latest object with that name."""
    start = log.start_time()
    story = Story(key, start)
    for entry in _entries(log, key, seq):
        if story.is_replaced_by(entry.event):
            story = Story(key, start)
        story.hear(entry)
    return story


def _entries(log: Reader, key: Key, seq: int) -> Iterator[Entry]:
    """A Pod's include those of its pod group, in whose name its gangs are."""
    kind, namespace, _ = split_key(key)
    own = list(entries_about(log, key, seq))
    copies = (entry.event.object for entry in own if type(entry.event) is ObjectApplied and kind == "Pod")
    groups = {copy.metadata.labels.get(POD_GROUP_LABEL, "") for copy in copies} - {""}
    shared = (entries_about(log, key_of(POD_GROUP, namespace, group), seq) for group in groups)
    return merge(own, *shared, key=attrgetter("seq"))


def _explanation(log: Reader, story: Story, seq: int, now: Instant) -> Explanation:
    """Of the oldest of its gangs that has an obstacle."""
    if story.waiting:
        allocation = log.state(Allocation, seq)
        for gang in allocation.waiting_gangs(story.key):
            if (explanation := allocation.explain(gang, now)).obstacle:
                return explanation
    return Explanation(None)


def _summary(story: Story, state: WorkloadState, reason: str, explanation: Explanation) -> Iterator[str]:
    if obstacle := explanation.obstacle:
        subject = "Part of it" if state == "Running" or len(story.waiting) > 1 else "It"
        verdict = "cannot start on this cluster as it is" if explanation.never else "cannot start yet"
        yield f"{subject} {'is rejected' if state == 'Rejected' else verdict}: {obstacle.message}."
    elif state == "Pending" and story.waiting:
        yield "Nothing holds it up: it is about to be placed."
    elif reason and state != "Running":
        yield f"{_VERDICTS[state]}: {reason}." if state in _VERDICTS else f"{reason[0].upper()}{reason[1:]}."
    yield from _past(story, state)


def _advice(state: WorkloadState, explanation: Explanation) -> str | None:
    if explanation.remedy:
        return None
    if explanation.holders:
        return "raise its priority, since a long line of other work would take what is freed"
    return _ADVICE.get(explanation.obstacle.cause if explanation.obstacle else state)


def _past(story: Story, state: WorkloadState) -> Iterator[str]:
    waited, ran = story.spent["Pending"], story.spent["Running"]
    if story.found_running and not story.waits:
        yield "Berth found it running, and counts from then."
    elif waited:
        mostly = f", longest for this: {story.waits[0].message}" if story.waits and not story.waiting else ""
        yield f"It {'has waited' if state == 'Pending' else 'waited'} {spell_duration(waited)}{mostly}."
    elif story.nodes:
        yield "It started at once."
    if story.nodes:
        yield f"It {'has run' if state == 'Running' else 'ran'} for {spell_duration(ran)} on {listed(story.nodes)}."
    for verb, reasons in ("was evicted", story.evictions), ("restarted", story.restarts):
        if reasons:
            how_often = "once" if len(reasons) == 1 else f"{len(reasons):,} times, most recently"
            yield f"It {verb} {how_often}: {reasons[-1]}."


def _abridged(steps: list[Step]) -> list[Step]:
    skipped = steps[_FIRST_STEPS:-_LAST_STEPS]
    if len(skipped) < 2:
        return steps
    gap = Step(skipped[0].seq, skipped[0].time, f"... {counted(len(skipped), 'more step')}, which `berth log` has")
    return [*steps[:_FIRST_STEPS], gap, *steps[-_LAST_STEPS:]]
