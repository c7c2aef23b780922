"""The gateway's API. Each call is `/api/v1/NAME` over HTTP and `berth.api.NAME` over NATS, with the same JSON."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Raw, Struct

from berth.shared.bus import Message, Route
from berth.shared.client import rows
from berth.shared.log import protocol
from berth.shared.log.protocol import Seq
from berth.shared.manifests.faults import Fault

Request = TypeVar("Request")
Reply = TypeVar("Reply")

MAX_SUBMISSION_BYTES = 256 * 2**20
MAX_QUERY_BYTES = 64 * 2**10
MAX_EVENTS = 10_000
MAX_WAIT_SECONDS = 20

REQUEST_ID = "Idempotency-Key"
"""A header. Requests with the same value and the same body are one request."""
USER = "Berth-User"
"""A header: the person or program behind a credential, on its own word."""

Code = Literal["invalid", "unauthorized", "forbidden", "notFound", "tooLarge", "unavailable", "failed"]
Outcome = Literal["created", "configured", "unchanged", "scheduled", "deleted", "absent"]
When = Annotated[str, Meta(description="A sequence number, an RFC 3339 time, or a duration from the log's start.")]


class Refusal(Struct, frozen=True):
    """Only `unavailable` is worth a retry, and only then may the request have taken effect."""

    errors: list[Fault]
    code: Code


class Change(Struct, frozen=True, gc=False):
    kind: str
    namespace: str
    name: str
    outcome: Outcome


class Receipt(Struct, frozen=True):
    """The request is durable, and took effect at or before `seq`."""

    seq: int
    objects: list[Change]
    warnings: list[Fault]


class Query(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What to read. A field that is left out narrows nothing."""


class Moment(Query, frozen=True):
    at: When = ""


class ListQuery(Moment, frozen=True):
    namespace: str = ""
    name: str = ""
    selector: Annotated[str, Meta(description="A label selector, as kubectl takes it.")] = ""


class WhyQuery(Moment, frozen=True, kw_only=True):
    key: Annotated[str, Meta(pattern="^(JobSet|Job|Pod)/[^/]+/[^/]+$", description="Kind/namespace/name")]


class StatusQuery(Query, frozen=True):
    after: Seq = 0
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for a later event.")] = 0


class EventsQuery(StatusQuery, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_EVENTS)] = 1000
    key: Annotated[str, Meta(pattern="^([A-Za-z]+/[^/]*/.+)?$", description="Kind/namespace/name")] = ""
    namespace: str = ""
    node: str = ""
    device: str = ""
    types: tuple[str, ...] = ()
    since: When = ""
    until: When = ""


class Events(Struct, frozen=True):
    """Ask again with this `after` to go on."""

    events: list[Raw]
    after: int
    more: bool  # Whether the log has more already.


class Status(Struct, frozen=True):
    seq: int
    start: str  # Of the log, in RFC 3339.
    time: float  # Of the last event, in seconds from the start.


class Listing(Struct, frozen=True):
    """Rows as of `seq`."""

    seq: int


class Workloads(Listing, frozen=True):
    workloads: list[rows.WorkloadRow]


class Pods(Listing, frozen=True):
    pods: list[rows.PodRow]


class Nodes(Listing, frozen=True):
    nodes: list[rows.NodeRow]


class Queues(Listing, frozen=True):
    queues: list[rows.QueueRow]


class Devices(Listing, frozen=True):
    devices: list[rows.DeviceRow]


class Claims(Listing, frozen=True):
    claims: list[rows.ClaimRow]


@dataclass(frozen=True)
class Call(Generic[Request, Reply]):
    name: str
    request: type[Request]
    reply: type[Reply]
    summary: str

    @property
    def path(self) -> str:
        return f"/api/v1/{self.name}"

    @property
    def route(self) -> Route[Message, Message]:
        return Route(f"berth.api.{self.name}", Message, Message, self.max_bytes)

    @property
    def writes(self) -> bool:
        return self.reply is Receipt

    @property
    def max_bytes(self) -> int:
        return MAX_SUBMISSION_BYTES if self.writes else MAX_QUERY_BYTES


Manifest = dict[str, Any]
"""A Kubernetes object, or a `List` of them."""

APPLY = Call("apply", Manifest, Receipt, "Create or update objects, all or none.")
DELETE = Call("delete", Manifest, Receipt, "Delete objects. Each needs only its kind, namespace and name.")
WRITES = (APPLY, DELETE)

STATUS = Call("status", StatusQuery, Status, "Where the log ends.")
WORKLOADS = Call("workloads", ListQuery, Workloads, "List JobSets, Jobs and bare Pods.")
PODS = Call("pods", ListQuery, Pods, "List each start of a pod. The name may be its workload's, as Kind/name.")
NODES = Call("nodes", ListQuery, Nodes, "List nodes, with their room, use and kept labels.")
QUEUES = Call("queues", ListQuery, Queues, "List ClusterQueues, with their quota and use.")
DEVICES = Call("devices", ListQuery, Devices, "List devices, with their holders. The name may be a node's.")
CLAIMS = Call("claims", ListQuery, Claims, "List claims for devices.")
REPLAY = Call("replay", Moment, rows.Document, "The whole run, as `berth simulate` prints it.")
EVENTS = Call("events", EventsQuery, Events, "The events after a sequence number.")
WHY = Call("why", WhyQuery, dict[str, Any], "Why a workload waits, or what happened to it.")
READS: tuple[Call[Any, Any], ...] = (STATUS, WORKLOADS, PODS, NODES, QUEUES, DEVICES, CLAIMS, REPLAY, EVENTS, WHY)

LOG_CALLS: dict[str, Call[Any, Any]] = {
    route.subject: Call(f"log.{name}", route.request, route.reply, "Passed on to the journal.")
    for name, route in (
        ("read", protocol.READ),
        ("locate", protocol.LOCATE),
        ("snapshot", protocol.FIND_SNAPSHOT),
        ("search", protocol.SEARCH),
    )
}
"""By the journal's subject. They let commands fold the log themselves, and may change with any version."""

CALLS: dict[str, Call[Any, Any]] = {call.name: call for call in (*WRITES, *READS, *LOG_CALLS.values())}
