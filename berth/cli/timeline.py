"""Tells a run as a story: who was placed where, what started and ended, and what waited and why."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from berth.cli.terminal import one_line, say
from berth.services.gateway.records import Slots
from berth.services.gateway.view import View
from berth.services.gateway.work import quantities
from berth.shared.clock import Instant, spell_duration
from berth.shared.events import Batch, Event
from berth.shared.events.allocation import GangBlocked, GangEvicted, GangPlaced, GangReserved, SlotsMoved
from berth.shared.events.base import GangId, workload_of
from berth.shared.events.edge import PodsEnded, PodsReady, PodsStarted
from berth.shared.events.inventory import NodeCached, NodeRemoved
from berth.shared.events.orchestration import MAIN, WorkloadChanged
from berth.shared.kube.meta import key_of
from berth.shared.kube.well_known import HOSTNAME_LABEL
from berth.shared.wording import counted, listed, pairs, titled

_WIDEST_SUBJECT = 40


class Line(NamedTuple):
    time: Instant
    subject: str
    text: str


def print_timeline(batches: Iterable[Batch], start: Instant, most: int | None) -> None:
    story = _story(batches, start)
    lines = list(islice(story, most))
    times = [spell_duration(line.time) for line in lines]
    time_width = max(map(len, times), default=0)
    subject_width = min(max((len(line.subject) for line in lines), default=0), _WIDEST_SUBJECT)
    last = Line(-1, "", "")
    for time, line in zip(times, lines, strict=True):
        when = "" if line.time == last.time else time
        who = "" if line[:2] == last[:2] else line.subject
        say(one_line(f"{when:>{time_width + 2}}  {who:<{subject_width}}  {line.text}"))
        last = line
    if next(story, None):
        say(f"  ... and more. These are the first {most} lines: -o wide prints them all.")


def _story(batches: Iterable[Batch], start: Instant) -> Iterator[Line]:
    narrator = _Narrator(start)
    for batch in batches:
        narrator.fold(batch)
        yield from narrator.lines
        narrator.lines.clear()


class _Narrator(View):
    """It needs none of the gateway's batches, which are by far the largest."""

    handlers = {}  # Every event comes to `apply`.

    def __init__(self, start: Instant) -> None:
        super().__init__()
        self._origin = start
        self.lines: list[Line] = []

    def apply(self, event: Event) -> None:
        # Before the event is applied, the view knows what it changes; afterwards, what it means.
        self._tell_change(event)
        if handler := View.handlers.get(type(event)):
            handler(self, event)
        if gang := getattr(event, "gang", None):
            self._tell(workload_of(gang), self._gang_news(gang, event))

    def _tell(self, key: str, texts: Iterable[str]) -> None:
        self.lines += (Line(self.time - self._origin, titled(key), text) for text in texts)

    def _tell_change(self, event: Event) -> None:
        match event:
            case NodeCached() if self.time > self._origin:
                if news := _node_news(self.nodes.get(event.node), event):
                    self._tell(key_of("Node", "", event.node), [news])
            case NodeRemoved():
                self._tell(key_of("Node", "", event.node), ["is removed"])
            case WorkloadChanged():
                known = self.workloads.get(event.workload)
                if event.restarts > (known.status.restarts if known else 0):
                    self._tell(event.workload, [f"restarts, for time number {event.restarts}"])
                if event.state not in ("Pending", "Running"):
                    self._tell(event.workload, [_because(event.state, event.reason)])

    def _gang_news(self, gang_id: GangId, event: Event) -> Iterator[str]:
        gang = self.gangs.get(gang_id)
        if gang is None:
            return
        arrived_bound = gang.request.arrives_bound
        match event:
            case GangBlocked(obstacle=obstacle):
                yield f"{'Rejected' if obstacle.cause == 'rejected' else 'waits'}: {obstacle.message}"
            case GangReserved():
                yield f"waits for room to be left by {listed(titled(workload_of(each)) for each in event.waits_for)}"
            case GangEvicted():
                yield _because("is evicted", event.reason)
            case GangPlaced() if not arrived_bound:
                for slots in (gang.slots or {}).values():
                    yield from self._placement(slots, event.queue)
            case SlotsMoved():
                yield f"{_pods(event.pod_set, len(event.ranks))} moved to {listed(event.nodes)}"
            case PodsStarted() if not arrived_bound:
                yield f"{_pods(event.pod_set, len(event.ranks))} started"
                yield from self._downward(event)
            case PodsReady():
                yield f"{_pods(event.pod_set, len(event.ranks))} ready"
            case PodsEnded():
                yield _because(f"{_pods(event.pod_set, len(event.ranks))} {event.phase.lower()}", event.reason)

    def _placement(self, slots: Slots, queue: str) -> Iterator[str]:
        placement = slots.placement
        text = f"{_pods(placement.name, slots.pod_set.count)} placed on {listed(placement.nodes)}"
        if domain := self._domain(placement.nodes, placement.levels):
            text += f" ({domain})"
        if queue:
            text += f" from queue {queue}"
        if slots.pod_set.after:
            text += f", to run after {listed(slots.pod_set.after)}"
        yield text
        if slots.price.requests:
            yield f"  a pod costs {pairs(quantities(slots.price.requests))}"
        grants = (grant for claims in placement.devices for claim in claims for grant in claim.devices)
        if devices := listed(f"{grant.pool}/{grant.device}" for grant in grants):
            yield f"  devices {devices}"

    def _domain(self, nodes: tuple[str, ...], levels: tuple[str, ...]) -> str:
        """The levels at which all of these nodes are together, but for the host."""
        shared = []
        for level in levels:
            values = {self.nodes[name].labels.get(level) for name in nodes if name in self.nodes}
            if len(values) != 1 or level == HOSTNAME_LABEL:
                break
            shared.append(f"{level.rpartition('/')[2]} {values.pop()}")
        return ", ".join(shared)

    def _downward(self, event: PodsStarted) -> Iterator[str]:
        group = (self.gangs[event.gang].slots or {})[event.pod_set].running[event.ranks[0]]
        for container, downward in group.price.downward.items():
            seen = downward.on_node(group.allocatable.get(event.nodes[0], {}))
            if values := pairs(seen["env"] | seen["files"]):
                yield f"  container {container} sees {values}"


def _node_news(before: NodeCached | None, node: NodeCached) -> str:
    if before is None:
        return "joins"
    if before.ready != node.ready:
        return "is ready" if node.ready else "is not ready"
    if before.cordoned != node.cordoned:
        return "is cordoned" if node.cordoned else "is uncordoned"
    if before.taints != node.taints:
        return f"has the taints {listed(map(str, node.taints))}" if node.taints else "has no taints"
    return f"has {pairs(quantities(node.allocatable))}" if before.allocatable != node.allocatable else ""


def _pods(pod_set: str, count: int) -> str:
    return counted(count, "pod") if pod_set == MAIN else f"{pod_set}: {counted(count, 'pod')}"


def _because(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else what
