"""Whole systems: real processes, NATS and PostgreSQL."""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import ExitStack

import nats
import pytest

from tests.support.live import Up, command
from tests.support.objects import as_list, job, jobset, node, pod, stage
from tests.support.programs import ROOT, run
from tests.support.run import write
from tests.support.servers import BERTH, Berth, Nats, Process, berth, free_port, wait_until

TRAINING = jobset(
    "train",
    stage("prepare", run_for="50ms"),
    stage("worker", 4, gpus=2, run_for="50ms", after={"prepare": "Complete"}),
)


@pytest.fixture(scope="module")
def stack(shared_postgres, tmp_path_factory):
    """Each service in a process of its own. Only inventory is given the settings."""
    folder = tmp_path_factory.mktemp("stack")
    (folder / "config.yaml").write_text("resources: {excludeNodeLabels: [noise]}")
    flags = {
        "journal": ["--database", shared_postgres.new_database()],
        "gateway": ["--data", folder],
        "inventory": ["--config", folder / "config.yaml"],
    } | {name: [] for name in ("orchestration", "accounting", "allocation", "simulator")}
    with ExitStack() as processes:
        server = processes.enter_context(Nats())
        services = [Berth("serve", name, "--nats", server.url, *extra) for name, extra in flags.items()]
        for service in services:
            processes.callback(service.spawn().close)
        for service in services:
            service.wait_ready()
        nodes = [node(name, cpu=32, gpus=4, labels={"noise": "x"}) for name in ("n1", "n2")]
        assert command("apply", "-f", write(folder / "nodes.json", nodes), "--nats", server.url).status == 0
        yield server.url, folder


async def request(client, name, body):
    return json.loads((await client.request(f"berth.api.{name}", json.dumps(body).encode(), timeout=60)).data)


async def test_a_plain_nats_client_follows_a_jobset_to_completion_across_separate_processes(stack):
    url, _ = stack
    async with await nats.connect(url) as client, asyncio.timeout(120):
        feed = await client.subscribe("berth.events.>")
        receipt = await request(client, "apply", TRAINING)
        events = []
        while not any(event.get("state") == "Completed" for event in events):
            events += json.loads((await feed.next_msg(timeout=120)).data)["events"]
        retry = await request(client, "apply", TRAINING)
        resumed = await request(client, "events", {"after": receipt["seq"]})

    later = [event for event in events if event["seq"] > receipt["seq"]]
    assert [event["stage"] for event in later if event["type"] == "stage.started"] == ["prepare", "worker"]
    assert retry["seq"] == receipt["seq"]
    assert resumed["events"][: len(later)] == later
    pods = json.loads(berth("get", "pods", "jobset/train", "-o", "json", "--nats", url))["pods"]
    assert [row["phase"] for row in pods] == ["Succeeded"] * 5
    assert "is whole" in berth("verify", "--nats", url)


async def test_a_plain_nats_client_is_told_what_is_wrong(stack):
    async with await nats.connect(stack[0]) as client:
        refusal = await request(client, "apply", as_list(pod("fine"), pod("bad", cpu="lots")))
        garbled = json.loads((await client.request("berth.api.apply", b"\xff{", timeout=60)).data)
        assert (await request(client, "events", {"key": "Pod/default/fine"}))["events"] == []
    assert [error["name"] for error in refusal["errors"]] == ["bad"]
    assert garbled["code"] == "invalid"


async def test_apply_puts_no_environment_value_on_the_bus(stack, tmp_path):
    secretive = pod("secretive")
    secretive["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    async with await nats.connect(stack[0]) as client:
        requests = await client.subscribe("berth.api.apply")
        await client.flush()
        berth("apply", "-f", write(tmp_path / "pod.json", secretive), "--nats", stack[0])
        sent = (await requests.next_msg(timeout=60)).data
    assert b"secretive" in sent
    assert b"hunter2" not in sent


def test_settings_that_any_service_is_given_take_effect(stack):
    def labels():
        return command("get", "nodes", "n1", "-o", "json", "--nats", stack[0]).json["nodes"][0]["labels"]

    wait_until(lambda: "noise" not in labels())


def test_input_larger_than_a_nats_message_is_applied_and_listed(stack, tmp_path):
    padding = {f"example.com/label-{number}": "x" * 60 for number in range(40)} | {"size": "tiny"}
    nodes = write(tmp_path / "nodes.json", [node(f"tiny-{number}", cpu=0, labels=padding) for number in range(400)])
    assert command("apply", "-f", nodes, "--nats", stack[0]).status == 0
    listing = ("get", "nodes", "-l", "size=tiny", "-o", "json", "--nats", stack[0])
    wait_until(lambda: len(command(*listing).json["nodes"]) == 400)


def test_a_standby_gateway_hands_writes_to_the_leader(stack, tmp_path):
    with Berth("serve", "gateway", "--nats", stack[0], "--data", tmp_path / "data"):
        manifest = write(tmp_path / "job.json", job("forwarded", run_for="10ms"))
        assert command("apply", "-f", manifest, "--data", tmp_path / "data").out == "job/forwarded created\n"
        assert command("wait", "-f", manifest, "--timeout", "2m", "--data", stack[1]).status == 0


def test_the_examples_in_the_docs_run(stack, tmp_path, monkeypatch):
    over_nats, data = stack
    over_http, token = ((data / name).read_text().strip() for name in ("address", "token"))
    monkeypatch.setenv("BERTH_TOKEN", token)
    bare, typed = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    for number, (example, url) in enumerate([(bare, over_nats), (typed, over_nats), (typed, over_http)]):
        manifest = write(tmp_path / "job.json", job(f"documented-{number}", run_for="10ms"))
        assert "Completed" in run(sys.executable, "-c", example, url, manifest, timeout=120)


def test_after_kill_9_and_a_wiped_nats_store_everything_acknowledged_is_back_in_place(nats_server):
    with Up("--nats", nats_server.url) as up:
        up.apply([node(f"n{number}", cpu=4) for number in range(3)], [pod(f"p{number}") for number in range(8)])
        up.await_states(**{f"p{number}": "Running" for number in range(8)})
        before, token = up.ask("pods")["pods"], up.token
        receipt = up.apply(pod("last"), headers={"Idempotency-Key": "last"})
        up.kill()
        nats_server.wipe()
        nats_server.start()
        up.start()

        up.await_states(last="Running")
        assert up.ask("pods")["pods"][:-1] == before
        assert up.token == token
        assert up.apply(pod("last"), headers={"Idempotency-Key": "last"})["seq"] == receipt["seq"]
        assert up.run("verify").status == 0


def test_up_keeps_a_second_one_out_stops_cleanly_and_leaves_a_record(tmp_path):
    with Up() as up:
        up.apply(node(), job(run_for="10ms"))
        up.await_states(j="Completed")
        second = subprocess.run([BERTH, "up", "--data", up.data], capture_output=True, text=True, timeout=120)
        assert (second.returncode, "already running" in second.stderr) == (1, True)
        live = up.run("replay", "-o", "json").json

        assert up.terminate() == 0
        assert "Traceback" not in up.output
        assert "no Berth is running" in up.run("get", "pods").err
        assert "is the log of a simulated cluster" in up.run("up", "--kubeconfig", tmp_path / "absent").err
        recorded = command("replay", "-o", "json", "--record", up.data / "log.db").json
        assert (recorded["workloads"], recorded["pods"]) == (live["workloads"], live["pods"])


def test_with_no_settings_it_listens_on_the_loopback_and_commands_find_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with Berth("up") as up:
        assert " http://127.0.0.1:" in up.ready_line
        assert command("get", "nodes", "-o", "json").json == {"nodes": []}


def test_https_needs_a_certificate_that_the_client_trusts(tmp_path):
    certificate, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    subject = ["-subj", "/CN=berth", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
    with Berth("up", "--data", tmp_path, "--listen", f":{port}", "--tls-cert", certificate, "--tls-key", key):
        get = [BERTH, "get", "nodes", "--server", f"https://127.0.0.1:{port}"]
        token = {"BERTH_TOKEN": (tmp_path / "token").read_text()}
        trusting = subprocess.run(get, env=token | {"SSL_CERT_FILE": str(certificate)}, capture_output=True)
        wary = subprocess.run(get, env=token, capture_output=True)
    assert (trusting.returncode, wary.returncode) == (0, 1)
    assert b"certificate" in wary.stderr


def test_watch_and_follow_print_news_as_it_comes():
    with (
        Up() as up,
        Process(BERTH, "get", "workloads", "-w", "--data", up.data) as watch,
        Process(BERTH, "log", "-f", "--type", "workload.changed", "--data", up.data) as follow,
    ):
        up.apply(job(run_for="10ms"))
        wait_until(lambda: "Pending" in watch.output and "Pending" in follow.output)
        up.apply(node())
        wait_until(lambda: "Completed" in watch.output and "Completed" in follow.output)
        assert watch.output.count("NAME") == follow.output.count("Completed") == 1
