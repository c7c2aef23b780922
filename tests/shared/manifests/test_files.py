import codecs
import io
import json

import pytest

from berth.shared import manifests
from berth.shared.manifests import limits
from berth.shared.manifests.files import JsonFile, read_file
from berth.shared.manifests.yaml_values import yaml_documents
from tests.support.objects import as_list, node, pod
from tests.support.run import read

POD = """\
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: app
      resources:
        requests:
          cpu: 1
"""
BAD_POD = POD.replace("cpu: 1", "cpu: lots")


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "input.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return manifests.load([str(path)])

    return load


@pytest.mark.parametrize(
    "content",
    [
        POD.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + POD.encode(),
        POD.encode("utf-16"),
        f"---\n# Nothing here.\n---\n{POD}---\n",
        json.dumps(pod()),
        json.dumps(as_list(pod()), indent="\t"),
        json.dumps(as_list(as_list(pod()))),
        json.dumps(pod()).encode("utf-16"),
        json.dumps(
            {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "p"}, "spec": pod()["spec"]}]}
        ),
    ],
)
def test_every_way_of_saving_a_pod_gives_the_same_pod(load, content):
    assert load(content) == manifests.Reading(read(pod()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"])
@pytest.mark.parametrize("kind", ["List", "PodList"])
def test_a_json_dump_is_read_item_by_item_however_it_was_saved(tmp_path, encoding, kind):
    pods = [pod("a", annotations={"note": "größe 🚀"}), pod("b")]
    text = json.dumps(as_list(pods) | {"kind": kind}, indent=4, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "dump.json").write_bytes(text.encode(encoding))
    parsed = read_file(str(tmp_path / "dump.json"))
    assert (type(parsed), list(parsed.documents())) == (JsonFile, pods)


def test_json_dumps_with_yamls_separators_are_still_read_as_json(tmp_path):
    (tmp_path / "dump.json").write_text(f"---\n{json.dumps(as_list(node()))}\n---\n{json.dumps(as_list(pod()))}\n")
    assert list(read_file(str(tmp_path / "dump.json")).documents()) == [node(), pod()]


def test_yaml_may_follow_a_large_json_dump(load):
    assert load(f"{json.dumps(node(), indent=2**16)}\n---\n{POD}") == manifests.Reading(read(node(), pod()))


def test_files_that_were_joined_may_each_have_a_byte_order_mark(load):
    assert load(b"---\n".join([POD.encode("utf-8-sig")] * 2)) == manifests.Reading(read(pod(), pod()))


@pytest.mark.parametrize("separator", ["\n", "", "\n---\n"])
def test_json_objects_may_follow_each_other(load, separator):
    assert load(separator.join(json.dumps(each, indent=1) for each in (node(), pod()))).objects == read(node(), pod())


def test_scalars_are_read_as_kubectl_reads_them():
    text = b"[y, Off, 0644, 0o644, 089, 1e3, 1_000, 0x1F, 2.0, .5, 12:30, 2024-01-01, '1', !!str 5, ~, {on: 1, on: 2}]"
    wanted = [True, False, 420, 420, 89, 1000, 1000, 31, 2, 0.5, "12:30", "2024-01-01", "1", "5", None, {"true": 2}]
    assert json.dumps(next(yaml_documents(text))) == json.dumps(wanted)


def test_anchors_and_merges_are_followed():
    (document,) = yaml_documents(b"{a: &a {x: 1, z: 1}, b: &b {x: 2, w: 2}, c: {<<: [*a, *b], z: 3}}")
    assert document["c"] == {"x": 1, "z": 3, "w": 2}


def test_a_fault_has_its_file_line_object_and_field(load, tmp_path):
    (error,) = load(f"{POD}---\n{BAD_POD}").errors
    assert str(error) == (
        f"{tmp_path}/input.yaml:23: Pod default/p: spec.containers[0].resources.requests.cpu: "
        "'lots' is not a quantity, such as 500m, 2 or 16Gi"
    )


def test_a_missing_field_is_reported_at_the_line_of_its_parent(load):
    (error,) = load(POD.replace("      image: app\n", "")).errors
    assert (error.line, error.field) == (7, "spec.containers[0].image")


def test_lines_are_found_in_a_json_list(load):
    text = json.dumps(as_list(pod("a"), pod("b", cpu="lots"), pod("c", cpu="more")), indent=2)
    lines = text.splitlines()
    assert [lines[error.line - 1].strip() for error in load(text).errors] == ['"cpu": "lots"', '"cpu": "more"']


def test_faults_before_a_syntax_error_are_reported_too(load):
    assert [error.line for error in load(f"{BAD_POD}---\na: b: c\n").errors] == [11, 13]


def test_a_large_damaged_dump_is_refused_as_json(load):
    text = json.dumps(as_list([pod()] * 5000), indent=1)
    (error,) = load(text[:-100]).errors
    assert error.message.startswith("not valid JSON")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "aliases expand"),
        ("a: &a [*a]", "no anchor"),
        ("- " * 100_000, "nested deeper"),
        ('{"a":' * 100_000 + "1" + "}" * 100_000, "nested deeper"),
        (b"\x89PNG\x00", "not UTF-8"),
        ("name: {{ .Values.name }}", "template"),
        ("a:\n\tb: 1", "indented with a tab"),
        ("just words", "not a Kubernetes object"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(load, content, cause):
    (error,) = load(content).errors
    assert cause in error.message
    assert error.line


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "sparse.json").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    (error,) = manifests.load([file.name]).errors
    assert "512 MiB" in error.message


def test_a_folder_gives_its_manifests_in_order_and_no_hidden_ones(tmp_path):
    for path in "b.json", "a/c.yml", ".git/d.yaml", "notes.txt":
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(json.dumps(pod((tmp_path / path).stem)))
    assert [each.metadata.name for each in manifests.load([str(tmp_path)]).objects] == ["c", "b"]


def test_a_missing_file_and_an_empty_folder_are_errors(tmp_path):
    paths = [str(tmp_path / "missing.yaml"), str(tmp_path)]
    assert [error.file for error in manifests.load(paths).errors] == paths


def test_an_empty_file_gets_a_warning(load):
    assert [each.message for each in load("---\n").warnings] == ["the file has no objects"]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(POD.encode())))
    assert manifests.load(["-"]).objects == read(pod())


def test_control_characters_in_a_name_do_not_reach_the_terminal():
    (error,) = manifests.check([pod("a\x1b[2J\n")]).errors
    assert str(error).isprintable()


def test_an_alias_may_repeat_an_object_but_not_a_list(load):
    start = f"kind: List\nitems:\n- &list {{kind: List, items: [&pod {json.dumps(pod())}, *pod]}}\n"
    assert load(start) == manifests.Reading(read(pod(), pod()))
    assert [error.message for error in load(start + "- *list").errors] == ["an alias may not repeat a whole List"]
