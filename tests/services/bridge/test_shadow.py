import json

from msgspec import Raw

from berth.services.bridge import shadow
from berth.services.bridge.mirror import Mirror
from berth.services.bridge.record import Record, Wait
from berth.services.bridge.worklist import Worklist
from tests.support.objects import pod

KEY = "Pod/default/p"


def bound_at_once():
    """A pod that another scheduler has bound before Berth has heard of it."""
    work, record = Worklist(), Record()
    pods = Mirror(work).pods
    for version, spec in enumerate(({}, {"nodeName": "a"}), 1):
        seen = pod("p", namespace="default", **spec) | {"status": {"phase": "Pending"}}
        seen["metadata"] |= {"uid": "1", "resourceVersion": str(version)}
        pods.put(Raw(json.dumps(seen)))
    return shadow.Veil(record, work), record, pods[KEY]


async def test_binding_shows_once_berth_has_a_verdict_of_its_own():
    veil, record, live = bound_at_once()
    assert (veil.adjust([live]), live.node) == ([], "")

    record.waits[KEY] = {f"{KEY}#1": Wait("WaitingForQuota", "its queue is full")}
    assert (veil.adjust([]), live.node) == ([KEY], "a")


async def test_binding_shows_in_the_end_without_a_verdict(monkeypatch):
    monkeypatch.setattr(shadow, "VERDICT_SECONDS", 0)
    veil, _, live = bound_at_once()
    assert (veil.adjust([live]), live.node) == ([KEY], "a")
