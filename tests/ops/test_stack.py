"""The compose stack, run natively: its commands, variables, secrets, NATS users, traces and Prometheus."""

import json
import re
import stat
import urllib.error
import urllib.request
from urllib.parse import urlencode

import nats
import pytest

from tests.support.live import command
from tests.support.objects import job
from tests.support.otlp import Receiver
from tests.support.programs import ROOT, program, run
from tests.support.run import write
from tests.support.servers import berth, wait_until
from tests.support.stack import SERVICES, Stack, compose

SECRETS = (
    "nats-secret/services",
    "nats-secret/client",
    "database-secret/password",
    "gateway/token",
    "gateway/read-token",
)


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def stack(receiver):
    with Stack(otlp=receiver.server_port) as stack:
        stack.start_berth()
        stack.load_example()
        yield stack


def events(stack, **query):
    return json.loads(stack.get(f"/api/v1/events?{urlencode(query)}"))["events"]


def test_ports_are_published_on_loopback_only_and_images_are_pinned():
    services = compose().values()
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    for image in {service["image"] for service in services} - {"berth:latest"}:
        assert re.search(r":v?\d+\.\d+", image), image


def test_the_alerts_fire_when_they_should():
    assert "SUCCESS" in run(program("promtool"), "test", "rules", ROOT / "ops/prometheus/alerts.test.yml")


@pytest.mark.parametrize("name", SERVICES)
def test_each_health_check_passes(stack, name):
    run(*stack.services[name].probe)


def test_secrets_are_private_and_survive_another_start(stack):
    before = [stack.secret(name) for name in SECRETS]
    stack.generate_secrets()

    assert [stack.secret(name) for name in SECRETS] == before
    assert len(set(before)) == len(SECRETS)
    assert {stat.S_IMODE((stack.folder / "volumes" / name).stat().st_mode) for name in SECRETS} == {0o600}


@pytest.mark.parametrize("path", ["/", "/metrics", "/api/v1/nodes", "/ui/data/cluster"])
def test_the_gateway_shows_nothing_without_a_token(stack, path):
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(stack.server + path)


@pytest.mark.parametrize("variables", [["BERTH_NATS"], ["BERTH_SERVER", "BERTH_TOKEN"]])
def test_the_printed_credentials_reach_the_example_cluster(stack, variables, tmp_path):
    printed = dict(line.split("=", 1) for line in stack.exec("gateway", "credentials").splitlines())
    rows = berth("get", "nodes", "-o", "json", env={name: printed[name] for name in variables}, cwd=tmp_path)
    assert "lab" in {row["name"] for row in json.loads(rows)["nodes"]}


def test_credentials_and_links_name_the_published_port(stack):
    published = {"BERTH_DATA": str(stack.data), "BERTH_PUBLIC_URL": "http://127.0.0.1:1/"}
    assert berth("credentials", "--read-only", env=published).split() == [
        "BERTH_SERVER=http://127.0.0.1:1",
        f"BERTH_TOKEN={stack.secret('gateway/read-token')}",
    ]
    assert berth("ui", env=published).startswith("http://127.0.0.1:1/signin?")


async def test_a_bare_client_follows_its_job_and_the_log_says_who_sent_it(stack):
    async with await nats.connect(stack.secret("gateway/nats-client")) as client:
        news = await client.subscribe("berth.events.>")
        await client.request("berth.api.apply", json.dumps(job("bare", run_for="100ms")).encode(), 60)
        heard = []
        while not any(event.get("state") == "Completed" and "bare" in event["workload"] for event in heard):
            heard += json.loads((await news.next_msg(60)).data)["events"]

    (applied,) = events(stack, key="Job/default/bare", types="object.applied")
    assert "client" in applied["by"]


def test_one_trace_follows_a_workload_from_apply_to_its_start(stack, receiver, tmp_path):
    traced = job("traced", run_for="100ms", nodeSelector={"example.com/rack": "b"})
    berth("apply", "-f", write(tmp_path / "job.json", traced), "--nats", stack.secret("gateway/nats-client"))
    wait_until(lambda: events(stack, key="Job/default/traced", types="pods.started"))
    story = {event["type"]: event.get("trace") for event in reversed(events(stack, key="Job/default/traced"))}
    trace = story["object.applied"]

    steps = ("gang.requested", "gang.priced", "gang.placed", "stage.started", "pods.started")
    assert {step: story[step] for step in steps} == dict.fromkeys(steps, trace)
    expected = {f"berth-{name}" for name in SERVICES if name != "journal"}
    wait_until(lambda: {span.service for span in receiver.spans(trace)} >= expected, "a span of each service")
    wait_until(lambda: len(roots(receiver.spans(trace))) == 1, "the spans to form one tree")


def roots(spans):
    ids = {span.id for span in spans}
    return [span for span in spans if span.parent not in ids]


def test_prometheus_scrapes_every_metric_that_an_alert_or_the_manual_names(stack):
    prometheus = stack.start_prometheus()
    page = stack.get("/metrics")
    named = (ROOT / "ops/prometheus/alerts.yml").read_text() + (ROOT / "docs/observability.md").read_text()
    for name in re.findall(r"berth_\w+", named):
        assert f"# TYPE {name.removesuffix('_bucket')} " in page
    run(program("promtool"), "check", "metrics", input=page)

    def scraped_nodes():
        with urllib.request.urlopen(f"{prometheus}/api/v1/query?query=berth_cache_nodes") as reply:
            return [sample["value"][1] for sample in json.load(reply)["data"]["result"]]

    assert wait_until(scraped_nodes, "a scrape") == ["5"]


def test_logs_are_json_and_no_secret_reaches_them_or_an_event_or_a_span(stack, receiver, tmp_path):
    careless = job("careless", run_for="100ms")
    careless["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    berth("apply", "-f", write(tmp_path / "job.json", careless), "--data", stack.data)
    (started,) = wait_until(lambda: events(stack, key="Job/default/careless", types="pods.started"))
    wait_until(lambda: any(span.service == "berth-simulator" for span in receiver.spans(started["trace"])))
    logs = "".join(service.output for service in stack.services.values())
    everything = logs + stack.get("/api/v1/events?limit=10000") + b"".join(receiver.bodies).decode("latin-1")

    assert [secret for secret in ("hunter2", "pass=", *map(stack.secret, SECRETS)) if secret in everything] == []
    records = [json.loads(line) for line in logs.splitlines() if not line.startswith("ready")]
    assert records
    assert {record["level"] for record in records} <= {"info", "warning"}


def test_the_running_journal_s_container_archives_backs_up_and_restores(stack, tmp_path):
    def apply(name):
        berth("apply", "-f", write(tmp_path / "job.json", job(name, run_for="10ms")), "--data", stack.data)
        wait_until(lambda: states().get(name) == "Completed")

    def states():
        rows = command("get", "workloads", "-o", "json", "--data", stack.data).json["workloads"]
        return {row["name"]: row["state"] for row in rows}

    apply("kept")
    stack.exec("journal", "archive", "old.db", "--before", events(stack, key="Job/default/kept")[0]["seq"])
    stack.exec("journal", "backup", "monday.db")
    apply("undone")
    stack.exec("journal", "restore", "monday.db", "--replace")
    wait_until(lambda: "undone" not in states())
    apply("later")

    assert states()["kept"] == "Completed"
    assert events(stack, limit=1)[0]["seq"] == 1
    assert "is whole" in stack.exec("gateway", "verify")
    assert {path.name for path in (stack.folder / "volumes/history").iterdir()} == {"old.db", "monday.db"}
