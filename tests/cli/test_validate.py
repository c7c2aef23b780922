import json

from berth.cli import run
from tests.support.objects import manifest, node, pod
from tests.support.run import write


def test_valid_input_exits_0_and_notes_go_to_standard_error(tmp_path, capsys):
    file = write(tmp_path / "a.json", node(), pod(), manifest("v1", "Service", "s"))
    assert run(["validate", "-f", file]) == 0
    printed = capsys.readouterr()
    assert printed.out == "2 objects accepted, 0 faults\n"
    assert "Service s: skipped" in printed.err


def test_the_faults_of_all_files_and_of_the_settings_are_listed_at_once(tmp_path, capsys):
    first, second = write(tmp_path / "a.json", pod(cpu="lots")), write(tmp_path / "b.json", node("N"))
    config = tmp_path / "config.yaml"
    config.write_text("resource: {}")
    assert run(["validate", "-f", first, "-f", second, "--config", str(config), "-o", "json"]) == 2
    errors = json.loads(capsys.readouterr().out)["errors"]
    assert [[each[key] for key in ("file", "line", "kind", "namespace", "name", "field")] for each in errors] == [
        [first, 1, "Pod", "default", "p", "spec.containers[0].resources.requests.cpu"],
        [second, 1, "Node", "", "N", "metadata.name"],
        [str(config), 1, "", "", "", "resource"],
    ]
