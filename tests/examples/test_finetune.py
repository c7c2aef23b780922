"""What `make demo` runs shows the five core behaviours in one timeline."""

import json
import re
from pathlib import Path

import pytest

from tests.support.servers import berth

EXAMPLE = Path(__file__).parents[2] / "examples" / "finetune"


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return tmp_path_factory.mktemp("demo") / "demo.db"


@pytest.fixture(scope="module")
def screen(record):
    return berth("simulate", "-f", EXAMPLE, "--record", record)


@pytest.fixture(scope="module")
def pods():
    rows = json.loads(berth("simulate", "-f", EXAMPLE, "-o", "json"))["pods"]
    return lambda name: [row for row in rows if name in (row["replicatedJob"], row["workload"])]


def gpus(rows):
    return {device["device"][: len("gpu-0")] for row in rows for device in row["devices"]}


def test_stages_start_in_order_and_only_once_all_can_run(pods, screen):
    (download,), (train, _), (evaluate,) = pods("download"), pods("train"), pods("evaluate")
    assert download["startedAt"] == pods("Job/burn-in")[0]["finishedAt"] == 300
    assert train["startedAt"] == download["finishedAt"]
    assert evaluate["startedAt"] == train["readyAt"] > train["startedAt"]
    assert re.findall(r"(\w+): \d pods? started", screen) == ["download", "train", "evaluate"]


def test_a_pod_costs_what_the_kubelet_charges(pods, screen):
    assert pods("train")[0]["requests"] == {
        "cpu": "12750m",
        "memory": "98Gi",
        "hugepages-2Mi": "2Gi",
        "nvidia.com/gpu": "4",
    }
    assert "cpu=12750m" in screen


def test_the_gang_waits_for_one_rack_and_the_cache_drops_noise(pods, screen):
    assert sorted(row["node"] for row in pods("train")) in (["a1", "a2"], ["b1", "b2"])
    assert re.search(r"finetune +waits: .*rack", screen)
    assert "keeps 10 of 30 labels" in screen


def test_mig_and_vgpu_never_share_a_gpu(pods, screen):
    assert gpus(pods("evaluate")).isdisjoint(gpus(pods("Job/notebooks") + pods("Job/chatbot")))
    assert pods("Job/chatbot")[0]["startedAt"] == pods("Job/notebooks")[0]["finishedAt"]
    assert re.search(r"chatbot +waits: .*mig.*", screen)


def test_hugepages_reach_the_container(pods, screen):
    assert pods("train")[0]["downward"]["trainer"] == {
        "env": {"HUGEPAGES_MI": "2048"},
        "files": {"podinfo/hugepages_gi": "2"},
    }
    assert "HUGEPAGES_MI=2048" in screen


def test_it_is_short_and_verifies(screen, record):
    assert len(screen.splitlines()) < 60
    assert "The log is whole" in berth("verify", "--record", record)
