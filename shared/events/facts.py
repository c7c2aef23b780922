"""What the world tells Berth, through the gateway or the edge."""

from berth.shared.clock import Duration
from berth.shared.config import Config
from berth.shared.events.base import BaseEvent, Service
from berth.shared.kube import AnyObject
from berth.shared.kube.meta import Key


class ConfigChanged(BaseEvent, frozen=True, tag="config.changed"):
    config: Config


class EdgeSynced(BaseEvent, frozen=True, tag="edge.synced"):
    """The log now holds the whole cluster. Nothing is placed before this."""

    edge: Service
    shadow: bool = False  # Others schedule this cluster, and no decision is carried out.


class EdgeLost(BaseEvent, frozen=True, tag="edge.lost"):
    """The log may be behind the cluster, until the next `edge.synced`."""

    reason: str


class ObjectApplied(BaseEvent, frozen=True, tag="object.applied"):
    """Created or updated. A `uid` other than the known one makes it a new object."""

    object: AnyObject
    order: int = 0  # For an object that a controller made: the position of its owner, whose turn it takes.


class ObjectDeleted(BaseEvent, frozen=True, tag="object.deleted"):
    key: Key
    uid: str = ""  # If set, an object with another uid is not the one meant.


class ArrivalScheduled(BaseEvent, frozen=True, tag="arrival.scheduled"):
    """The simulator is to apply this object later."""

    after: Duration
    object: AnyObject


class DeletionScheduled(BaseEvent, frozen=True, tag="deletion.scheduled"):
    after: Duration
    key: Key


class SelectorRefused(BaseEvent, frozen=True, tag="selector.refused"):
    """This CEL expression broke its limits in a trial, and must never be run."""

    expression: str
    reason: str


class InputAcknowledged(BaseEvent, frozen=True, tag="input.acknowledged"):
    """A service has nothing to say about its input, and says so for allocation's sake."""
