"""The log is one gapless order, and every decision in it is from the service that owns it."""

from berth.engine.verify.auditor import Report, Violation
from berth.shared.events import Batch, accounting, allocation, edge, inventory, orchestration
from berth.shared.events.base import Service

# By the module that defines an event. Facts come from the gateway and the edge alike.
_AUTHORS = {
    inventory.__name__: {Service.INVENTORY},
    orchestration.__name__: {Service.ORCHESTRATION},
    accounting.__name__: {Service.ACCOUNTING},
    allocation.__name__: {Service.ALLOCATION},
    edge.__name__: {Service.SIMULATOR, Service.BRIDGE},
}
_DECIDERS = {Service.INVENTORY, Service.ORCHESTRATION, Service.ACCOUNTING, Service.ALLOCATION}


class Sequence:
    def __init__(self, report: Report) -> None:
        self.position = 0
        self._time = 0
        self._last_spoke: dict[Service, int] = {}
        self._report = report

    def hear(self, batch: Batch) -> None:
        self._report.violations += (Violation(batch.seq, "log", message) for message in self._faults(batch))
        self.position, self._time = batch.last_seq, batch.time
        if batch.service in _DECIDERS:
            self._last_spoke[batch.service] = batch.last_seq

    def _faults(self, batch: Batch) -> list[str]:
        faults = []
        if batch.seq != self.position + 1:
            faults.append(f"event {batch.seq} follows event {self.position}")
        if batch.time < self._time:
            faults.append("its time is before that of the batch before it")
        if batch.decided_at >= batch.seq:
            faults.append(f"it was decided at event {batch.decided_at}, which comes later")
        if batch.decided_at < self._last_spoke.get(batch.service, 0):
            faults.append(f"{batch.service} decided at event {batch.decided_at}, before its own last batch")
        for kind in {type(event): None for event in batch.events}:
            if batch.service not in _AUTHORS.get(kind.__module__, {batch.service}):
                faults.append(f"{kind.__struct_config__.tag} is not for {batch.service} to say")
        return faults
