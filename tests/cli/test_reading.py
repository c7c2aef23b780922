"""The commands that read, on one recorded simulation."""

import pytest
import yaml

from tests.support.live import command
from tests.support.objects import (
    GPU,
    at,
    claim_template,
    device_class,
    flavor,
    job,
    jobset,
    node,
    pod,
    queue,
    resource_claim,
    resource_slice,
    stage,
)
from tests.support.programs import run
from tests.support.run import write
from tests.support.servers import BERTH

CLUSTER = [
    node("n1", gpus=4, labels={"zone": "a", "node-role.kubernetes.io/worker": ""}),
    node("n2", cpu=2, labels={"zone": "b"}),
    *(device_class(), resource_slice("n2"), claim_template(), resource_claim("unused")),
    *(flavor(), *queue("q", {"cpu": 4, GPU: 4})),
]
WORK = [
    jobset(
        "train",
        stage("prepare", gpus=1, run_for="10s"),
        stage("worker", 2, gpus=2, run_for="20s", after={"prepare": "Complete"}),
        queue="q",
        labels={"team": "a"},
    ),
    at("5s", job("next", gpus=4, queue="q", run_for="10s", labels={"team": "b"})),
    pod("notebook", claim="gpu"),
    pod("huge", namespace="other", cpu=100),
]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    manifest, record = write(folder / "input.json", CLUSTER, WORK), folder / "run.db"
    return manifest, record, command("simulate", "-f", manifest, "--record", record, "-o", "json")


@pytest.fixture
def read(simulated):
    return lambda *arguments: command(*arguments, "--record", simulated[1])


def rows(read, listing, *flags):
    (found,) = read("get", listing, *flags, "-o", "json").json.values()
    return found


def names(read, listing, *flags):
    return [row["name"] for row in rows(read, listing, *flags)]


def test_a_replay_equals_the_run_for_programs_and_for_people(simulated, read):
    manifest, _, result = simulated
    assert result.json["time"] == 40
    assert read("replay", "-o", "json").out == result.out
    assert read("replay").out == command("simulate", "-f", manifest).out


def test_a_replay_of_a_moment_equals_a_run_that_stops_there(simulated, read):
    stopped = command("simulate", "-f", simulated[0], "--until", "15s", "-o", "json").json
    assert stopped["time"] == 15
    assert read("replay", "--at", "15s", "-o", "json").json == stopped
    assert read("replay", "--at", "1970-01-01T00:00:15Z", "-o", "json").json == stopped


def test_before_the_first_event_there_is_nothing(read):
    assert rows(read, "workloads", "-A", "--at", "1969-01-01T00:00:00Z") == []


def test_get_keeps_to_a_namespace_unless_told_otherwise(read):
    assert set(names(read, "workloads")) == {"train", "next", "notebook"}
    assert names(read, "workloads", "-n", "other") == ["huge"]
    assert len(names(read, "workloads", "-A")) == 4


def test_get_takes_short_names_single_objects_and_selectors(read):
    assert names(read, "js") == names(read, "jobset/train") == names(read, "wl", "-l", "team in (a,c)") == ["train"]
    assert names(read, "po", "job/next") == names(read, "pods", "-l", "team=b") == ["next-0"]
    assert names(read, "no", "-l", "zone!=a") == ["n2"]
    assert yaml.safe_load(read("get", "nodes", "-o", "yaml").out) == {"nodes": rows(read, "nodes")}


def test_get_has_the_other_habits_of_kubectl(read):
    assert read("-n", "other", "get", "wl", "-o", "name").out == "pod/huge\n"
    assert read("get", "job/next", "js/train", "-o", "name").out.split() == ["job/next", "jobset/train"]
    assert names(read, "nodes", "n2", "n1") == ["n2", "n1"]
    assert names(read, "pods", "--node", "n2") == ["notebook"]
    assert read("get", "nodes", "--no-headers").out.split()[0] == "n1"


def test_the_shell_completes_commands_listings_and_workloads(simulated):
    def completed(*words):
        script = f'source <({BERTH} completion bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _berth'
        return run("bash", "-c", f'{script}; echo "${{COMPREPLY[@]}}"', "-", BERTH, *words).split()

    assert completed("wh") == ["why", "whatif"]
    assert completed("get", "no") == ["nodes"]
    assert completed("why", "--record", simulated[1], "-n", "other", "") == ["pod/huge"]


def test_a_node_shows_the_peak_of_serial_stages_and_what_the_filter_saves(read):
    (busy,), (idle,) = rows(read, "nodes", "n1", "--at", "1s"), rows(read, "nodes", "n1")
    assert (busy["used"][GPU], busy["free"][GPU], idle["used"][GPU]) == ("4", "0", "0")
    assert set(busy["labels"]) == {"kubernetes.io/hostname", "zone"}
    assert busy["labelsDropped"] == 1
    assert busy["bytesSaved"] >= len("node-role.kubernetes.io/worker")


def test_a_queue_shows_its_use_and_its_backlog(read):
    (row,) = rows(read, "queues", "--at", "15s")
    assert (row["admitted"], row["pending"]) == (1, 1)
    assert {quota["resource"]: quota["used"] for quota in row["quotas"]} == {"cpu": "2", GPU: "4"}


def test_a_stopped_queue_says_so(tmp_path):
    manifest = write(tmp_path / "input.json", flavor(), queue(stopPolicy="Hold"))
    command("simulate", "-f", manifest, "--record", tmp_path / "run.db")
    assert "stopPolicy is Hold" in command("get", "queues", "--record", tmp_path / "run.db").out


def test_devices_and_claims_show_who_holds_what(read):
    held = [(row["device"], holder["pod"]) for row in rows(read, "devices") for holder in row["holders"]]
    assert held == [(rows(read, "pods", "notebook")[0]["devices"][0]["device"], "notebook")]
    claims = {row["name"]: row["state"] for row in rows(read, "claims")}
    assert claims == {"notebook-gpu": "Allocated", "unused": "Pending"}


@pytest.mark.parametrize("listing", ["workloads", "pods", "nodes", "queues", "devices", "claims"])
def test_a_table_has_a_line_for_each_row(read, listing):
    plain, wide = (read("get", listing, "-o", output).out.splitlines() for output in ("table", "wide"))
    assert len(plain) == len(wide) == len(rows(read, listing)) + 1
    assert set(plain[0].split()) < set(wide[0].split())


def test_the_log_is_whole_and_its_filters_pick_from_it(read):
    def log(*flags):
        return read("log", *flags, "-o", "json").events

    events = log()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert log("--since", "3", "--until", "5") == events[2:5]
    assert log("--since", "5s", "--until", "5s") == [each for each in events if each["time"][14:19] == "00:05"]
    assert log("--type", "gang") == [each for each in events if each["type"].startswith("gang.")]
    assert [each["state"] for each in log("job/next", "--type", "workload")] == ["Pending", "Running", "Completed"]
    assert {each["gang"][:14] for each in log("-n", "other", "--type", "gang.blocked")} == {"Pod/other/huge"}
    assert len(log("--node", "n1", "--type", "gang.placed")) == 2
    assert [each["type"] for each in log("--device", "gpu-0")] == ["object.applied", "gang.placed"]
    assert log("--tail", "3") == events[-3:]
    assert log("job", "next", "--tail", "2") == log("pod/next-0", "-A")[-2:]
    assert len(read("log").out.splitlines()) == len(events)


def test_wait_tells_met_from_not_yet_from_never(read):
    assert read("wait", "jobset/train", "job/next", "--for", "condition=complete").status == 0
    not_yet, never = read("wait", "pod/huge", "-n", "other"), read("wait", "job/next", "--for", "Failed")
    assert (not_yet.status, never.status) == (1, 1)
    assert "is Pending: " in not_yet.err
    assert "is Completed" in never.err


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("get gadgets", 2),
        ("get pods --at soon", 2),
        ("get pods -l a,,b", 2),
        ("get pods -o xml", 2),
        ("get pods --nats nats://127.0.0.1:1", 2),
        ("get job/absent", 1),
        ("get job/next node/n1", 2),
        ("get jobs a b -w", 2),
        ("get queues --node n1", 2),
        ("why", 2),
        ("replay --at 99999", 1),
        ("log --type nonsense", 2),
        ("log train", 2),
        ("wait", 2),
        ("wait node/n1", 2),
        ("wait job/absent", 1),
        ("wait job/next --for=tea", 2),
    ],
)
def test_a_mistake_gets_a_message_and_the_right_status(read, arguments, status):
    result = read(*arguments.split())
    assert (result.status, result.out) == (status, "")
    assert result.err
    assert "Berth itself failed" not in result.err
