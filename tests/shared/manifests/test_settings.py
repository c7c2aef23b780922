import pytest

from berth.shared import manifests
from berth.shared.config import Config, DeviceClassMapping, ResourceSettings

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
