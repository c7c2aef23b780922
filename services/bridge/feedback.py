"""What `kubectl describe` shows: the PodScheduled condition, and Events."""

import socket
from functools import partial
from uuid import uuid4

from berth.services.bridge.api.client import STRATEGIC, Api
from berth.services.bridge.api.resources import EVENTS, JOBS, JOBSETS, PODS
from berth.services.bridge.chores import Chore, Chores
from berth.services.bridge.live import Live, LivePod
from berth.services.bridge.mirror import Mirror
from berth.services.bridge.record import Record, Wait
from berth.services.bridge.worklist import Worklist
from berth.shared.clock import spell_time
from berth.shared.kube.meta import Key
from berth.shared.shell.runner import race, wall_clock

CONDITIONS_PER_SECOND = 50
EVENTS_PER_SECOND = 20
MAX_UNSENT_EVENTS = 1000
REPEAT_SECONDS = 60  # An object gets one Event of each reason in this time.
MAX_NOTE_BYTES = 1024

_VERSIONS = {each.kind: each.versions[0] for each in (PODS, JOBS, JOBSETS)}


def timestamp() -> str:
    """Now, to the second, as a condition has it."""
    return spell_time(wall_clock()).partition(".")[0] + "Z"


class Feedback:
    def __init__(self, api: Api, mirror: Mirror, record: Record, work: Worklist) -> None:
        self._api, self._mirror, self._record = api, mirror, record
        self._conditions = Chores(work, 2, CONDITIONS_PER_SECOND)
        self._events = Chores(work, 1, EVENTS_PER_SECOND)
        self._told: dict[Key, Wait] = {}

    async def run(self) -> None:
        await race(self._conditions.run(), self._events.run())

    def explain_workload(self, key: Key, workload: Live | None) -> None:
        wait = self._record.wait_of(key)
        if wait is None or workload is None:
            self._told.pop(key, None)
        elif self._told.get(key) != wait:
            self._told[key] = wait
            self.tell(workload, wait.reason, wait.message)

    def explain_pod(self, pod: LivePod, workload: Key) -> None:
        if self._news_for(pod, workload):
            self._conditions.add(Chore(pod.uid, workload, partial(self._set_condition, pod, workload), 0))

    def tell(self, about: Live, reason: str, note: str, *, warning: bool = True) -> None:
        if self._events.backlog < MAX_UNSENT_EVENTS:
            send = partial(self._send, about, reason, note, "Warning" if warning else "Normal")
            self._events.add(Chore((about.uid, reason), about.key, send, REPEAT_SECONDS))

    def _news_for(self, pod: LivePod, workload: Key) -> Wait | None:
        if pod.plan and not pod.lingers:
            return None
        wait = Wait("Binding", pod.trouble) if pod.plan else self._record.wait_of(workload)
        shown = pod.condition("PodScheduled")
        return wait if pod.waits and wait != (shown.reason, shown.message) else None

    async def _set_condition(self, pod: LivePod, workload: Key) -> None:
        """With the reason of the moment, which may have changed while this waited its turn."""
        wait = self._news_for(pod, workload)
        if wait is None or self._mirror.pods.get(pod.key) is not pod:
            return
        condition = {"type": "PodScheduled", "status": "False", "reason": wait.reason, "message": wait.message}
        if pod.condition("PodScheduled").status != "False":
            condition["lastTransitionTime"] = timestamp()
        change = {"metadata": pod.preconditions, "status": {"conditions": [condition]}}
        path = PODS.path("", pod.namespace, pod.name) + "/status"
        self._mirror.pods.refresh(pod, await self._api.call("PATCH", path, change, STRATEGIC))
        if workload == pod.key:
            self.tell(pod, wait.reason, wait.message)

    async def _send(self, about: Live, reason: str, note: str, type: str) -> None:
        kind = about.key.partition("/")[0]
        regarding = {"apiVersion": _VERSIONS[kind], "kind": kind, "namespace": about.namespace, "name": about.name}
        event = {
            "metadata": {"name": f"{about.name[:200].rstrip('.-')}.{uuid4().hex[:16]}"},
            "regarding": regarding | {"uid": about.uid},
            "eventTime": spell_time(wall_clock()),
            "reportingController": "berth",
            "reportingInstance": socket.gethostname(),
            "action": "Scheduling",
            "type": type,
            "reason": reason,
            "note": note.encode()[:MAX_NOTE_BYTES].decode(errors="ignore"),
        }
        await self._api.call("POST", EVENTS.path("", about.namespace), event)
