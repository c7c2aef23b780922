import pytest

from berth.engine.verify import verify
from berth.shared import manifests
from berth.shared.config import Config, DeviceClassMapping, ResourceSettings
from tests.support.objects import flavor, job, node, queue
from tests.support.run import run

KUEUES = """\
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
health: {healthProbeBindAddress: ":8081"}
integrations: {frameworks: [batch/job]}
manageJobsWithoutQueueName: false
fairSharing: {preemptionStrategies: [LessThanInitialShare]}
resources:
  excludeResourcePrefixes: [example.com/]
  deviceClassMappings:
    - {name: gpus, deviceClassNames: [gpu.example.com]}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, warn=None):
        (tmp_path / "config.yaml").write_text(text)
        return manifests.load_config(tmp_path / "config.yaml", warn)

    return load


def test_no_file_and_an_empty_one_give_the_defaults(load):
    assert manifests.load_config(None) == load("# Nothing yet.\n") == Config()


def test_an_empty_list_of_prefixes_is_not_the_default_list(load):
    assert load('{"resources": {"excludeNodeLabelPrefixes": []}}').resources.exclude_node_label_prefixes == ()


def test_kueues_configuration_is_read_and_what_berth_lacks_is_named(load):
    warnings = []
    assert load(KUEUES, warnings.append).resources == ResourceSettings(
        exclude_resource_prefixes=("example.com/",),
        device_class_mappings=(DeviceClassMapping("gpus", ("gpu.example.com",)),),
    )
    assert [(each.line, each.field) for each in warnings] == [(6, "fairSharing")]


def test_every_fault_is_reported_with_its_line(load):
    with pytest.raises(manifests.InvalidInput) as raised:
        load("resources:\n  excludeNodeLabel: [a]\n  includeNodeLabelPrefixes: a\n")
    assert [(each.line, each.message) for each in raised.value.faults] == [
        (2, "unknown field: did you mean excludeNodeLabels?"),
        (3, "must be a list, not text"),
    ]


@pytest.mark.parametrize(
    "text", ["[]", "a: b: c", "{}\n---\n{}", "kind: Pod", "resources: {excludeNodeLabelPrefixes: ['']}"]
)
def test_what_is_no_configuration_is_refused(load, text):
    with pytest.raises(manifests.InvalidInput):
        load(text)


@pytest.mark.parametrize(
    ("rules", "counted"),
    [
        ("{input: gpu, outputs: {credits: 2.5}}", {"cpu": 1500, "gpu": 3, "slice": 10, "credits": 8}),
        ("{input: gpu, strategy: Replace}", {"cpu": 1500, "slice": 10}),
        ("{input: slice, strategy: Replace, multiplyBy: gpu, outputs: {all: 1}}", {"cpu": 1500, "gpu": 3, "all": 30}),
        ("{input: slice, strategy: Replace, multiplyBy: none, outputs: {all: 1}}", {"cpu": 1500, "gpu": 3, "all": 10}),
        ("{input: cpu, outputs: {gpu: 2}}, {input: gpu, outputs: {cpu: 1m}}", {"cpu": 1503, "gpu": 6, "slice": 10}),
        ("{input: cpu, outputs: {gpu: -8}}, {input: slice, outputs: {gpu: 1}}", {"cpu": 1500, "gpu": 3, "slice": 10}),
        ("{input: free, outputs: {credits: 1}}", {"cpu": 1500, "gpu": 3, "slice": 10}),
    ],
)
def test_transformations_are_worked_out_as_kueue_does(load, rules, counted):
    settings = load(f"resources: {{excludeResourcePrefixes: [free], transformations: [{rules}]}}").resources
    assert settings.countable({"cpu": 1500, "gpu": 3, "slice": 10, "free": 1}) == counted


def test_a_queue_counts_the_outputs_of_a_transformation_and_a_node_its_input(load):
    config = load("resources: {transformations: [{input: nvidia.com/gpu, strategy: Replace, outputs: {a.b/c: 10}}]}")
    jobs = [job(name, gpus=2, queue="q") for name in "abc"]
    result = run(node(gpus=8), flavor(), queue(quota={"cpu": 8, "a.b/c": 45}), jobs, config=config)
    assert [result.started_at(name) for name in "abc"] == [0, 0, 60]
    assert result.pod("a")["requests"] == {"cpu": "1", "nvidia.com/gpu": "2"}
    assert verify(result.batches).violations == []
