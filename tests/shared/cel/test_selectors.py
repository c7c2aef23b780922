import subprocess
import sys

import pytest
from msgspec import convert

from berth.shared.cel import compile_fault, compiled, reads_of, verdict
from berth.shared.cel.trial import HARMLESS_WORK, refusals
from berth.shared.kube.dra import Device, DeviceClass

DRIVER = "gpu.example.com"
OWN = f"device.attributes['{DRIVER}']"
MEMORY = f"device.capacity['{DRIVER}'].memory"
ATTRIBUTES = {
    "model": {"string": "H100"},
    "index": {"int": 2},
    "healthy": {"bool": True},
    "firmware": {"version": "1.2.0-rc.10+build.5"},
    "features": {"string": "nvlink,fp8"},
    "topology.example.com/numa": {"int": 0},
}
H100 = convert({"attributes": ATTRIBUTES, "capacity": {"memory": {"value": "80Gi"}}}, Device)


def doubling(seed, step, times=28):
    expression = "size(string(v == v)) > 0"
    for _ in range(times):
        expression = f"cel.bind(v, {step}, {expression})"
    return f"cel.bind(v, {seed}, {expression})"


def refused(expression):
    selecting = convert(
        {"kind": "DeviceClass", "spec": {"selectors": [{"cel": {"expression": expression}}]}}, DeviceClass
    )
    return [each.reason for each in refusals([selecting])]


@pytest.mark.parametrize(
    "expression",
    [
        f"device.driver == '{DRIVER}' && !device.allowMultipleAllocations",
        f"{OWN}.healthy",
        f"{OWN}.index < 2.5 && 1 < 1.5",
        f"{OWN}.index != '2'",
        "device.attributes['topology.example.com'].numa == 0",
        "device.attributes['unknown.example.com'].size() == 0 && !('unknown.example.com' in device.attributes)",
        "cel.bind(all, device.attributes, !has(all['unknown.example.com'].model))",
        f"cel.bind(d, device, d.capacity['{DRIVER}'].memory == quantity('81920Mi'))",
        f"{OWN}.?missing.orValue(7) == 7",
        f"{OWN}.missing == 1 || true",
        f"{MEMORY}.sub(quantity('40Gi')).compareTo(quantity('40G')) > 0",
        f"{OWN}.firmware.isGreaterThan(semver('1.2.0-rc.9')) && {OWN}.firmware.isLessThan(semver('1.2.0'))",
        f"{OWN}.features.split(',').indexOf('fp8') == 1 && {OWN}.features.indexOf('fp8') == 7",
        "'x.indexOf('.size() == 10 && 'abab'.lastIndexOf('ab', 1) == 0 && [1, 2, 1].lastIndexOf(1) == 2",
        f"{OWN}.model.find('[0-9]+') == '100' && {OWN}.features.findAll('[a-z]+') == ['nvlink', 'fp']",
        "[[1], [2]].indexOf([2]) == 1 && [{'a': 1}].lastIndexOf({'a': 2}) == -1 && dyn([1, null]).indexOf(null) == 1",
        f"[quantity('1'), quantity('80Gi')].indexOf({MEMORY}) == 1 && dyn([1, true]).indexOf(true) == 1",
        f"has(device.capacity) && has(device.capacity['{DRIVER}'].memory) && 'has(device.capacity)'.size() == 20",
        "[3, 1].min() == 1 && [3, 1].sum() == 4 && ![3, 1].isSorted()",
        "{'a': 1}.transformMap(k, v, v + 1) == {'a': 2}",
        f"cel.bind(l, 2, cel.bind(r, 3, {OWN}.index == l && dyn(r) == l + 1))",
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && url('https://example.com:8/a').getPort() == '8'",
        f"{OWN}.exists(name, name == 'healthy')",
        f"['missing', 'healthy'].exists(name, {OWN}[name] == true)",
    ],
)
def test_matches(expression):
    assert verdict(expression, DRIVER, H100) is True
    assert verdict(f"!({expression})", DRIVER, H100) is False


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        (f"{OWN}.missing == 1", "missing"),
        (f"{OWN}.index", "not a bool"),
        (f"{OWN}.firmware == '1.2.0'", "overload"),
        (f"{MEMORY}.isLessThan(quantity('1K'))", "not a quantity"),
        ("dyn([optional.of(1), optional.of(2)]).min() == 1", "plain values"),
        ("dyn(optional.of(true))", "type"),
        ("lists.range(200).all(a, lists.range(200).all(b, true))", "budget"),
    ],
)
def test_fails_when_run(expression, complaint):
    assert compile_fault(expression) is None
    assert complaint in verdict(expression, DRIVER, H100)


@pytest.mark.parametrize(
    "expression", ["", "device.typo", "device.driver", f"{MEMORY} > 1", "(" * 500 + "true" + ")" * 500]
)
def test_is_refused_as_an_api_server_would(expression):
    assert compile_fault(expression)


@pytest.mark.parametrize(
    ("expression", "reads"),
    [
        (f"device.driver == '{DRIVER}'", set()),
        (f"{OWN}.model == 'x' && 'index' in {OWN} && {MEMORY}.isInteger()", {"model", "index", "memory"}),
        (f"cel.bind(gpu, {OWN}, has(gpu.a) && gpu.?b.hasValue() && gpu['c'])", {"a", "b", "c"}),
        (f"{OWN}[{OWN}.model]", None),
        (f"size({OWN}) == 3", None),
        (f"'{DRIVER}' in device.attributes", None),
        (f"[{OWN}].all(each, each.healthy)", None),
    ],
)
def test_knows_what_it_reads(expression, reads):
    assert reads_of(expression) == reads


@pytest.mark.parametrize(
    "expression",
    [
        doubling("'xxxxxxxx'", "v + v"),
        doubling(f"{OWN}.model", "v + v"),
        doubling("[1]", "[v, v, v, v]", times=16),
        doubling("device.driver", "v.replace('', v)", times=4),
        f"{OWN}.model == 'H100' && " + doubling("'xxxxxxxx'", "v + v", times=26),
        f"lists.range({OWN}.index * 500000).distinct().size() > 0",
    ],
)
def test_a_selector_that_could_eat_memory_or_time_is_refused_and_never_run(expression):
    assert compile_fault(expression) is None
    assert refused(expression) == [verdict(expression, DRIVER, H100)] == ["it could take too much memory or time"]


def test_a_selector_that_is_slow_in_a_trial_is_refused():
    expression = "lists.range(90).all(n, !'a'.matches('(\\\\pL{300})' + string(n)))"
    (reason,) = refused(expression)
    assert "in a trial" in reason


def test_a_costly_selector_passes_its_trial_and_an_ordinary_one_needs_none():
    costly = "lists.range(100000).size() > 0"
    assert (
        compiled(f"{OWN}.features.split(',').exists(f, f.matches('^fp'))").work < HARMLESS_WORK < compiled(costly).work
    )
    assert refused(costly) == []


@pytest.mark.parametrize("layer", ["[1].map(x, {})[0]", "dyn({}) == true", "{{1: {}}}[1]", "[{}].indexOf(true) == 0"])
def test_no_depth_of_nesting_raises(layer):
    expression, answers = "true", []
    for _ in range(40):
        expression = layer.format(expression)
        answers.append(verdict(expression, DRIVER, H100))
    assert answers[:8] == [True] * 8
    assert False not in answers


def test_the_library_is_not_loaded_until_a_selector_is():
    code = (
        "import sys, berth.services.allocation.devices, berth.shared.cel.trial; print('cel_expr_python' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
