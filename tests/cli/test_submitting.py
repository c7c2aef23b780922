"""`apply`, `delete` and `wait` against one `berth up`."""

import pytest

from berth.shared.client import api
from tests.support.live import Up, command
from tests.support.objects import RACK, cluster_queue, job, node, pod, topology
from tests.support.run import write
from tests.support.servers import free_port, wait_until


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


@pytest.mark.parametrize("verb", ["apply", "delete", "wait"])
def test_a_namespace_flag_that_the_file_contradicts_is_an_error(up, tmp_path, verb):
    manifest = write(tmp_path / "pod.json", pod("precious", namespace="live"))
    up.run("apply", "-f", manifest)
    result = up.run(verb, "-f", manifest, "-n", "default")
    assert (result.status, "Pod live/precious: metadata.namespace" in result.err) == (2, True)
    assert up.events(key="Pod/live/precious", types=["object.deleted"]) == []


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


def test_input_over_the_limit_is_refused_whole(up, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "MAX_SUBMISSION_BYTES", 2000)
    manifest = write(tmp_path / "many.json", node("first", cpu=0), [pod(f"many-{number}") for number in range(20)])
    result = up.run("apply", "-f", manifest)

    assert (result.status, result.out) == (2, "")
    assert "limit of 2,000 bytes" in result.err
    assert up.events(key="Node//first") == []


def test_a_namespace_flag_is_for_the_objects_that_name_none(up, tmp_path):
    manifest = write(tmp_path / "job.json", job("homeless", run_for="10ms"), node("spare", cpu=0))
    assert up.run("apply", "-f", manifest, "-n", "team").status == 0
    assert up.run("wait", "-f", manifest, "-n", "team", "--timeout", "2m").status == 0
    assert up.states("team") == {"homeless": "Completed"}
    assert up.run("delete", "-f", manifest, "-n", "team").out == "job/homeless deleted\nnode/spare deleted\n"


def test_the_operator_is_warned_of_settings_and_of_what_a_client_submits(tmp_path):
    (tmp_path / "config.yaml").write_text(f"multiKueue: {{origin: a}}\nresources: {{excludeNodeLabels: [{RACK}]}}")
    with Up("--config", tmp_path / "config.yaml") as running:
        receipt = running.apply(topology(), cluster_queue(fairSharing={"weight": 1}))
        assert [each["field"] for each in receipt["warnings"]] == ["spec.fairSharing"]
        for warning in "multiKueue: ignored", f"would drop {RACK}", "spec.fairSharing: ignored":
            wait_until(lambda warning=warning: warning in running.output_since_start, f"the warning {warning!r}")


def test_a_server_is_reached_with_its_token_and_not_without(up, monkeypatch):
    assert "BERTH_TOKEN" in command("get", "nodes", "--server", up.url).err
    monkeypatch.setenv("BERTH_TOKEN", up.token)
    assert command("get", "nodes", "n1", "--server", up.url).status == 0
    assert "no answer from" in command("get", "nodes", "--server", f"http://127.0.0.1:{free_port()}").err
    refusal = command("get", "nodes", "--server", up.url.replace("//", "//me:hunter/2@")).err
    assert "no user or password" in refusal
    assert "hunter" not in refusal


@pytest.mark.parametrize(
    "arguments", ["up --shadow", "up --listen nowhere", "up --tls-key key.pem", "serve bridge", "serve tea", "delete"]
)
def test_bad_usage_exits_with_2(arguments, tmp_path):
    result = command(*arguments.split(), "--data", tmp_path)
    assert (result.status, result.out) == (2, "")
