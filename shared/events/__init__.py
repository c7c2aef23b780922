"""Every fact and decision that the log can hold, in a module for each author."""

from functools import cached_property

from msgspec import Struct

from berth.shared.clock import Instant
from berth.shared.events import accounting, allocation, edge, facts, inventory, orchestration, shell
from berth.shared.events.base import Service
from berth.shared.events.flow import Gist, gist_of

Event = (
    facts.ConfigChanged
    | facts.EdgeSynced
    | facts.EdgeLost
    | facts.ObjectApplied
    | facts.ObjectDeleted
    | facts.ArrivalScheduled
    | facts.DeletionScheduled
    | facts.SelectorRefused
    | facts.InputAcknowledged
    | inventory.NodeCached
    | inventory.NodeRemoved
    | inventory.LabelsFiltered
    | inventory.TopologiesCached
    | orchestration.ShapeDefined
    | orchestration.ShapeForgotten
    | orchestration.GangRequested
    | orchestration.GangWithdrawn
    | orchestration.StageStarted
    | orchestration.StageStopped
    | orchestration.JobSetRestarted
    | orchestration.JobRestarted
    | orchestration.WorkloadChanged
    | accounting.ShapePriced
    | accounting.GangPriced
    | accounting.SlotRepriced
    | accounting.QueueChecked
    | accounting.QueueRemoved
    | accounting.CohortsChecked
    | allocation.GangPlaced
    | allocation.GangReserved
    | allocation.ReservationDropped
    | allocation.GangBlocked
    | allocation.GangEvicted
    | allocation.SlotsMoved
    | allocation.NodeOverbooked
    | edge.PodsStarted
    | edge.PodsReady
    | edge.PodsRestarted
    | edge.PodsEnded
    | edge.PodResized
    | edge.TemplateObserved
    | edge.JobProgressed
    | edge.SlotsVacated
    | edge.GangVacated
    | edge.SlotsLost
    | edge.GangAbandoned
    | edge.DecisionDiffered
    | edge.NodeRefused
    | shell.EventSkipped
)


class Batch(Struct, frozen=True, dict=True, rename="camel", omit_defaults=True):
    """Events of one service that take effect together. There is at least one."""

    seq: int  # Of the first event. The log counts from 1, without gaps.
    time: Instant
    service: Service
    decided_at: int  # The last event that the service had applied when it decided.
    events: list[Event]
    by: str = ""  # The client that caused it, if it was not the service itself.
    trace: str = ""  # A W3C traceparent.

    @property
    def last_seq(self) -> int:
        return self.seq + len(self.events) - 1

    @cached_property
    def gist(self) -> Gist:
        return gist_of(self.service, self.events)
