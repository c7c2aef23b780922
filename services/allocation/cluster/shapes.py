"""Shapes with their prices, and what follows from the two."""

from berth.services.allocation.cluster.room import SLOTS, host_ports
from berth.shared.events.accounting import ShapePriced
from berth.shared.events.base import ShapeId
from berth.shared.events.orchestration import Shape
from berth.shared.label_keys import label_keys, repelling_keys
from berth.shared.quantity import Amounts


class PricedShape:
    def __init__(self, id: ShapeId, shape: Shape) -> None:
        self.id, self.namespace, self.spec, self.topology = id, shape.namespace, shape.spec, shape.topology
        self.price, self.is_priced = ShapePriced(id, {}), False
        self.label_keys = label_keys(shape)
        self.repels = bool(repelling_keys(shape))
        self.minds_neighbours = bool(
            self.repels or shape.spec.affinity.pod_affinity.required or shape.spec.topology_spread_constraints
        )
        self.has_own_claims = any(volume.claim_template for volume in shape.spec.volumes)
        self._beside_requests = {SLOTS: 1} | host_ports(shape.spec)

    def footprint(self, requests: Amounts) -> Amounts:
        """All that such a pod takes of a node."""
        return requests | self._beside_requests
