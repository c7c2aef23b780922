"""Pods that are workloads themselves: a bare Pod, or the members of one of Kueue's pod groups."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from berth.services.orchestration.draft import Draft
from berth.services.orchestration.gangs import Applicant, Gang, Order, terms_of
from berth.services.orchestration.pod_sets import bare_pod_sets
from berth.services.orchestration.shapes import gate_on
from berth.shared.edge.jobs import POD_DEADLINE, SCHEDULER_NAME, controller_of, has_ended, number_in
from berth.shared.edge.roster import Entry
from berth.shared.events.base import GangId
from berth.shared.events.edge import PodsEnded, PodsStarted
from berth.shared.events.orchestration import POD_GROUP, WorkloadChanged, WorkloadState
from berth.shared.kube.meta import Key, key_of
from berth.shared.kube.pods import Pod
from berth.shared.kube.well_known import KUEUE, POD_GROUP_LABEL, POD_GROUP_SIZE

_INDEX_LABEL_NAME = KUEUE + "pod-group-pod-index-label"
_INDEX_LABEL = KUEUE + "pod-group-pod-index"


def applicant_of(key: Key, pod: Pod) -> Key:
    group = pod.metadata.labels.get(POD_GROUP_LABEL)
    return key_of(POD_GROUP, pod.metadata.namespace, group) if group else key


def _would_come_back(bound: Pod) -> bool:
    """Evicting it gains nothing, since its own scheduler, DaemonSet or kubelet puts it straight back."""
    return bound.spec.scheduler_name != SCHEDULER_NAME or controller_of(bound)[0].startswith(("DaemonSet/", "Node/"))


def _incomplete(total: int) -> str:
    """Without a running count, which every arrival would have to log again for every member."""
    return f"its pod group waits until all of its {total} pods exist and may be scheduled"


class _Roll(NamedTuple):
    """What the pods of a group must agree on."""

    total: int
    queue: str


class Member(Entry):
    def __init__(self, key: Key, pod: Pod, born: int, order: Order, real: bool, group: "Pods") -> None:
        super().__init__(key, pod.metadata.uid, born)
        self.order, self.group = order, group
        self.real = real  # In a cluster, where a pod cannot run twice.
        self.status: WorkloadChanged | None = None
        self.ending: tuple[WorkloadState, str] | None = None
        self.gang: Gang | None = None  # That has a slot for it, or asks for one.
        self.running = False
        self.displaced = False  # It was stopped, so the node that it names no longer holds.
        self.update(pod)

    def update(self, pod: Pod) -> None:
        self.pod = pod
        if has_ended(pod):
            self.end(pod.status.phase, "")

    def announced(self, status: WorkloadChanged) -> None:
        self.status = status

    def end(self, phase: str, reason: str) -> None:
        if self.ending is None:
            self.ending = ("Completed", "") if phase == "Succeeded" else ("Failed", reason or "its pod failed")

    @property
    def is_bound(self) -> bool:
        return bool(self.pod.spec.node_name) and not self.displaced

    @property
    def hold(self) -> str:
        """Why no room is to be found for it."""
        if self.pod.metadata.deletion_timestamp or (self.real and self.displaced):
            return "it is being deleted"
        return self.pod.fault or gate_on(self.pod.spec, self.real)

    @property
    def roll(self) -> _Roll:
        metadata = self.pod.metadata
        return _Roll(number_in(metadata.annotations, POD_GROUP_SIZE), terms_of(metadata).local_queue)

    @property
    def rank(self) -> tuple[int, Order]:
        metadata = self.pod.metadata
        return number_in(metadata.labels, metadata.annotations.get(_INDEX_LABEL_NAME, _INDEX_LABEL)), self.order


class Pods(Applicant):
    """A bare Pod is a group of one."""

    def __init__(self, key: Key, born: int) -> None:
        super().__init__(key, born)
        self.members: dict[str, Member] = {}  # By name.
        self._seats: dict[GangId, dict[str, list[Member | None]]] = {}  # By pod set and rank.
        self._news: dict[Member, None] = {}  # Those whose status may not be the one that is logged.
        self._standing: object = None  # All of the group that its members' statuses went by at the last review.
        self._awaited: _Roll | None = None  # Set while it waits for more pods.

    def put(self, member: Member) -> None:
        """It has arrived or changed."""
        self.members[member.pod.metadata.name] = member
        self._news[member] = None

    def remove(self, member: Member) -> None:
        del self.members[member.pod.metadata.name]
        self._news.pop(member, None)

    def requested(self, gang: Gang, decided_at: int) -> None:
        self.gangs[gang.id] = gang
        seats = self._seats[gang.id] = {}
        for pod_set in gang.request.pod_sets:
            ranks = seats[pod_set.name] = []
            for name in pod_set.pods:
                member = self.members.get(name)
                if member and member.born <= decided_at:
                    member.gang, self._news[member] = gang, None
                    ranks.append(member)
                else:
                    ranks.append(None)

    def disown_gangs(self) -> None:
        """Without its seats it is in no cycle with its members, and is freed at once."""
        super().disown_gangs()
        for gang in self.gangs:
            del self._seats[gang]

    def withdrawn(self, gang: Gang) -> None:
        self.gangs.pop(gang.id, None)
        for member in self._holders(gang):
            member.displaced |= member.running or (gang.bound and gang.placed)
            member.gang, member.running, self._news[member] = None, False, None

    def vacated(self, gang: Gang) -> None:
        self.gangs.pop(gang.id, None)
        for member in self._holders(gang):
            self._unseat(member, gang)
        del self._seats[gang.id]

    def slots_vacated(self, gang: Gang, pod_set: str, ranks: Sequence[int]) -> None:
        for rank in ranks:
            if (member := self._seats[gang.id][pod_set][rank]) and member.gang is gang:
                self._unseat(member, gang)

    def pods_changed(self, gang: Gang, event: PodsStarted | PodsEnded) -> bool:
        seats = self._seats[gang.id][event.pod_set]
        for rank in event.ranks:
            if member := seats[rank]:
                self._news[member] = None
                if isinstance(event, PodsEnded):
                    self._note_end(member, gang, event)
                elif member.gang is gang:
                    member.running = True
                else:
                    member.displaced = True
        return True

    def _note_end(self, member: Member, gang: Gang, event: PodsEnded) -> None:
        if event.phase != "Evicted" or event.reason == POD_DEADLINE:
            member.end(event.phase, event.reason)
        elif member.gang is gang and (gang.bound or member.real):
            member.end("Failed", event.reason)
        elif member.gang is gang:
            self.setback = event.reason
        if member.gang is gang:
            member.running = False

    def _unseat(self, member: Member, gang: Gang) -> None:
        member.gang, member.running, self._news[member] = None, False, None
        if gang.bound:
            member.end("Failed", "its pod is gone from its node")

    def _holders(self, gang: Gang) -> Iterator[Member]:
        return (each for seats in self._seats[gang.id].values() for each in seats if each and each.gang is gang)

    def review(self, draft: Draft) -> None:
        if self.gangs and (doomed := self.gangs_to_give_up()):
            draft.withdraw(doomed, self.setback)
            return
        waiting = None
        for gang in self.gangs.values():
            if gang.waits:
                waiting = gang
            elif gang.placed and all(each.ending or not self._has(each) for each in self._holders(gang)):
                draft.withdraw([gang], "its pods have ended")
        if self._awaited and self._is_still_short(self._awaited):
            self._announce(draft, _incomplete(self._awaited.total))
            return
        self._awaited = None
        needy = [each for each in self.members.values() if not each.ending and each.gang in (None, waiting)]
        self._announce(draft, self._ask(draft, needy, waiting) if needy or waiting else "")

    def _is_still_short(self, awaited: _Roll) -> bool:
        """It looks only at the members that are new, so that a group that arrives pod by pod takes linear time."""
        is_alike = all(each.roll == awaited and not each.is_bound for each in self._news)
        return is_alike and not self.gangs and len(self.members) < awaited.total

    def _announce(self, draft: Draft, hold: str) -> None:
        standing = hold, self.setback, [gang.id for gang in self.gangs.values() if gang.placed]
        members = self._news if standing == self._standing else self.members.values()
        self._standing, self._news = standing, {}
        for member in sorted(filter(self._has, members), key=attrgetter("born")):
            if (status := self._status(member, hold)) != member.status:
                draft.events.append(status)
                self._news[member] = None

    def _has(self, member: Member) -> bool:
        return self.members.get(member.pod.metadata.name) is member

    def _ask(self, draft: Draft, needy: list[Member], waiting: Gang | None) -> str:
        """Returns why the group as a whole is held, if it is."""
        bound = [each for each in needy if each.is_bound]
        unbound = [each for each in needy if not each.is_bound and not each.hold]
        unbound, hold = self._quorum(unbound) if unbound else ([], "")
        if self.backs_off(draft.now):
            unbound = []
        pod_sets = bare_pod_sets(draft, [each.pod for each in unbound], bound=False) if unbound else ()
        is_asked_for = waiting and unbound and set(self._holders(waiting)) == set(unbound)
        if waiting and is_asked_for and waiting.asks(pod_sets, terms_of(unbound[0].pod.metadata)):
            unbound = []
        elif waiting:
            draft.withdraw([waiting], "its pods have changed")
        joins = next((gang.id for gang in self.gangs.values() if not gang.waits), "") if self.gangs else ""
        if bound:
            pods = [each.pod for each in bound]
            foreign = any(map(_would_come_back, pods))
            pinned = bare_pod_sets(draft, pods, bound=True)
            gang = draft.request(self.key, pinned, bound[0].order, terms_of(pods[0].metadata), protected=foreign)
            joins = joins or gang
        if unbound:
            order = min([each.order for each in unbound])
            draft.request(self.key, pod_sets, order, terms_of(unbound[0].pod.metadata), joins=joins)
        return hold

    def _quorum(self, unbound: list[Member]) -> tuple[list[Member], str]:
        """Those that make the group whole, by rank, and why any others wait. A failed member is to be replaced."""
        if not self.key.startswith(POD_GROUP):
            return unbound, ""
        roll, *others = {each.roll for each in unbound}
        if others:
            differing = "queue" if any(each.queue != roll.queue for each in others) else POD_GROUP_SIZE
            return [], f"the pods of its group differ in their {differing}"
        total, candidates = roll.total or len(self.members), set(unbound)
        settled = sum(self._is_settled(each) for each in self.members.values() if each not in candidates)
        runs = any(not gang.waits for gang in self.gangs.values())
        if settled + len(unbound) < total and not runs:
            self._awaited = roll
            return [], _incomplete(total)
        chosen = sorted(unbound, key=lambda each: each.order)[: max(0, total - settled)]
        hold = f"its pod group has all of its {total} pods already" if len(chosen) < len(unbound) else ""
        return sorted(chosen, key=lambda each: each.rank), hold

    @staticmethod
    def _is_settled(member: Member) -> bool:
        if member.ending:
            return member.ending[0] == "Completed"
        return member.is_bound or (member.gang is not None and not member.gang.waits)

    def _status(self, member: Member, group_hold: str) -> WorkloadChanged:
        if member.ending:
            return WorkloadChanged(member.key, *member.ending)
        if member.pod.fault:
            return WorkloadChanged(member.key, "Rejected", member.pod.fault)
        if member.running or (member.is_bound and (member.gang is None or member.gang.bound)):
            return WorkloadChanged(member.key, "Running")
        if member.gang and member.gang.placed:
            return WorkloadChanged(member.key, "Pending", self.setback)
        return WorkloadChanged(member.key, "Pending", member.hold or group_hold or self.setback)
