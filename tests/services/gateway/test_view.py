import pytest

from berth.services.gateway import view as views
from berth.services.gateway.history import view_at
from berth.services.gateway.selectors import parse_selector
from berth.services.gateway.work import document
from berth.shared.errors import BadInput
from berth.shared.log.snapshots import Snapshot
from berth.shared.log.store import Store
from berth.shared.log.writing import write_record
from tests.support.objects import at, deleted_at, job, node, pod
from tests.support.run import run


def live_view(batches):
    view = views.LiveView()
    for batch in batches:
        view.fold(batch)
    return view


def test_the_live_view_forgets_old_deleted_work_and_a_replay_does_not(monkeypatch, tmp_path):
    monkeypatch.setattr(views, "KEPT_DELETED_WORKLOADS", 3)
    passing = [deleted_at(f"{number + 1}s", at(f"{number}s", job(f"j{number}"))) for number in range(20)]
    done = run(node(), pod("stays"), passing)
    view = live_view(done.batches)

    kept = {"Pod/default/stays", "Job/default/j17", "Job/default/j18", "Job/default/j19"}
    assert set(view.workloads) == set(view.pods) == set(view.labels) == kept
    assert (len(view.gangs), view.obstacles) == (1, {})

    write_record(tmp_path / "log.db", done.batches, [Snapshot.of(view)])
    with Store.open(tmp_path / "log.db") as log:
        assert set(view_at(log).workloads) == kept
        assert document(view_at(log, whole=True)) == document(done.view)


def test_the_live_view_keeps_only_the_latest_starts_of_a_pod_that_keeps_failing(monkeypatch):
    monkeypatch.setattr(views, "KEPT_ENDED_GROUPS", 4)
    done = run(node(), job(fail_first=30, run_for="1s", spec={"backoffLimit": 30}))
    rows = document(live_view(done.batches)).pods

    assert 4 <= len(rows) <= 8
    assert rows == document(done.view).pods[-len(rows) :]


def test_each_pod_of_a_pod_group_is_a_workload_with_its_own_rows():
    group = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "pair"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
    }
    done = run(node(cpu=1), pod("a", **group), pod("b", **group), at("10s", node("n2", cpu=1)), until="5s")
    assert done.workload("a")["cause"] == done.workload("b")["cause"] == "room"

    done = run(node(cpu=2), pod("a", **group), pod("b", **group))
    assert [(row["name"], row["workload"]) for row in done.pods()] == [("a", "Pod/a"), ("b", "Pod/b")]


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("team=a, example.com/gpus == 8", True),
        ("team!=a", False),
        ("zone!=a", True),
        ("team in (b, a),!zone", True),
        ("team notin (a)", False),
        ("zone", False),
        ("example.com/gpus>4", True),
        ("empty=", True),
    ],
)
def test_selectors_read_as_kubectl_reads_them(text, matches):
    assert parse_selector(text).matches({"team": "a", "example.com/gpus": "8", "empty": ""}) is matches


@pytest.mark.parametrize("text", ["a,", ",a", "a b", "a in b", "a=b=c", "!a=b", "a in (b"])
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(BadInput):
        parse_selector(text)
