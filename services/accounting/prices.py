"""The price of a shape, under the LimitRanges and RuntimeClasses of the moment."""

from collections.abc import Iterator
from itertools import chain

from berth.services.accounting.downward import downward
from berth.services.accounting.limit_ranges import violations
from berth.shared.cost import admit, cost, in_thousandths
from berth.shared.events.accounting import ShapePriced
from berth.shared.events.base import ShapeId
from berth.shared.events.orchestration import Shape
from berth.shared.kube.pods import PodSpec
from berth.shared.kube.policies import LimitRange, RuntimeClass, RuntimeScheduling


def price(id: ShapeId, shape: Shape, limit_ranges: list[LimitRange], runtime: RuntimeClass | None) -> ShapePriced:
    spec = shape.spec
    if shape.admitted:
        limit_ranges, runtime = [], None
    pod = admit(spec, limit_ranges, runtime)
    scheduling = runtime.scheduling if runtime else RuntimeScheduling()
    faults = chain(_runtime_faults(spec, runtime) if runtime else (), violations(pod, limit_ranges))
    lacks_runtime = spec.runtime_class_name and not runtime and not shape.admitted
    return ShapePriced(
        id,
        cost(pod),
        downward(spec, pod),
        scheduling.node_selector,
        scheduling.tolerations,
        missing=f"RuntimeClass {spec.runtime_class_name}" if lacks_runtime else "",
        fault=next(faults, ""),
    )


def _runtime_faults(spec: PodSpec, runtime: RuntimeClass) -> Iterator[str]:
    title = f"RuntimeClass {runtime.metadata.name}"
    if runtime.fault:
        yield f"its {title} cannot be judged: {runtime.fault}"
    if spec.overhead and in_thousandths(spec.overhead) != in_thousandths(runtime.overhead.pod_fixed):
        yield f"its overhead differs from that of {title}"
    for key, value in runtime.scheduling.node_selector.items():
        if spec.node_selector.get(key, value) != value:
            yield f"its nodeSelector {key} contradicts that of {title}"
