"""Matches pods with free slots, has them bound, and gives back the slots that no pod will use."""

import time
from collections import defaultdict
from collections.abc import Collection

from berth.services.bridge.binder import Binder
from berth.services.bridge.claims import devices_in
from berth.services.bridge.crew import Crew, Report
from berth.services.bridge.feedback import Feedback
from berth.services.bridge.fit import fits, template_for
from berth.services.bridge.live import LivePod, Plan
from berth.services.bridge.mirror import Mirror
from berth.services.bridge.occupants import Occupants
from berth.services.bridge.record import Record
from berth.services.bridge.scope import Scope
from berth.services.bridge.worklist import Worklist
from berth.shared.edge.jobs import SCHEDULER_NAME, JobId, completion_index
from berth.shared.edge.slots import NO_INDEX, Seating, Share, seat, surplus
from berth.shared.events.edge import SlotsLost
from berth.shared.kube.meta import Key
from berth.shared.kube.nodes import Node

MAX_REFUSALS = 6
"""Of one pod's binding, over about two seconds, before its gang is rolled back."""

PATIENCE_SECONDS = 300
"""For a Job's first pods to exist, and for a pod's claims and volumes."""


class Seater:
    def __init__(
        self, mirror: Mirror, record: Record, scope: Scope, binder: Binder, feedback: Feedback, work: Worklist
    ) -> None:
        self.mirror, self.record, self.binder, self.feedback, self.work = mirror, record, binder, feedback, work
        self.occupants = Occupants(mirror, record, scope, binder, feedback, work)
        self.short_since: dict[tuple[Key, JobId], float] = {}


class Round:
    """One look at one crew."""

    def __init__(self, seater: Seater, crew: Crew, report: Report) -> None:
        self._seater, self._record, self._crew, self._report = seater, seater.record, crew, report
        self._taken: defaultdict[Share, set[int]] = defaultdict(set)  # Free ranks that have a pod, or are to have one.
        self._unusable: dict[tuple[Share, int], str] = {}
        self._misfit: tuple[LivePod, Share] | None = None
        self._strays = 0

    def play(self, *, shadow: bool) -> None:
        crew, seater = self._crew, self._seater
        for share in crew.shares:
            if share.busy or share.bound:
                seater.occupants.review(crew, share, self._report)
        unseated = [pod for pod in crew.pods if self._is_unseated(pod)]
        unbound = [pod for pod in unseated if not pod.node]
        if len(unbound) < len(unseated):
            self._welcome([pod for pod in unseated if pod.node], shadow)
        if not shadow:
            # A shadow's log has slots for other schedulers' pods too.
            unbound = [pod for pod in unbound if pod.whole.spec.scheduler_name == SCHEDULER_NAME]
            for pod in unbound:
                self._review_plan(pod)
                seater.feedback.explain_pod(pod, crew.workload)
            if self._fence(unbound):
                return
            self._plan([pod for pod in unbound if not pod.plan and pod.waits and pod.owner_uid == crew.owner_uid])
        if self._misfit or any(map(self._has_empty_slots, crew.shares)):
            self._give_back()

    def _has_empty_slots(self, share: Share) -> bool:
        return bool(share.dismissed or share.lost or not share.free <= self._taken[share])

    def _is_unseated(self, pod: LivePod) -> bool:
        if not pod.node:
            return True
        seat, logged = self._record.seat_of.get(pod.key), self._record.objects.get(pod.key)
        if (seat and seat.uid in (None, pod.uid)) or (logged and logged.uid == pod.uid and logged.settled):
            return False
        return not pod.ended or pod.plan is not None

    def _welcome(self, bound: list[LivePod], shadow: bool) -> None:
        """A pod may have been bound by this process, by an earlier one, or by someone else."""
        starts: defaultdict[Share, dict[int, LivePod]] = defaultdict(dict)
        planned = {(pod.plan.share, pod.plan.rank) for pod in self._crew.pods if pod.plan and pod.plan.node == pod.node}
        for pod in bound:
            if not (pod.plan and pod.plan.node == pod.node and pod.plan.rank in pod.plan.share.free):
                pod.plan = None if shadow or pod.ended else self._slot_under(pod, planned)
            if plan := pod.plan:
                starts[plan.share][plan.rank] = pod
                self._taken[plan.share].add(plan.rank)
            elif not pod.ended:
                pod.stray = True
                self._strays += 1
                self._report.strays.append(pod.key)
        for share, pods in starts.items():
            self._seater.occupants.start(self._crew, share, pods, self._report)

    def _slot_under(self, pod: LivePod, planned: Collection[tuple[Share, int]]) -> Plan | None:
        claims = filter(None, map(self._seater.mirror.claims.get, pod.claim_keys()))
        devices = {device for claim in claims for device in claim.devices}
        for share in self._crew.shares:
            home = share.ranks.start + completion_index(pod.whole)
            for rank in (home, *share.free) if pod.node in share.hosts else ():
                is_free = rank in share.free and rank not in self._taken[share] and (share, rank) not in planned
                is_under = is_free and share.nodes[rank] == pod.node
                if is_under and devices == set(devices_in(share.devices(rank))):
                    return Plan(share, rank, pod.node, time.monotonic())
        return None

    def _review_plan(self, pod: LivePod) -> None:
        if not (plan := pod.plan):
            return
        share, rank = plan.share, plan.rank
        if pod.writing:
            self._taken[share].add(rank)
        elif not self._holds(pod, plan):
            pod.plan = None
            pod.doubtful |= bool(share.devices(rank))
        elif pod.refusals >= MAX_REFUSALS or (pod.trouble and time.monotonic() - plan.since > PATIENCE_SECONDS):
            self._taken[share].add(rank)
            self._abandon(share, f"pod {pod.name} could not be bound: {pod.trouble}")
            self._seater.feedback.tell(pod, "FailedBinding", pod.trouble)
        else:
            self._assign(pod, plan)

    def _holds(self, pod: LivePod, plan: Plan) -> bool:
        share, rank = plan.share, plan.rank
        if share.dismissed or rank not in share.free or rank in share.spoiled or rank in self._taken[share]:
            return False
        return pod.waits and pod.owner_uid == self._crew.owner_uid and self._suits(pod, share, rank)

    def _suits(self, pod: LivePod, share: Share, rank: int) -> bool:
        if not fits(self._record, pod, share):
            self._misfit = pod, share
            return False
        if objection := self._seater.binder.objection(pod, share, rank):
            self._unusable[share, rank] = objection
        return not objection

    def _assign(self, pod: LivePod, plan: Plan) -> None:
        pod.plan = plan
        self._taken[plan.share].add(plan.rank)
        if not pod.doubtful:
            self._seater.binder.bind(pod, plan)

    def _fence(self, unbound: list[LivePod]) -> bool:
        """While any pod may yet land in a slot, none is given out or given back."""
        doubtful = [pod for pod in unbound if pod.doubtful]
        for pod in doubtful:
            self._seater.binder.fence(pod, self._crew.workload)
        return bool(doubtful)

    def _plan(self, waiting: list[LivePod]) -> None:
        crew = self._crew
        usable = [(share, ranks) for share in crew.shares if (ranks := self._usable(share))]
        if crew.stage and crew.run and waiting and crew.stage.spec.template.spec.scheduling_gates:
            self._observe_ungated(waiting[0])
        if (crew.stage and self._is_short(usable, len(waiting))) or not (usable and waiting):
            return
        indexes = [NO_INDEX] * len(waiting)
        if crew.stage and crew.stage.indexed:
            waiting.sort(key=lambda pod: completion_index(pod.whole))
            indexes = [completion_index(pod.whole) for pod in waiting]
        slots = [(each.share, rank) for each in seat(usable, indexes) for rank in each.ranks]
        suited = [(pod, slot) for pod, slot in zip(waiting, slots, strict=False) if self._suits(pod, *slot)]
        now = time.monotonic()
        for pod, (share, rank) in () if self._misfit else suited:
            pod.refusals, pod.trouble = 0, ""
            self._assign(pod, Plan(share, rank, share.nodes[rank], now))

    def _usable(self, share: Share) -> set[int]:
        if share.dismissed or not share.free or not share.reusable or self._crew.owner_uid is None:
            return set()
        sets = self._record.pool.grants[share.gang].shares
        if any(earlier.busy for name in share.pod_set.after for earlier in sets[name]):
            return set()
        return share.free.difference(self._taken[share], share.spoiled, self._record.resized.get(share, ()))

    def _observe_ungated(self, pod: LivePod) -> None:
        """Gates are lifted from pods, and never from their template."""
        crew = self._crew
        if crew.run and crew.job[0] not in crew.run.observed:
            self._report.observed[crew.workload, crew.job[0]] = pod.whole.spec

    def _is_short(self, usable: list[tuple[Share, set[int]]], waiting: int) -> bool:
        """None of a Job's pods is bound until all of them exist, since a ResourceQuota may never let them."""
        crew, clocks = self._crew, self._seater.short_since
        has_begun = crew.has_failed_pods or any(share.busy or self._taken[share] for share in crew.shares)
        wanted = min(sum(len(ranks) for _, ranks in usable), crew.needed or 0)
        if has_begun or waiting >= wanted:
            clocks.pop((crew.workload, crew.job), None)
            return False
        share = usable[0][0]
        left = clocks.setdefault((crew.workload, crew.job), time.monotonic()) + PATIENCE_SECONDS - time.monotonic()
        if left > 0:
            self._seater.work.add_in(left, crew.workload)
        else:
            self._abandon(share, f"only {waiting} of the {wanted} pods of a Job were created")
        topology = self._record.shapes[share.pod_set.shape].topology
        return not (topology and topology.exclusive)  # JobSet's webhook lets the others exist once the first is bound.

    def _abandon(self, share: Share, reason: str) -> None:
        self._report.abandoned.setdefault(share.gang, reason)

    def _give_back(self) -> None:
        crew, report = self._crew, self._report
        spent: defaultdict[Share, set[int]] = defaultdict(set)
        for share in crew.shares:
            if share.dismissed:
                spent[share] = share.free | share.lost
                self._seater.short_since.pop((crew.workload, crew.job), None)
            elif resized := self._record.resized.get(share):
                spent[share] = share.free.intersection(resized)
        if self._misfit and self._settle_again(*self._misfit):
            spent[self._misfit[1]] = set(self._misfit[1].free)
        held = [share for share in crew.shares if not share.dismissed]
        if held and crew.needed is not None:
            taken = [Seating(share, tuple(ranks), ()) for share, ranks in self._taken.items()]
            for share, ranks in surplus(held, crew.needed - self._strays, taken):
                spent[share].update(ranks)
        for share, ranks in spent.items():
            if ranks := ranks - self._taken[share]:
                report.vacated.append((share, ranks))
        for share in held:
            self._report_lost(share, share.free - self._taken[share] - spent[share])

    def _settle_again(self, pod: LivePod, share: Share) -> bool:
        """Asks for quota and room for the real pod. Says whether the share's free slots are to be given back for it."""
        crew = self._crew
        if crew.run is None:
            return True
        template, known = template_for(self._record, pod, share), crew.run.observed.get(crew.job[0])
        if template is None:
            self._abandon(share, pod.whole.fault or f"pod {pod.name} may not run where the other pods of its Job may")
            return False
        if template != known:
            self._report.observed.setdefault((crew.workload, crew.job[0]), template)
        return any(each.busy for shares in self._record.pool.grants[share.gang].shares.values() for each in shares)

    def _report_lost(self, share: Share, empty: set[int]) -> None:
        lost: defaultdict[str, list[int]] = defaultdict(list)
        for rank in sorted(empty):
            node = share.nodes[rank]
            gone = "" if self._seater.mirror.find(Node, node) else f"node {node} is gone"
            if reason := share.spoiled.get(rank) or self._unusable.get((share, rank)) or gone:
                lost[reason].append(rank)
        name = share.pod_set.name
        self._report.events += [SlotsLost(share.gang, name, tuple(ranks), reason) for reason, ranks in lost.items()]
