"""The pods of one Job, or one Pod, beside the slots that are for them; and the batch of news that they make."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from berth.services.bridge.live import LivePod
from berth.services.bridge.record import Run
from berth.shared.edge.jobs import JobId, Stage
from berth.shared.edge.slots import Pool, Share, Slots
from berth.shared.events import Event
from berth.shared.events.base import GangId
from berth.shared.events.edge import GangAbandoned, NodeRefused, TemplateObserved
from berth.shared.kube.meta import Key
from berth.shared.kube.pods import PodSpec


@dataclass(slots=True)
class Crew:
    workload: Key
    job: JobId
    shares: Sequence[Share]
    pods: Collection[LivePod]
    needed: int | None = None  # How many slots it may yet use at one time. None is all that it has.
    owner_uid: str | None = None  # Pods of this owner may be bound now. A Pod that is a workload has the owner "".
    evicts: bool = False  # No controller will delete the pods whose slots are taken away.
    stage: Stage | None = None
    run: Run | None = None
    has_failed_pods: bool = False


@dataclass(slots=True)
class Report:
    events: list[Event] = field(default_factory=list)
    vacated: list[Slots] = field(default_factory=list)
    strays: list[Key] = field(default_factory=list)
    orphans: list[LivePod] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)  # By node, why its kubelet turned a pod away.
    abandoned: dict[GangId, str] = field(default_factory=dict)
    observed: dict[tuple[Key, str], PodSpec] = field(default_factory=dict)  # By workload and stage.

    def finish(self, pool: Pool) -> list[Event]:
        """A refusal comes after its pod's end, so that it spoils the slot which that pod leaves."""
        return [
            *self.events,
            *(NodeRefused(node, reason) for node, reason in self.refusals.items()),
            *(GangAbandoned(gang, reason) for gang, reason in self.abandoned.items()),
            *(TemplateObserved(workload, stage, spec) for (workload, stage), spec in self.observed.items()),
            *pool.vacate(self.vacated),
        ]
