"""Where a gang stands: its queue, its priority, and whether it may be admitted at all."""

from typing import NamedTuple

from msgspec import Struct

from berth.services.accounting.catalog import Catalog
from berth.shared.kube.kueue import ClusterQueue, LocalQueue, WorkloadPriorityClass
from berth.shared.kube.policies import Namespace, PriorityClass
from berth.shared.kube.well_known import NAMESPACE_LABEL

_BUILT_IN = {
    "system-cluster-critical": PriorityClass(value=2_000_000_000),
    "system-node-critical": PriorityClass(value=2_000_001_000),
}


class Terms(Struct, frozen=True, cache_hash=True, gc=False):
    """All that a gang's standing depends on, apart from the catalog. Many gangs have the same."""

    namespace: str
    local_queue: str
    workload_priority_class: str
    pod_priority_class: str
    pod_priority: int | None
    preemption_policy: str


class Standing(NamedTuple):
    """The fields of `GangPriced`."""

    queue: str
    priority: int
    never_preempts: bool
    hold: str
    drain: bool


def standing(terms: Terms, catalog: Catalog) -> Standing:
    priority, policy, lacking = _priority(terms, catalog)
    queue, hold, drain = _queue(terms, catalog) if terms.local_queue else ("", "", False)
    return Standing(queue, priority, policy == "Never", hold or (lacking and f"{lacking} does not exist"), drain)


def _priority(terms: Terms, catalog: Catalog) -> tuple[int, str, str]:
    """The priority, the preemption policy, and the class that is missing if one is."""
    if name := terms.workload_priority_class:
        found = catalog.all(WorkloadPriorityClass).get(name)
        return (found.value, terms.preemption_policy, "") if found else (0, "", f"WorkloadPriorityClass {name}")
    classes = catalog.all(PriorityClass)
    if name := terms.pod_priority_class:
        chosen = classes.get(name) or _BUILT_IN.get(name)
    else:
        defaults = (each for each in classes.values() if each.global_default)
        chosen = min(defaults, key=lambda each: each.value, default=PriorityClass())
    policy = terms.preemption_policy or (chosen.preemption_policy if chosen else "")
    if terms.pod_priority is not None:  # An API server has resolved the class already.
        return terms.pod_priority, policy, ""
    return (chosen.value, policy, "") if chosen else (0, "", f"PriorityClass {name}")


def _queue(terms: Terms, catalog: Catalog) -> tuple[str, str, bool]:
    """The ClusterQueue, why the gang may not be admitted to it, and whether it must stop running."""
    local_name = f"LocalQueue {terms.namespace}/{terms.local_queue}"
    local = catalog.all(LocalQueue, terms.namespace).get(terms.local_queue)
    if local is None:
        return "", f"{local_name} does not exist", False
    name = local.spec.cluster_queue
    queue = catalog.all(ClusterQueue).get(name)
    if queue is None:
        return name, f"ClusterQueue {name}, which {local_name} names, does not exist", False
    for policy in "HoldAndDrain", "Hold":
        for stopped, in_force in (f"ClusterQueue {name}", queue.spec.stop_policy), (local_name, local.spec.stop_policy):
            if in_force == policy:
                return name, f"{stopped} has stopPolicy {policy}", policy == "HoldAndDrain"
    if queue.spec.namespace_selector is None:
        return name, f"ClusterQueue {name} has no namespaceSelector, so it admits nothing ({{}} admits all)", False
    labels = catalog.all(Namespace).get(terms.namespace, Namespace()).metadata.labels
    if not queue.spec.namespace_selector.matches(labels | {NAMESPACE_LABEL: terms.namespace}):
        return name, f"the namespaceSelector of ClusterQueue {name} does not match {terms.namespace}", False
    return name, "", False
