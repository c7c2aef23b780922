"""What would have to change before a blocked gang is worth another try."""

from collections.abc import Hashable, Iterator
from itertools import chain

from msgspec import Struct

from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Stake
from berth.services.allocation.cluster.gangs import Gang
from berth.services.allocation.cluster.quota import Account
from berth.services.allocation.cluster.volumes import claims_of
from berth.shared.kube.meta import key_of

ANY_POD = "any pod comes or goes"
ANY_CLAIM = "any ResourceClaim changes"
ANY_VOLUME = "any PersistentVolume or StorageClass changes"


class Wish(Struct):
    """Any one of these will do. So will a change of the nodes or the queues, which wakes everything."""

    quota: list[tuple[Account, Stake, int]] = []  # That so much is available.
    room: list[list[Ask]] = []  # That room or devices are freed for one of these choices.
    reclaims: bool = False  # Victims in its cohort may make up for what room is still lacking.
    news: set[Hashable] = set()  # Of the above, of an object's key, or of a cohort's use.
    own_victims: float | None = None  # That a pod goes while its own queue runs some below this priority.
    blocks_queue: bool = True  # Under StrictFIFO.

    def asks(self) -> Iterator[Ask]:
        return chain.from_iterable(self.room)


def references(gang: Gang) -> Iterator[Hashable]:
    """The news that concern the objects that it names."""
    namespace = gang.shapes[0].namespace
    for pod_set, shape in zip(gang.request.pod_sets, gang.shapes, strict=True):
        for name in claims_of(shape, pod_set):
            yield from (key_of("PersistentVolumeClaim", namespace, name), ANY_VOLUME)
        for claim in pod_set.claims:
            if claim.resource_claim_name:
                yield key_of("ResourceClaim", namespace, claim.resource_claim_name)
            else:
                yield key_of("ResourceClaimTemplate", namespace, claim.resource_claim_template_name)
                yield from [ANY_CLAIM] if pod_set.pods else []  # One may be made for its pod.
