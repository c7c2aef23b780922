import json
import re
import sys

import pytest

from ops.bench import ROOT
from ops.bench.parts import PARTS
from tests.support.programs import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


def test_parts_that_ran_apart_make_one_page_and_plot(tmp_path):
    bench = sys.executable, "-m", "ops.bench", "--scale=0.002", "--out", tmp_path
    report = sys.executable, "-m", "ops.bench.report", tmp_path

    assert "not measured" in run(*bench, "simulate", "backlog", cwd=ROOT)
    run(*bench, "pods", "--contender=kube-scheduler", cwd=ROOT)
    run(*report, "--preview", cwd=ROOT)

    page = (tmp_path / "performance.md").read_text()
    blocks = dict(re.findall(r"<!-- (\w+) -->\s+(.*?)\s+<!-- end -->", page, re.DOTALL))
    assert blocks.keys() == {"summary", *PARTS}
    assert {name for name in PARTS if blocks[name] != "Not measured."} == {"pods", "simulate", "backlog", "packing"}
    (peer,) = json.loads((tmp_path / "pods.json").read_text())["figures"]
    at_once, _ = json.loads((tmp_path / "simulate.json").read_text())["figures"]
    shown = re.search(r"arriving at once +\| (\S+) K", blocks["simulate"])[1]
    ratio = at_once["details"]["pods/s"] / peer["details"]["pods/s"]
    assert float(shown.replace(",", "")) == pytest.approx(ratio, rel=0.01)
    assert f"{shown} K" in (tmp_path / "performance.svg").read_text()

    with pytest.raises(RuntimeError, match="another scale"):
        run(*bench, "simulate", "--scale=0.001", cwd=ROOT)
