"""What the pod sets of one gang can need at the same time, given that some run only after others."""

from collections.abc import Mapping

from berth.shared.events.orchestration import PodSet

After = Mapping[str, tuple[str, ...]]
"""For each pod set that has any, the pod sets that have ended before it starts."""


def order_of(pod_sets: tuple[PodSet, ...]) -> After:
    return {pod_set.name: pod_set.after for pod_set in pod_sets if pod_set.after}


def can_overlap(one: str, other: str, after: After) -> bool:
    return one not in after.get(other, ()) and other not in after.get(one, ())


def peak(needs: Mapping[str, int], after: After) -> int:
    """The most that pod sets which can overlap need together.

    By Dilworth's theorem that is their sum, less the most that earlier sets can hand on to later ones.
    """
    if len(needs) < 2 or not after:
        return sum(needs.values())
    handover = _Handover(needs, after)
    for taker in needs:
        while handover.wanted[taker] and (amount := handover.find(taker, handover.wanted[taker], set())):
            handover.wanted[taker] -= amount
    return sum(handover.wanted.values())


class _Handover:
    """A maximum flow from earlier pod sets to later ones, by augmenting paths."""

    def __init__(self, needs: Mapping[str, int], after: After) -> None:
        self.wanted = dict(needs)
        self._spare = dict(needs)
        self._given: dict[str, dict[str, int]] = {name: {} for name in needs}
        self._after = after

    def find(self, taker: str, most: int, asked: set[str]) -> int:
        givers = [name for name in self._after.get(taker, ()) if name in self._spare and name not in asked]
        asked.update(givers)
        for giver in sorted(givers, key=self._spare.__getitem__, reverse=True):
            if amount := self._release(giver, most, asked):
                self._given[giver][taker] = self._given[giver].get(taker, 0) + amount
                return amount
        return 0

    def _release(self, giver: str, most: int, asked: set[str]) -> int:
        """From what the giver has to spare, or else from a taker of its own that can be served elsewhere."""
        if amount := min(most, self._spare[giver]):
            self._spare[giver] -= amount
            return amount
        for taker, given in self._given[giver].items():
            if given and (amount := self.find(taker, min(most, given), asked)):
                self._given[giver][taker] -= amount
                return amount
        return 0
