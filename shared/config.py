"""The operator's settings. They are logged, so that replays and standbys decide alike."""

from collections import defaultdict
from fractions import Fraction
from math import ceil

from berth.shared.clock import SECOND, Duration
from berth.shared.kube.meta import Part
from berth.shared.quantity import Amounts, Quantity, parse, units_in_one


class DeviceClassMapping(Part, frozen=True):
    """Counts the devices of some classes against the quota of one resource name."""

    name: str
    device_class_names: tuple[str, ...] = ()


class Transformation(Part, frozen=True):
    """Counts each unit of one resource against quota as so much of others."""

    input: str
    strategy: str = "Retain"  # Or Replace, under which the input itself no longer counts.
    multiply_by: str = ""
    outputs: dict[str, Quantity] = {}


class ResourceSettings(Part, frozen=True):
    exclude_node_label_prefixes: tuple[str, ...] | None = None  # None is the default list.
    exclude_node_labels: tuple[str, ...] = ()
    include_node_label_prefixes: tuple[str, ...] = ()
    exclude_resource_prefixes: tuple[str, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()
    transformations: tuple[Transformation, ...] = ()

    def countable(self, requests: Amounts) -> Amounts:
        """What a pod's requests count for against quota. As in Kueue, no output is transformed again."""
        asked = {name: each for name, each in requests.items() if not name.startswith(self.exclude_resource_prefixes)}
        rules = [rule for rule in self.transformations if rule.input in asked]
        if not rules:
            return asked
        exact = {name: Fraction(each, units_in_one(name)) for name, each in asked.items()}
        made: defaultdict[str, Fraction] = defaultdict(Fraction)
        for rule in rules:
            for name, factor in rule.outputs.items():
                made[name] += exact[rule.input] * exact.get(rule.multiply_by, 1) * parse(factor)
            if rule.strategy == "Replace":
                del asked[rule.input]
        for name, value in made.items():
            if value > 0:  # A negative output offsets other outputs, and never a request.
                asked[name] = asked.get(name, 0) + ceil(value * units_in_one(name))
        return asked


class Config(Part, frozen=True):
    resources: ResourceSettings = ResourceSettings()
    run_for: Duration = 60 * SECOND  # Of a simulated Job's pods, unless an annotation says otherwise.
