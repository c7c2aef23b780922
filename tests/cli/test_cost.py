import json

from berth.cli import run
from tests.support.objects import container, jobset, manifest, pod, stage
from tests.support.run import write


def shown(name, resource):
    return {"name": name, "valueFrom": {"resourceFieldRef": {"resource": resource, "divisor": "1Mi"}}}


TRAINER = container(
    "trainer",
    cpu=2,
    limits={"hugepages-2Mi": "1Gi"},
    env=[shown("PAGES", "requests.hugepages-2Mi"), shown("DISK", "limits.ephemeral-storage")],
)
INIT = [container("log", cpu="500m", restartPolicy="Always"), container("download", cpu=4, memory="1Gi")]
INPUT = [
    manifest("node.k8s.io/v1", "RuntimeClass", "kata", handler="kata", overhead={"podFixed": {"cpu": "250m"}}),
    manifest("v1", "LimitRange", "l", spec={"limits": [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]}),
    jobset("train", stage(containers=[TRAINER], initContainers=INIT, runtimeClassName="kata")),
]
BILL = """\
JobSet default/train, replicated job worker
                        cpu     hugepages-2Mi   memory
  container log         500m    -               1Gi      sidecar; memory from a LimitRange
  container download    4       -               1Gi
  container trainer     2       1Gi             1Gi      hugepages-2Mi from its limit; memory from a LimitRange
  phase init download   4500m   -               2Gi      log + download
  phase running         2500m   1Gi             2Gi      log + trainer
  highest phase         4500m   1Gi             2Gi      for each resource apart
  overhead              250m    -               -        RuntimeClass kata
  cost                  4750m   1Gi             2Gi

  CONTAINER   DOWNWARD   NAME    VALUE
  trainer     variable   PAGES   1024
  trainer     variable   DISK    the node's allocatable ephemeral-storage, in units of 1Mi
"""


def bills(tmp_path, capsys, *objects):
    assert run(["cost", "-f", write(tmp_path / "a.json", *objects), "-o", "json"]) == 0
    return json.loads(capsys.readouterr().out)["pods"]


def test_it_shows_how_the_figure_comes_about(tmp_path, capsys):
    assert run(["cost", "-f", write(tmp_path / "a.json", INPUT)]) == 0
    assert capsys.readouterr().out == BILL


def test_a_limit_range_applies_only_in_its_namespace_and_not_to_a_stored_pod(tmp_path, capsys):
    stored = pod("stored") | {"metadata": {"name": "stored", "uid": "u"}}
    rows = bills(tmp_path, capsys, INPUT[1], pod("new"), pod("far", namespace="other"), stored)
    assert [row["requests"].get("memory") for row in rows] == ["1Gi", None, None]


def test_a_missing_runtime_class_is_named(tmp_path, capsys):
    (row,) = bills(tmp_path, capsys, pod(runtimeClassName="kata"))
    assert "no RuntimeClass kata" in row["problem"]


def test_bad_input_exits_2_and_prints_no_result(tmp_path, capsys):
    assert run(["cost", "-f", write(tmp_path / "a.json", pod(cpu="lots"))]) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert "Pod default/p: spec.containers[0].resources.requests.cpu" in printed.err
