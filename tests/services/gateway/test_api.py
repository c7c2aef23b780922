"""The HTTP API of one `berth up`. Each test keeps to a namespace of its own."""

import asyncio
import http.client
import json
import re
import stat
import urllib.request
from urllib.parse import urlsplit

import pytest

from berth.shared.client import Refused, api, connect
from tests.support.live import Up
from tests.support.objects import as_list, at, device_class, job, node, pod


@pytest.fixture(scope="module")
def up():
    with Up() as running:
        running.apply(node("n1", cpu=1000, allocatable={"pods": 1000}))
        yield running


@pytest.fixture
def namespace(request):
    return re.sub("[^a-z]+", "-", request.node.name)[5:55].strip("-")


def outcomes(receipt):
    return [change["outcome"] for change in receipt["objects"]]


def applied(up, namespace):
    return up.events(namespace=namespace, types=["object.applied"])


def unnamed(namespace):
    return job(namespace=namespace) | {"metadata": {"generateName": "sweep-", "namespace": namespace}}


def raw(up, method, path, headers=None):
    """A response with no redirect followed and no body sent."""
    connection = http.client.HTTPConnection(urlsplit(up.url).netloc, timeout=60)
    connection.request(method, path, headers=headers or {})
    return connection.getresponse()


def test_an_applied_workload_shows_at_once_and_its_event_says_who_caused_it(up, namespace):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    headers = {"Berth-User": "ada", "traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    receipt = up.apply(pod(namespace=namespace), headers=headers)

    assert list(up.states(namespace)) == ["p"]
    (event,) = applied(up, namespace)
    assert (event["seq"], event["by"], event["trace"]) == (receipt["seq"], "token (ada)", trace)


def test_an_unchanged_object_writes_no_event_and_gets_the_same_seq(up, namespace):
    first, again = up.apply(pod(namespace=namespace)), up.apply(pod(namespace=namespace))
    changed = up.apply(pod(namespace=namespace, labels={"a": "b"}))

    assert outcomes(first) + outcomes(again) + outcomes(changed) == ["created", "unchanged", "configured"]
    assert first["seq"] == again["seq"] < changed["seq"]
    assert len(applied(up, namespace)) == 2


def test_a_heartbeat_writes_no_event(up):
    def beating(time):
        made = node("beating", cpu=0)
        made["status"]["conditions"] = [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]
        return made

    up.apply(beating("2026-01-01T00:00:00Z"))
    assert outcomes(up.apply(beating("2026-01-01T00:00:10Z"))) == ["unchanged"]
    assert len(up.events(key="Node//beating", types=["object.applied"])) == 1


def test_a_late_retry_does_not_bring_back_what_was_deleted_since(up, namespace):
    first = up.apply(pod(namespace=namespace), headers={"Idempotency-Key": "one"})
    up.ask("delete", pod(namespace=namespace))
    retry = up.apply(pod(namespace=namespace), headers={"Idempotency-Key": "one"})

    assert retry["seq"] == first["seq"]
    assert len(applied(up, namespace)) == 1
    assert up.states(namespace) == {"p": "Deleted"}


def test_a_generated_name_is_the_same_for_a_retry_and_new_for_a_new_request(up, namespace):
    ids = [{}, {}, {"Idempotency-Key": "a"}, {"Idempotency-Key": "a"}, {"Idempotency-Key": "b"}]
    names = [up.apply(unnamed(namespace), headers=each)["objects"][0]["name"] for each in ids]

    assert [names.index(name) for name in names] == [0, 0, 2, 2, 4]
    assert len(applied(up, namespace)) == 3


def test_an_object_that_is_to_arrive_later_is_scheduled_once_and_can_be_called_off(up, namespace):
    later = at("1h", pod(namespace=namespace))
    assert outcomes(up.apply(later)) + outcomes(up.apply(later)) == ["scheduled", "unchanged"]
    assert outcomes(up.ask("delete", later)) + outcomes(up.apply(later)) == ["deleted", "scheduled"]


def test_of_two_copies_in_one_request_the_last_counts_whatever_exists(up, namespace):
    old, new = pod(namespace=namespace, labels={"v": "1"}), pod(namespace=namespace, labels={"v": "2"})
    up.apply(old)
    up.apply(new, old)
    assert applied(up, namespace)[-1]["object"]["metadata"]["labels"] == {"v": "1"}


async def test_the_same_object_from_many_clients_at_once_is_logged_once(up, namespace):
    async with connect(up.url, up.token) as client:
        receipts = await asyncio.gather(*(client.apply(pod(namespace=namespace)) for _ in range(20)))
    assert sorted(each.objects[0].outcome for each in receipts) == ["created"] + ["unchanged"] * 19
    assert len(applied(up, namespace)) == 1


def test_delete_needs_only_a_name_and_spares_an_object_with_another_uid(up, namespace):
    up.apply(pod(namespace=namespace))
    named = {"kind": "Pod", "metadata": {"name": "p", "namespace": namespace}}
    other = {"kind": "Pod", "metadata": named["metadata"] | {"uid": "another"}}
    assert [outcomes(up.ask("delete", each)) for each in (other, named, named)] == [["absent"], ["deleted"], ["absent"]]


def test_one_invalid_object_refuses_the_whole_request(up, namespace):
    status, refusal = up.http("/api/v1/apply", as_list(pod(namespace=namespace), pod("bad", cpu="lots")))

    (error,) = refusal["errors"]
    assert (status, error["kind"], error["name"]) == (400, "Pod", "bad")
    assert error["field"].startswith("spec.containers[0].resources.requests")
    assert applied(up, namespace) == []


@pytest.mark.parametrize("verb", ["apply", "delete"])
@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"{}", b"\xff", b'{"a":' * 100_000, b'{"kind": "List", "items": 1}'], ids=range(7)
)
def test_a_malformed_body_is_refused(up, verb, body):
    status, refusal = up.http(f"/api/v1/{verb}", body)
    assert (status, refusal["code"]) == (400, "invalid")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("pods?at=yesterday", 400),
        ("pods?at=999999999", 404),
        ("pods?selector=a%3D%3D%3Db", 400),
        ("pods?namespaec=a", 400),
        ("events?after=-1", 400),
        ("events?types=gang.plcaed", 400),
        ("why?key=Job/default/unheard-of", 404),
        ("why?key=nonsense", 400),
        ("nothing", 404),
    ],
)
def test_a_bad_question_gets_a_refusal(up, path, status):
    answer = up.http(f"/api/v1/{path}")
    assert answer[0] == status
    assert answer[1]["errors"][0]["message"]


def test_a_request_over_the_limit_is_refused_before_its_body_is_read(up):
    headers = {"Authorization": f"Bearer {up.token}", "Content-Length": str(api.MAX_SUBMISSION_BYTES + 1)}
    assert raw(up, "POST", "/api/v1/apply", headers).status == 413


def test_a_runaway_selector_is_refused_in_the_log_before_its_object(up):
    runaway = "cel.bind(a, 'xxxxxxxx', " + "cel.bind(a, a+a+a+a+a+a+a+a, " * 9 + "size(a) > 0" + ")" * 10
    seq = up.apply(device_class("runaway", runaway))["seq"]
    assert [event["type"] for event in up.events(after=seq - 2, limit=2)] == ["selector.refused", "object.applied"]


def test_environment_values_reach_no_event(up, namespace):
    secretive = pod(namespace=namespace)
    secretive["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    up.apply(secretive)
    up.await_states(namespace, p="Running")
    assert "hunter2" not in json.dumps(up.events())


def test_only_health_checks_need_no_token(up):
    guarded = ["/", "/metrics", "/api/v1/stream", "/api/v1/openapi.json", *(call.path for call in api.CALLS.values())]
    assert {up.http(path, token=token)[0] for path in guarded for token in ("", "wrong")} == {401}
    assert [up.http(path, token="") for path in ("/healthz", "/readyz")] == [(200, "ok\n")] * 2


def test_the_read_only_token_reads_and_cannot_write(up, namespace):
    token = (up.data / "read-token").read_text().strip()
    assert [up.http(path, token=token)[0] for path in ("/api/v1/nodes", "/metrics")] == [200, 200]
    assert [up.http(call.path, pod(namespace=namespace), token=token)[0] for call in api.WRITES] == [403, 403]


def test_tokens_are_private_and_never_printed(up):
    for name in ("token", "read-token"):
        assert stat.S_IMODE((up.data / name).stat().st_mode) == 0o600
        assert (up.data / name).read_text().strip() not in up.output


def test_the_link_signs_a_browser_in_to_read(up):
    link = up.ready_line.split()[-1].removeprefix(up.url)
    response = raw(up, "GET", link)
    cookie = {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}

    assert (response.status, response.headers["Location"]) == (303, "/")
    assert "HttpOnly" in response.headers["Set-Cookie"]
    assert raw(up, "GET", "/api/v1/nodes", cookie).status == 200
    assert raw(up, "POST", "/api/v1/apply", cookie).status == 403
    assert raw(up, "GET", link.replace("pass=", "pass=9")).status == 401


def test_pages_of_events_join_up_without_gap_or_repeat(up):
    head, seqs, page = up.ask("status")["seq"], [], {"after": 0}
    while page["after"] < head:
        page = up.ask(f"events?after={page['after']}&limit=7")
        seqs += [event["seq"] for event in page["events"]]
    assert seqs[:head] == list(range(1, head + 1))


def test_the_stream_resumes_after_the_last_id_and_brings_news(up, namespace):
    old = up.apply(pod("old", namespace=namespace))["seq"]
    url = f"{up.url}/api/v1/stream?namespace={namespace}&types=object.applied"
    headers = {"Authorization": f"Bearer {up.token}", "Last-Event-ID": str(old)}
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=60) as stream:
        up.apply(pod("new", namespace=namespace))
        pages = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
        first = next(event for page in pages for event in page["events"])
    assert first["object"]["metadata"]["name"] == "new"


async def test_the_client_submits_follows_and_hears_refusals(up, namespace):
    async with connect(up.url, up.token) as client, asyncio.timeout(120):
        receipt = await client.apply(job(namespace=namespace, run_for="10ms"))
        async for event in client.follow(receipt.seq, key=f"Job/{namespace}/j"):
            if event.get("state") == "Completed":
                break
        assert [(row.phase, row.node) for row in await client.pods(namespace=namespace)] == [("Succeeded", "n1")]
        with pytest.raises(Refused, match="lots"):
            await client.apply(pod(cpu="lots"))


def test_a_past_moment_shows_what_was_so_then(up, namespace):
    up.apply(pod(namespace=namespace))
    up.await_states(namespace, p="Running")
    then = up.ask("status")["seq"]
    up.ask("delete", pod(namespace=namespace))

    assert up.states(namespace) == {"p": "Deleted"}
    assert up.ask(f"workloads?namespace={namespace}&at={then}")["workloads"][0]["state"] == "Running"


@pytest.mark.parametrize("name", ["openapi", "asyncapi", "schemas"])
def test_generated_documents_refer_only_to_what_they_define(up, name):
    document = up.ask(f"{name}.json")
    references = set(re.findall(r'"\$ref": "#/([^"]+)"', json.dumps(document)))
    assert any(each.endswith("/GangPlaced") for each in references)
    for reference in references:
        found = document
        for step in reference.split("/"):
            found = found[step]


def test_every_documented_read_answers(up):
    paths = up.ask("openapi.json")["paths"]
    simple = [path for path, methods in paths.items() if "get" in methods and not path.endswith(("why", "stream"))]
    assert {path: up.http(path)[0] for path in simple} == {call.path: 200 for call in api.READS if call is not api.WHY}
