"""A model of the controllers that evict a running pod when its node or its device gets a `NoExecute` taint."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from berth.services.simulator.runs import Wave
from berth.shared.clock import SECOND, Duration
from berth.shared.edge.devices import own_devices, title
from berth.shared.kube.kueue import ResourceFlavor
from berth.shared.kube.meta import Key, key_of
from berth.shared.kube.nodes import Taint, Toleration
from berth.shared.kube.policies import RuntimeClass

_BY_DEFAULT = tuple(
    Toleration(f"node.kubernetes.io/{trouble}", "Exists", effect="NoExecute", toleration_seconds=300)
    for trouble in ("not-ready", "unreachable")
)


class Change(NamedTuple):
    """In the `NoExecute` taints of one node or device."""

    added: Collection[Taint]
    lifted: Collection[Taint]


class Notice(NamedTuple):
    """To some pods of a wave."""

    ranks: set[int]
    delays: dict[str, Duration | None]  # By the reason for evicting them. None calls that eviction off.


def change_in(before: tuple[Taint, ...], after: tuple[Taint, ...]) -> Change | None:
    added = [taint for taint in after if taint.effect == "NoExecute" and taint not in before]
    lifted = [taint for taint in before if taint.effect == "NoExecute" and taint not in after]
    return Change(added, lifted) if added or lifted else None


class Taints:
    def __init__(self) -> None:
        self._lent: dict[Key, tuple[Toleration, ...]] = {}  # What each flavor and RuntimeClass adds to its pods.

    def put(self, lender: ResourceFlavor | RuntimeClass) -> None:
        lent = lender.spec if isinstance(lender, ResourceFlavor) else lender.scheduling
        self._lent[lender.key] = lent.tolerations

    def remove(self, key: Key) -> None:
        self._lent.pop(key, None)

    def on_node(self, wave: Wave, node: str, change: Change) -> Iterator[Notice]:
        spec, share = wave.run.template.spec, wave.share
        lenders = [key_of("ResourceFlavor", "", charge.flavor) for charge in share.placement.charges]
        lenders.append(key_of("RuntimeClass", "", spec.runtime_class_name))
        tolerations = (*spec.tolerations, *(each for key in lenders for each in self._lent.get(key, ())), *_BY_DEFAULT)
        if ranks := {rank for rank in wave.ranks if share.nodes[rank] == node}:
            yield Notice(ranks, _delays(f"node {node}", change, tolerations))


def on_devices(wave: Wave, changes: dict[tuple[str, str, str], Change]) -> Iterator[Notice]:
    """`changes` are by driver, pool and device."""
    for rank in sorted(wave.ranks):
        delays: dict[str, Duration | None] = {}
        for grant in own_devices(wave.share, rank):
            if change := changes.get((grant.driver, grant.pool, grant.device)):
                delays |= _delays(title(grant), change, grant.tolerations)
        if delays:
            yield Notice({rank}, delays)


def _delays(bearer: str, change: Change, tolerations: tuple[Toleration, ...]) -> dict[str, Duration | None]:
    """The first toleration that matches a taint decides."""
    seconds: dict[Taint, int | None] = dict.fromkeys(change.lifted)
    for taint in change.added:
        seconds[taint] = next((each.toleration_seconds for each in tolerations if each.tolerates(taint)), 0)
    return {f"{bearer} has the taint {taint}": wait and max(0, wait) * SECOND for taint, wait in seconds.items()}
