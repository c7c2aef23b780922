"""Which node labels a shape refers to. Inventory must cache them, and allocation must not decide without them."""

from berth.shared.events.orchestration import Shape


def label_keys(shape: Shape) -> set[str]:
    spec, affinity = shape.spec, shape.spec.affinity
    keys = set(spec.node_selector) | repelling_keys(shape)
    if affinity.node_affinity.required:
        keys |= affinity.node_affinity.required.label_keys()
    keys.update(each.key for term in affinity.node_affinity.preferred for each in term.preference.match_expressions)
    keys.update(term.topology_key for term in affinity.pod_affinity.required)
    keys.update(constraint.topology_key for constraint in spec.topology_spread_constraints)
    if topology := shape.topology:
        keys.update((topology.required, topology.preferred, topology.slice_level))
    return keys - {""}


def repelling_keys(shape: Shape) -> set[str]:
    """The domains that its pods, once bound, keep others out of."""
    keys = {term.topology_key for term in shape.spec.affinity.pod_anti_affinity.required}
    return keys | {shape.topology.exclusive} if shape.topology and shape.topology.exclusive else keys
