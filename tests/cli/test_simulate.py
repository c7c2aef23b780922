import os
import subprocess
import sys

from tests.support.live import command
from tests.support.objects import GPU, RACK, at, deleted_at, job, jobset, node, pod, stage, topology
from tests.support.programs import ROOT, run
from tests.support.run import write
from tests.support.servers import BERTH, berth


def test_two_simulations_of_one_input_are_identical_down_to_their_logs(tmp_path):
    unnamed = write(tmp_path / "job.json", job() | {"metadata": {"generateName": "sweep-"}})

    def simulated(seed):
        record, hashing = tmp_path / f"{seed}.db", os.environ | {"PYTHONHASHSEED": seed}
        flags = ["-f", ROOT / "examples/finetune", "-f", unnamed, "--record", record, "-o", "json"]
        return berth("simulate", *flags, env=hashing), command("log", "--record", record, "-o", "json").events

    assert simulated("1") == simulated("2")


def test_bad_input_names_the_file_the_object_and_the_field_and_runs_nothing(tmp_path):
    manifest = write(tmp_path / "bad.json", node(), pod("greedy", cpu="lots"))
    arguments = [BERTH, "simulate", "-f", manifest, "--record", tmp_path / "run.db"]
    result = subprocess.run(arguments, capture_output=True, text=True)

    assert (result.returncode, result.stdout) == (2, "")
    assert all(part in result.stderr for part in (manifest, "Pod default/greedy", "resources.requests", "lots"))
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "run.db").exists()


def test_a_record_replaces_an_earlier_one_and_nothing_else(tmp_path):
    manifest = write(tmp_path / "input.json", node())
    before = (tmp_path / "input.json").read_text()
    assert [command("simulate", "-f", manifest, "--record", tmp_path / "run.db").status for _ in range(2)] == [0, 0]
    assert command("simulate", "-f", manifest, "--record", manifest).status == 2
    assert (tmp_path / "input.json").read_text() == before


def test_the_story_tells_order_place_cost_waits_and_what_is_stuck(tmp_path):
    stages = stage("prepare", run_for="10s"), stage("worker", 2, gpus=4, within=RACK, after={"prepare": "Complete"})
    cluster = node(gpus=8, rack="r1", block="b1"), topology()
    manifest = write(tmp_path / "input.json", cluster, jobset("train", *stages), job("late", gpus=8), pod(cpu=100))
    story = command("simulate", "-f", manifest).out

    expected = [
        "worker: 2 pods placed on n1 (block b1, rack r1), to run after prepare",
        "a pod costs cpu=1, nvidia.com/gpu=4",
        "prepare: 1 pod succeeded",
        "worker: 2 pods started",
        "Summary at 2m10s: 2 Completed, 1 Pending",
        "longest 1m10s (Job default/late)",
        "Stuck:\n  Pod default/p\n",
    ]
    places = [story.index(phrase) for phrase in expected]
    assert places == sorted(places)


def test_use_is_a_share_of_what_the_nodes_had_while_they_were_there(tmp_path):
    nodes = deleted_at("90s", node(gpus=8)), at("30s", node("n2", gpus=8))
    manifest = write(tmp_path / "input.json", nodes, job(gpus=8, run_for="60s"), at("90s", job("late", gpus=8)))
    assert f"{GPU} 57%" in command("simulate", "-f", manifest).out  # 120 s of 90 s and 120 s.


def test_manifests_given_as_a_record_get_the_command_that_records_them(tmp_path):
    result = command("why", "job/j", "--record", write(tmp_path / "dump.json", node(), job()))
    assert result.status == 2
    assert "--until 0s --record dump.db" in result.err


def test_help_imports_nothing_heavy():
    script = "import sys; from berth.cli import run; run(sys.argv[1:]); print(*sys.modules)"
    for arguments in (["--help"], ["get", "--help"], ["up", "--help"], ["simulate", "--help"]):
        modules = run(sys.executable, "-c", script, *arguments).splitlines()[-1].split()
        assert not {"aiohttp", "numpy", "sqlalchemy", "nats", "berth.shared.events"}.intersection(modules)
