"""The four questions as a user asks them: of a record, and of a running Berth."""

import csv
import json
import re
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from berth.cli import run as berth_main
from berth.shared.events.allocation import GangPlaced
from berth.shared.log.writing import write_record
from tests.support import objects as o
from tests.support.run import run, write
from tests.support.servers import Berth, free_port, wait_until

CLUSTER = o.node(gpus=4), o.job("first", gpus=4, run_for="1h"), o.job("second", gpus=4, run_for="1h")


@pytest.fixture
def berth(capsys):
    def call(*arguments, status=0):
        returned = berth_main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed.out + printed.err * bool(status)

    return call


@pytest.fixture
def record(tmp_path):
    write_record(tmp_path / "run.db", run(*CLUSTER).batches)
    return tmp_path / "run.db"


def rewritten(path, forge):
    """With a sound hash chain."""

    def instead(event):
        return forge(event) if isinstance(event, GangPlaced) else event

    write_record(path, [replace(each, events=list(map(instead, each.events))) for each in run(*CLUSTER).batches])
    return path


def test_why(berth, record):
    screen = berth("why", "job/second", "--at", "10m", "--record", record)
    assert screen.startswith("As of 10m, Job default/second is Pending.")
    assert "Job default/first" in screen
    assert "is not a workload in this log" in berth("why", "job/second", "-n", "other", "--record", record, status=1)
    assert "is not KIND/NAME" in berth("why", "second", "--record", record, status=2)


def test_whatif_leaves_the_record_alone(berth, record, tmp_path):
    before, change = record.read_bytes(), write(tmp_path / "n2.json", o.node("n2", gpus=4))
    screen = berth("whatif", "-f", change, "--at", "10m", "--record", record)
    assert "runs from 10m on n2" in screen
    assert "Assumed:" in screen
    assert record.read_bytes() == before
    assert "no change to try" in berth("whatif", "--record", record, status=2)


def test_usage_in_each_format(berth, record):
    assert berth("usage", "--record", record).splitlines()[-1].split() == ["Total", "8.00", "2.00"]
    (row,) = json.loads(berth("usage", "--since", "90m", "-o", "json", "--record", record))["usage"]
    assert row == {"queue": None, "namespace": "default", "gpuHours": 2, "cpuHours": 0.5}
    assert berth("usage", "-o", "csv", "--record", record).splitlines()[1] == ",default,8.000000,2.000000"
    assert json.loads(berth("usage", "-n", "other", "-o", "json", "--record", record))["usage"] == []


def test_csv_keeps_a_name_as_text(berth, tmp_path):
    path = rewritten(tmp_path / "odd.db", lambda event: replace(event, queue='=SUM(1,"2")\n'))
    _, row = csv.reader(berth("usage", "-o", "csv", "--record", path).splitlines())
    assert row[:2] == ['\'=SUM(1,"2")\\n', "default"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE batches SET events = CAST(replace(CAST(events AS TEXT), 'n1', 'n2') AS BLOB)",
        "UPDATE batches SET time = time + 1 WHERE seq = (SELECT max(seq) FROM batches)",
        "DELETE FROM batches WHERE service = 'accounting'",
        "DELETE FROM batches WHERE seq = (SELECT max(seq) FROM batches)",
    ],
)
def test_verify_fails_an_altered_log(berth, record, statement):
    assert "The log is whole" in berth("verify", "--record", record)
    with closing(sqlite3.connect(record)) as database, database:
        database.execute(statement)
    assert "the log has 1 violation" in berth("verify", "--record", record, status=1)


def test_verify_fails_a_log_that_overbooks_though_its_chain_is_sound(berth, tmp_path):
    def doubled(event):
        return replace(event, pod_sets=(replace(event.pod_sets[0], requests={o.GPU: 8}),))

    screen = berth("verify", "--record", rewritten(tmp_path / "forged.db", doubled), status=1)
    assert "node n1 is booked for 8 of nvidia.com/gpu, and has 4" in screen


def test_all_four_on_a_running_berth(berth, tmp_path):
    def ask(*arguments):
        return json.loads(berth(*arguments, "-o", "json", "--data", tmp_path / "data"))

    with Berth("up", "--data", tmp_path / "data", "--listen", f"127.0.0.1:{free_port()}"):
        berth("apply", "-f", write(tmp_path / "cluster.json", *CLUSTER), "--data", tmp_path / "data")
        wait_until(
            lambda: (
                {row["cause"] or row["state"] for row in ask("get", "workloads")["workloads"]} == {"Running", "room"}
            )
        )
        dated = re.findall(r"20\d\d-\S+Z", berth("why", "job", "second", "--data", tmp_path / "data"))
        assert ask("get", "nodes", "--at", dated[0]).keys() == {"nodes"}
        assert dated[-1][:4] in berth("get", "pods", "--data", tmp_path / "data")
        assert ask("why", "job/second")["remedy"]["end"] == ["Job/default/first"]
        (second,) = ask("whatif", "-f", write(tmp_path / "n2.json", o.node("n2", gpus=4)))["workloads"]
        assert (second["baseline"]["nodes"], second["changed"]["nodes"]) == (["n1"], ["n2"])
        assert [row["name"] for row in ask("get", "nodes")["nodes"]] == ["n1"]
        so_far = ask("usage")["usage"][0]["gpuHours"]
        wait_until(lambda: ask("usage")["usage"][0]["gpuHours"] > so_far)
        assert ask("verify")["violations"] == []
