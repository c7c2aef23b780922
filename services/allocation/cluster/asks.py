"""A pod set as the search for nodes sees it, once its flavors are chosen."""

from collections.abc import Hashable

from msgspec import Struct

from berth.services.allocation.arrays import Counts, Mask
from berth.services.allocation.cluster.eligibility import Eligible, Whereabouts
from berth.services.allocation.cluster.shapes import PricedShape
from berth.services.allocation.devices import Demand
from berth.shared.events.allocation import Charge
from berth.shared.events.orchestration import PodSet, TopologyRequest
from berth.shared.quantity import Amounts

NO_TOPOLOGY = TopologyRequest()


class Need(Struct, eq=False):
    """What one pod needs of a node. Equal needs are one object."""

    where: Whereabouts
    eligible: Eligible
    footprint: Amounts
    optional: frozenset[str]  # Resources that devices stand in for, on a node that has none.
    most_ever: int | None = None  # How many such pods an empty cluster could take, once that is known.


class Ask(Struct, eq=False):
    pod_set: PodSet
    shape: PricedShape
    count: int
    need: Need
    requests: Amounts
    demand: Demand | None
    topology: TopologyRequest
    group: Hashable  # The asks of one group share their flavors, and their required or preferred domain.
    charges: tuple[Charge, ...] = ()
    unsettled_volume: bool = False
    within: Mask | None = None  # The domain that it is tied to.
    limit: Counts | None = None  # The most that each node may take.

    @property
    def fit_key(self) -> Hashable:
        """Equal for asks whose pods fit equally often and equally well on every node."""
        return (self.need, self.demand.key, self.count) if self.demand else self.need

    @property
    def wants_tree(self) -> bool:
        request = self.topology
        return bool(request.required or request.preferred or request.slice_level or request.exclusive)

    def jobs(self) -> list[range]:
        """The ranks of each Job. An ask for only some of a set's slots is for one Job's."""
        return list(self.pod_set.ranks_by_job().values()) if self.count == self.pod_set.count else [range(self.count)]
