"""Keeps each workload's trace alive from one service to the next, through shared batches and long waits."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice

from berth.shared.events import Batch, Event
from berth.shared.events.base import Service, workload_of
from berth.shared.events.facts import ObjectApplied
from berth.shared.kube.meta import Key
from berth.shared.kube.pods import Pod
from berth.shared.kube.workloads import Job, JobSet
from berth.shared.telemetry.spans import span, trace_id

MAX_WORKLOADS = 100_000  # Those that were heard of last are kept.
MAX_TRACES_PER_BATCH = 128  # The SDK's own limit on a span's links.

_EDGES = Service.BRIDGE, Service.SIMULATOR


class Trail:
    """One service's memory of what caused its work.

    A decision belongs to the traces of the workloads that it names and of the input that it answers, and has a span
    in each. The batch carries the first, which is linked with all the others. An edge's batch that brings in
    workloads starts a trace, as the gateway's `apply` does.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._workloads: OrderedDict[Key, str] = OrderedDict()  # The latest span in each one's own trace.
        self._inputs: list[str] = []

    def heard(self, batch: Batch) -> None:
        if not batch.trace:
            return
        if len(self._inputs) < MAX_TRACES_PER_BATCH and self._service in batch.gist.addressees:
            self._inputs.append(batch.trace)
        for event in batch.events:
            if arrival := _arrival(event):
                self._remember(arrival, batch.trace)
            elif trace_id(self._workloads.get(workload := _workload(event), "")) == trace_id(batch.trace):
                self._remember(workload, batch.trace)

    @contextmanager
    def deciding(self, events: Sequence[Event], began_ns: int | None = None) -> Iterator[str]:
        """Spans a decision until it is logged, and gives the traceparent for its batch."""
        causes = self._causes(events)
        self._inputs.clear()
        if self._service in _EDGES and any(map(_arrival, events)):
            causes = {"": []} | causes
        if not causes:
            yield ""
            return
        first, *others = causes
        whole = _summary(events)
        with ExitStack() as spans:

            def begin(parent: str, links: Sequence[str]) -> str:
                summary = _summary(causes[parent]) if causes[parent] else whole
                name = f"{self._service} decide" if parent else "apply"
                return spans.enter_context(span(self._service, name, parent, links=links, began_ns=began_ns, **summary))

            carried = begin(first, others)
            for parent in others:
                begin(parent, [carried])
            yield carried

    def _causes(self, events: Sequence[Event]) -> dict[str, list[Event]]:
        """A parent span in each trace, with the events that name its workloads."""
        parents: dict[str, str] = {}
        causes: dict[str, list[Event]] = {}
        for event in events if self._workloads else ():
            if latest := self._workloads.get(_workload(event)):
                causes.setdefault(parents.setdefault(trace_id(latest), latest), []).append(event)
        for latest in self._inputs:
            causes.setdefault(parents.setdefault(trace_id(latest), latest), [])
        return dict(islice(causes.items(), MAX_TRACES_PER_BATCH))

    def _remember(self, workload: Key, traceparent: str) -> None:
        self._workloads[workload] = traceparent
        self._workloads.move_to_end(workload)
        if len(self._workloads) > MAX_WORKLOADS:
            self._workloads.popitem(last=False)


def _arrival(event: Event) -> Key:
    return event.object.key if type(event) is ObjectApplied and isinstance(event.object, (Pod, Job, JobSet)) else ""


def _workload(event: Event) -> Key:
    return getattr(event, "workload", "") or workload_of(getattr(event, "gang", ""))


def _summary(events: Sequence[Event]) -> dict[str, str]:
    def few(names: Iterable[str]) -> str:
        return ", ".join(islice(names, 10))

    types = Counter(str(event.__struct_config__.tag) for event in events)
    return {
        "events": few(f"{count} {tag}" for tag, count in types.items()),
        "workloads": few(filter(None, dict.fromkeys(_arrival(event) or _workload(event) for event in events))),
    }
