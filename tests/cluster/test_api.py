"""The client and its watches, against the real API server."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from itertools import count

import pytest

from berth.services.bridge.api import credentials, watch
from berth.services.bridge.api.client import Api, ApiError
from berth.services.bridge.api.resources import SERVICES, Resource
from tests.cluster.control_plane import VERSIONS
from tests.support.objects import flavor, node
from tests.support.servers import wait_until

NODES = Resource("Node", "nodes")


class Names(set):
    """A store that keeps only names, and counts its lists."""

    lists = 0

    def put(self, raw):
        self.add(name := json.loads(bytes(raw))["metadata"]["name"])
        return name

    def remove(self, raw):
        self.discard(self.put(raw))

    def retain(self, keys):
        self.intersection_update(keys)
        self.lists += 1


@asynccontextmanager
async def watching(api, resource):
    names = Names()
    task = asyncio.create_task(watch.Watch(api, resource, names, lambda: None).run())
    try:
        await until(lambda: names.lists)
        yield names
    finally:
        task.cancel()
        await asyncio.wait([task])


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


async def test_list_is_read_in_pages_and_ended_watches_resume_without_another(plane, kube, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    monkeypatch.setattr(watch, "WATCH_SECONDS", 1)
    account = plane.add_reader("pager")
    kube.create(*map(node, "abcde"))

    async with Api(plane.server.kubeconfig(account, token=plane.token(account))) as api, watching(api, NODES) as names:
        assert names == set("abcde")
        await until(lambda: sum(call["stage"] == "ResponseStarted" for call in plane.calls_by(account)) >= 2)
        kube.delete("Node", "a")
        await until(lambda: "a" not in names)

    assert names.lists == 1
    assert sum(call["verb"] == "list" for call in plane.calls_by(account)) == 3


async def test_bookmark_is_no_object_and_needs_no_new_list(plane, kube, monkeypatch):
    class Heard(Api):
        lines = b""

        async def stream(self, target, silence_seconds):
            async for lines in super().stream(target, silence_seconds):
                yield lines
                self.lines += lines

    def is_heard():
        kube.patch("Node", "a", {"metadata": {"annotations": {"beat": str(next(beats))}}})
        return b'"BOOKMARK"' in api.lines

    monkeypatch.setattr(watch, "WATCH_SECONDS", 4)  # The server sends one shortly before it ends a busy watch.
    beats = count()
    kube.create(node("a"))
    async with Heard(plane.reader) as api, watching(api, NODES) as names:
        await until(is_heard)
        kube.create(node("b"))
        await until(lambda: names == {"a", "b"})
    assert names.lists == 1


async def test_watch_from_a_version_that_has_expired_lists_again(plane, kube):
    class Late(Api):
        """Its first watch starts from the beginning of time, after a flavor has gone."""

        is_late = True

        def stream(self, target, silence_seconds):
            if self.is_late:
                self.is_late = False
                kube.delete("ResourceFlavor", "a")
                target = f"{flavors.path()}?watch=1&resourceVersion=1"
            return super().stream(target, silence_seconds)

    flavors = Resource("ResourceFlavor", "resourceflavors", (VERSIONS["ResourceFlavor"],))
    kube.create(flavor("a"), flavor("b"))
    async with Late(plane.reader) as api, watching(api, flavors) as names:
        await until(lambda: names.lists == 2)
        assert names == {"b"}


async def test_kind_that_is_installed_later_is_picked_up(plane, monkeypatch):
    monkeypatch.setattr(watch, "ABSENT_SECONDS", 0.1)
    kind = "WorkloadPriorityClass"
    resource = Resource(kind, "workloadpriorityclasses", (VERSIONS[kind],), optional=True)

    async with Api(plane.reader) as api, watching(api, resource) as names:
        await asyncio.sleep(5 * watch.ABSENT_SECONDS)
        assert (names, names.lists) == (set(), 1)
        await asyncio.to_thread(plane.define, kind)
        plane.admin.create({"kind": kind, "metadata": {"name": "high"}, "value": 1})
        await until(lambda: names == {"high"})


@pytest.mark.parametrize("source", ["file", "plugin"])
async def test_token_that_is_no_longer_accepted_is_renewed(plane, tmp_path, source):
    token = tmp_path / "token"
    script = f"import json; print(json.dumps({{'status': {{'token': open({str(token)!r}).read()}}}}))"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}
    user = {"tokenFile": str(token)} if source == "file" else {"exec": plugin}
    token.write_text("expired-token")

    async with Api(plane.server.kubeconfig(source, **user)) as api:
        with pytest.raises(ApiError) as refusal:
            await api.call("GET", NODES.path())
        assert refusal.value.status == 401

        token.write_text(plane.token("reader"))
        assert json.loads(await api.call("GET", NODES.path()))["kind"] == "NodeList"


async def test_token_is_renewed_when_it_expires_and_before_any_call_fails(plane, tmp_path):
    def grant(account, expiry):
        answer.write_text(json.dumps({"status": {"token": plane.token(account), "expirationTimestamp": expiry}}))

    answer = tmp_path / "answer"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [str(answer)]}
    grant(plane.add_reader("expired"), "2020-01-01T00:00:00Z")
    async with Api(plane.server.kubeconfig("expiring", exec=plugin)) as api:
        grant(plane.add_reader("renewed"), "2100-01-01T00:00:00Z")
        await api.call("GET", NODES.path())

    await until(lambda: plane.calls_by("renewed"))
    assert not plane.calls_by("expired")


async def test_throttled_calls_wait_and_succeed(plane):
    account = plane.add_reader("throttled")
    limited = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    level = {"metadata": {"name": account}, "spec": {"type": "Limited", "limited": limited}}
    subject = {"kind": "ServiceAccount", "serviceAccount": {"name": account, "namespace": "berth-system"}}
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True, "namespaces": ["*"]}
    rules = [{"subjects": [subject], "resourceRules": [anything]}]
    spec = {"priorityLevelConfiguration": {"name": account}, "matchingPrecedence": 10, "rules": rules}
    plane.admin.create({"kind": "PriorityLevelConfiguration", **level})
    plane.admin.create({"kind": "FlowSchema", "metadata": {"name": account}, "spec": spec})

    async with Api(plane.server.kubeconfig(account, token=plane.token(account))) as api, asyncio.timeout(120):
        while not any(call["responseStatus"]["code"] == 429 for call in plane.calls_by(account)):
            answers = await asyncio.gather(*(api.call("GET", "/api/v1/namespaces") for _ in range(8)))
            assert {json.loads(answer)["kind"] for answer in answers} == {"NamespaceList"}


async def test_client_that_may_not_write_sends_no_write_whatever_its_rights(plane, kube):
    service = {"metadata": {"name": "s"}, "spec": {"clusterIP": "None"}}
    async with Api(plane.kubeconfig) as api:
        with pytest.raises(ApiError, match="may not write"):
            await api.call("POST", SERVICES.path("", kube.namespace), service)
    assert not kube.list("Service")


async def test_pod_uses_its_service_account(plane, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_bytes(plane.server.certificate.read_bytes())
    (tmp_path / "token").write_text(plane.token("berth"))
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.server.url.rpartition(":")[2])

    async with Api(None) as api:
        assert json.loads(await api.call("GET", NODES.path()))["kind"] == "NodeList"
        with pytest.raises(ApiError, match="cannot list resource"):
            await api.call("GET", "/api/v1/secrets")
