"""The bridge as a service: for as long as it holds the lease, it watches the cluster and reconciles."""

import asyncio
import logging
import re
import time
from pathlib import Path

from msgspec import json

from berth.services.bridge.api.client import Api, ApiError
from berth.services.bridge.api.resources import WATCHED
from berth.services.bridge.api.watch import Watch
from berth.services.bridge.reconciler import Reconciler
from berth.services.bridge.record import Record
from berth.shared.bus import Bus
from berth.shared.cel.trial import refusals
from berth.shared.events import Batch, Event
from berth.shared.events.base import Service
from berth.shared.events.facts import EdgeLost, EdgeSynced, ObjectApplied
from berth.shared.kube.dra import DeviceClass, ResourceClaim, ResourceClaimTemplate
from berth.shared.log.protocol import BRIDGE_LAG, TICK, Draft
from berth.shared.shell import Deposed, Follower, Leader, Term, wall_clock
from berth.shared.shell.runner import race
from berth.shared.telemetry import Trail

IDLE_PAUSE_SECONDS = 0.005
BUSY_PAUSE_SECONDS = 0.2
"""Between batches while writes are queued, when larger batches cost nobody any time."""

COMPATIBILITY_GROUPS_SINCE = 1, 37

log = logging.getLogger(__name__)

_WITH_SELECTORS = DeviceClass, ResourceClaim, ResourceClaimTemplate


class Bridge(Leader):
    """It is ready once the log has the whole cluster, or while it stands by. `kubeconfig=None` is in-cluster."""

    def __init__(self, bus: Bus, kubeconfig: Path | None, *, shadow: bool = False) -> None:
        super().__init__(bus, Service.BRIDGE, Follower(bus, Record), self._lead_term)
        self._shadow = shadow
        self._api = Api(kubeconfig, lambda: not shadow and self.term is not None and not self.behind)
        self._watches: list[Watch] = []
        self._trail = Trail(Service.BRIDGE)

    @property
    def behind(self) -> str:
        """Why its picture of the cluster may be out of date, if it may."""
        return next((watch.behind for watch in self._watches if watch.behind), "")

    async def run(self) -> None:
        async with self._api:
            with self.follower.listening(self._trail.heard):
                await super().run()

    async def _work(self, term: Term) -> None:
        await term.caught_up()
        self.term = term
        await self._lead_term(term)

    async def _lead_term(self, term: Term) -> None:
        record = self.follower[Record]
        reconciler = Reconciler(self._api, record, shadow=self._shadow)
        work, stores = reconciler.work, reconciler.mirror.stores()
        self._watches = [Watch(self._api, each, stores[each.kind], work.stirred.set) for each in WATCHED]

        def heard(_: Batch) -> None:
            work.extend(record.touched)

        with self.follower.listening(heard):
            watching = (watch.run() for watch in self._watches)
            reconciling = self._reconcile(term, record, reconciler)
            await race(reconciling, reconciler.write(), self._tell_lag(reconciler), *watching)

    async def _tell_lag(self, reconciler: Reconciler) -> None:
        """Only while it sees the cluster. Gateways add the time since they last heard."""
        while True:
            if not self.behind:
                await self._bus.publish(BRIDGE_LAG, reconciler.lag_seconds)
            await asyncio.sleep(2 * TICK)

    async def _reconcile(self, term: Term, record: Record, reconciler: Reconciler) -> None:
        while self.follower[Record] is record:
            reconciler.work.stirred.clear()
            began_ns, behind, position = time.time_ns(), self.behind, record.position
            events = reconciler.plain_news()
            if behind:
                events = [EdgeLost(behind), *events] if record.synced else events
            else:
                reconciler.mirror.served = {watch.resource.kind: watch.version for watch in self._watches}
                events += reconciler.news()
                events += [] if record.synced else [EdgeSynced(Service.BRIDGE, self._shadow)]
            if events:
                await self._log(term, events, position, began_ns)
            if record.synced and not self.ready.is_set():
                self.ready.set()
                await self._warn_if_old(reconciler)
            await asyncio.sleep(BUSY_PAUSE_SECONDS if reconciler.is_busy else IDLE_PAUSE_SECONDS)
            await reconciler.work.stirred.wait()
        raise Deposed("its picture of the log was rebuilt")

    async def _log(self, term: Term, events: list[Event], position: int, began_ns: int) -> None:
        applied = (event.object for event in events if type(event) is ObjectApplied)
        if selecting := [each for each in applied if isinstance(each, _WITH_SELECTORS)]:
            events = [*await asyncio.to_thread(refusals, selecting), *events]
        draft = Draft.of(events)
        with self._trail.deciding(events, began_ns) as draft.trace:
            await term.commit([draft], position, wall_clock())
        await term.caught_up()

    async def _warn_if_old(self, reconciler: Reconciler) -> None:
        if not reconciler.mirror.served["ResourceSlice"]:
            return
        try:
            about = json.decode(await self._api.call("GET", "/version"))
        except ApiError as error:
            log.warning("cannot tell the version of the API server: %s", error)
            return
        version = about.get("gitVersion", "")
        if tuple(map(int, re.findall("[0-9]+", version)[:2])) < COMPATIBILITY_GROUPS_SINCE:
            log.warning(
                "the API server (%s) drops compatibilityGroups, which need Kubernetes 1.37: "
                "only shared counters keep the partitions of one device apart",
                version,
            )
