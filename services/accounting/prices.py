"""The price of a shape, under the LimitRanges and RuntimeClasses of the moment."""

from berth.services.accounting.downward import downward
from berth.services.accounting.limit_ranges import violations
from berth.shared.cost import admit, cost
from berth.shared.events.accounting import ShapePriced
from berth.shared.events.base import ShapeId
from berth.shared.events.orchestration import Shape
from berth.shared.kube.policies import LimitRange, RuntimeClass, RuntimeScheduling


def price(id: ShapeId, shape: Shape, limit_ranges: list[LimitRange], runtime: RuntimeClass | None) -> ShapePriced:
    spec = shape.spec
    if shape.admitted:
        limit_ranges, runtime = [], None
    pod = admit(spec, limit_ranges, runtime)
    scheduling = runtime.scheduling if runtime else RuntimeScheduling()
    conflicts = (
        f"its nodeSelector {key} contradicts that of RuntimeClass {spec.runtime_class_name}"
        for key, value in scheduling.node_selector.items()
        if spec.node_selector.get(key, value) != value
    )
    lacks_runtime = spec.runtime_class_name and not runtime and not shape.admitted
    return ShapePriced(
        id,
        cost(pod),
        downward(spec, pod),
        scheduling.node_selector,
        scheduling.tolerations,
        missing=f"RuntimeClass {spec.runtime_class_name}" if lacks_runtime else "",
        fault=next(violations(pod, limit_ranges), "") if limit_ranges else next(conflicts, ""),
    )
