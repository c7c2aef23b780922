"""ClusterQueues and Cohorts, checked and with their quotas in exact amounts."""

from collections.abc import Iterator

from berth.services.accounting.catalog import Catalog
from berth.shared.events.accounting import CohortChecked, QueueChecked, Quota, QuotaGroup
from berth.shared.kube.kueue import ClusterQueue, Cohort, ResourceFlavor, ResourceGroup, Topology
from berth.shared.quantity import Quantity, amount


def checked_cohorts(catalog: Catalog) -> dict[str, CohortChecked]:
    cohorts = catalog.all(Cohort)
    return {
        name: CohortChecked(cohort.spec.parent_name, _quotas(cohort.spec.resource_groups))
        for name, cohort in cohorts.items()
        if not _loop_above(name, cohorts)
    }


def checked_queue(queue: ClusterQueue, catalog: Catalog) -> QueueChecked:
    name, spec, flavors = queue.metadata.name, queue.spec, catalog.all(ResourceFlavor)
    groups = tuple(
        QuotaGroup(group.covered_resources, tuple(flavor.name for flavor in group.flavors))
        for group in spec.resource_groups
    )
    used = [flavor for group in groups for flavor in group.flavors]
    loop = _loop_above(spec.cohort_name, catalog.all(Cohort))
    fault = next(_faults(queue, used, loop, catalog), "")
    return QueueChecked(
        name,
        cohort="" if loop else spec.cohort_name,
        groups=groups,
        quotas=_quotas(spec.resource_groups),
        flavors={flavor: flavors[flavor].spec for flavor in used if flavor in flavors},
        strict=spec.queueing_strategy == "StrictFIFO",
        preemption=spec.preemption,
        fungibility=spec.flavor_fungibility,
        hold=fault and f"ClusterQueue {name} admits nothing: {fault}",
    )


def _faults(queue: ClusterQueue, used_flavors: list[str], loop: list[str], catalog: Catalog) -> Iterator[str]:
    if queue.fault:
        yield queue.fault
    if loop:
        yield f"its cohort's parents form a loop, {' > '.join(loop)}"
    if checks := queue.spec.admission_checks_strategy.admission_checks:
        yield f"it has admission checks ({', '.join(check.name for check in checks)}), which Berth does not run"
    for name in used_flavors:
        flavor = catalog.all(ResourceFlavor).get(name)
        if flavor is None:
            yield f"ResourceFlavor {name} does not exist"
        elif flavor.fault:
            yield f"ResourceFlavor {name}: {flavor.fault}"
        elif flavor.spec.topology_name and flavor.spec.topology_name not in catalog.all(Topology):
            yield f"Topology {flavor.spec.topology_name}, which ResourceFlavor {name} names, does not exist"


def _loop_above(name: str, cohorts: dict[str, Cohort]) -> list[str]:
    path: dict[str, None] = {}
    while name in cohorts:
        if name in path:
            return [*path, name]
        path[name] = None
        name = cohorts[name].spec.parent_name
    return []


def _quotas(groups: tuple[ResourceGroup, ...]) -> tuple[Quota, ...]:
    def limit(resource: str, quantity: Quantity | None) -> int | None:
        return None if quantity is None else amount(resource, quantity)

    return tuple(
        Quota(
            flavor.name,
            quota.name,
            amount(quota.name, quota.nominal_quota),
            limit(quota.name, quota.borrowing_limit),
            limit(quota.name, quota.lending_limit),
        )
        for group in groups
        for flavor in group.flavors
        for quota in flavor.resources
    )
