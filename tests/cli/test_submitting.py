"""`apply`, `delete` and `wait` against one `berth up`."""

import pytest

from berth.shared.client import api
from tests.support.live import Up, command
from tests.support.objects import job, node, pod
from tests.support.run import write
from tests.support.servers import free_port


@pytest.fixture(scope="module")
def up():
    with Up() as running:
        running.apply(node(cpu=100))
        yield running


def test_a_job_is_applied_waited_for_and_deleted(up, tmp_path):
    manifest = write(tmp_path / "job.json", job("short", run_for="10ms"))
    assert up.run("apply", "-f", manifest).out == "job/short created\n"
    assert up.run("apply", "-f", manifest).out == "job/short unchanged\n"
    assert up.run("wait", "job/short", "--timeout", "2m").out == "job/short Completed\n"
    assert up.run("delete", "job", "short").out == "job/short deleted\n"
    assert up.run("delete", "-f", manifest)[:2] == (0, "job/short absent\n")
    assert [up.run("delete", "job/short", *flags).status for flags in ([], ["--ignore-not-found"])] == [1, 0]


def test_delete_does_not_pass_over_a_namespace_that_its_file_contradicts(up, tmp_path):
    manifest = write(tmp_path / "pod.json", pod("precious"))
    up.run("apply", "-f", manifest)
    assert up.run("delete", "-f", manifest, "-n", "scratch").status == 2
    assert up.events(key="Pod/default/precious", types=["object.deleted"]) == []


def test_wait_fails_as_soon_as_a_job_does_and_gives_up_in_time(up):
    up.apply(job("doomed", run_for="10ms", fail_first=1, spec={"backoffLimit": 0}), pod("huge", cpu=1000))
    assert "Job default/doomed is Failed" in up.run("wait", "job/doomed", "--timeout", "2m").err
    assert "gave up waiting" in up.run("wait", "pod/huge", "--for", "running", "--timeout", "100ms").err


def test_each_apply_generates_a_new_name_unless_it_is_a_retry(up, tmp_path):
    manifest = write(tmp_path / "job.json", job() | {"metadata": {"generateName": "sweep-"}})
    flags = [], [], ["--request-id", "a"], ["--request-id", "a"]
    names = [up.run("apply", "-f", manifest, *each).out.split()[0] for each in flags]
    assert [names.index(name) for name in names] == [0, 1, 2, 2]


def test_bad_input_applies_nothing(up, tmp_path):
    good, bad = write(tmp_path / "good.json", pod("good")), write(tmp_path / "bad.json", pod("bad", cpu="lots"))
    result = up.run("apply", "-f", good, "-f", bad)

    assert (result.status, result.out) == (2, "")
    assert all(part in result.err for part in (bad, "Pod default/bad", "resources.requests", "lots"))
    assert up.events(key="Pod/default/good") == []


def test_input_over_the_limit_goes_in_several_requests_with_the_cluster_first(up, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "MAX_SUBMISSION_BYTES", 2000)
    manifest = write(tmp_path / "many.json", [pod(f"many-{number}") for number in range(20)], node("last", cpu=0))
    result = up.run("apply", "-f", manifest)

    assert result.out.splitlines() == ["node/last created", *(f"pod/many-{number} created" for number in range(20))]
    assert "another request" in result.err


def test_a_server_is_reached_with_its_token_and_not_without(up, monkeypatch):
    assert "BERTH_TOKEN" in command("get", "nodes", "--server", up.url).err
    monkeypatch.setenv("BERTH_TOKEN", up.token)
    assert command("get", "nodes", "n1", "--server", up.url).status == 0
    assert "no answer from" in command("get", "nodes", "--server", f"http://127.0.0.1:{free_port()}").err


@pytest.mark.parametrize(
    "arguments", ["up --shadow", "up --listen nowhere", "up --tls-key key.pem", "serve bridge", "serve tea", "delete"]
)
def test_bad_usage_exits_with_2(arguments, tmp_path):
    result = command(*arguments.split(), "--data", tmp_path)
    assert (result.status, result.out) == (2, "")
