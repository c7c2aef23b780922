"""Holds a gang back until every service upstream has answered all that came before it."""

from collections import deque
from math import inf

from berth.shared.events import Batch
from berth.shared.events.base import Service
from berth.shared.events.flow import INPUTS


class Barrier:
    def __init__(self) -> None:
        # By service, the batches that it has yet to answer: the last event of each, and the fact that it stems from.
        self._owed: dict[Service, deque[tuple[int, int]]] = {service: deque() for service in INPUTS}

    def note(self, batch: Batch) -> None:
        origin = batch.decided_at if batch.service is Service.ORCHESTRATION else batch.seq
        owed = self._owed.get(batch.service)
        while owed and owed[0][0] <= batch.decided_at:
            origin = min(origin, owed.popleft()[1])
        for service in batch.gist.addressees:
            if service in self._owed:
                self._owed[service].append((batch.last_seq, origin))

    def set_edge(self, edge: Service) -> None:
        if edge is Service.SIMULATOR:
            self._owed.setdefault(Service.SIMULATOR, deque())
        else:
            self._owed.pop(Service.SIMULATOR, None)

    def horizon(self) -> float:
        """All that was logged before this position has had its full effect."""
        return min((origin for owed in self._owed.values() for _, origin in owed), default=inf)
