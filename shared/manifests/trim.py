"""Drops what has no bearing on scheduling, so that a heartbeat changes nothing and like pods are equal."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from berth.shared.kube.dra import Attribute, Device, ResourceSliceSpec
from berth.shared.kube.meta import Metadata
from berth.shared.kube.nodes import NodeStatus
from berth.shared.kube.pods import (
    Container,
    DownwardFile,
    DownwardSource,
    EphemeralSource,
    PodSpec,
    PodStatus,
    PodTemplate,
    Port,
    Volume,
    VolumeClaimTemplate,
    VolumeMount,
)
from berth.shared.kube.well_known import (
    COMPLETION_INDEX,
    IS_DEFAULT_CLASS,
    KUEUE,
    POD_CLAIM_NAME,
    SCRIPT,
    SELECTED_NODE,
)
from berth.shared.kube.workloads import JobSetSpec, JobSpec, JobTemplate, ReplicasSpec, StatefulSetSpec

_READ_ANNOTATIONS = (
    SCRIPT,
    "berth/",
    KUEUE,
    "jobset.sigs.k8s.io/",
    "alpha.jobset.sigs.k8s.io/",
    COMPLETION_INDEX,
    "kubernetes.io/config.mirror",
    POD_CLAIM_NAME,
    IS_DEFAULT_CLASS,
    SELECTED_NODE,
)
_NO_VALUE = Attribute()  # What is left of a type of attribute that Berth lacks.
_POD_CONDITIONS = ("Ready", "DisruptionTarget")


def trim_spec(spec: Any) -> Any:
    """The spec of any kind."""
    match spec:
        case PodSpec():
            return trim_pod_spec(spec)
        case JobSpec():
            return _job_spec(spec)
        case JobSetSpec():
            jobs = tuple(replace(job, template=_job_template(job.template)) for job in spec.replicated_jobs)
            return replace(spec, replicated_jobs=jobs)
        case StatefulSetSpec():
            claims = tuple(map(_claim_template, spec.volume_claim_templates))
            return replace(spec, template=_pod_template(spec.template), volume_claim_templates=claims)
        case ReplicasSpec():
            return replace(spec, template=_pod_template(spec.template))
        case ResourceSliceSpec() if any(_NO_VALUE in each.attributes.values() for each in spec.devices):
            return replace(spec, devices=tuple(map(_with_known_attributes, spec.devices)))
    return spec


def _with_known_attributes(device: Device) -> Device:
    return replace(device, attributes={name: each for name, each in device.attributes.items() if each != _NO_VALUE})


def trim_status(status: Any) -> Any:
    """The status of any kind."""
    match status:
        case PodStatus():
            return replace(status, conditions=tuple(each for each in status.conditions if each.type in _POD_CONDITIONS))
        case NodeStatus():
            conditions = tuple(each for each in status.conditions if each.type == "Ready")
            return NodeStatus(status.allocatable or status.capacity, conditions)
    return status


def trim_annotations(annotations: dict[str, str], kind: str = "") -> dict[str, str]:
    kept = SCRIPT if kind == "Node" else _READ_ANNOTATIONS
    return {key: value for key, value in annotations.items() if key.startswith(kept)}


def _template_metadata(metadata: Metadata) -> Metadata:
    return Metadata(labels=metadata.labels, annotations=trim_annotations(metadata.annotations))


def _job_template(template: JobTemplate) -> JobTemplate:
    return JobTemplate(_template_metadata(template.metadata), _job_spec(template.spec))


def _job_spec(spec: JobSpec) -> JobSpec:
    return replace(spec, template=_pod_template(spec.template))


def _pod_template(template: PodTemplate) -> PodTemplate:
    return PodTemplate(_template_metadata(template.metadata), trim_pod_spec(template.spec))


def trim_pod_spec(spec: PodSpec) -> PodSpec:
    volumes = tuple(filter(None, map(_volume, spec.volumes)))
    kept = {volume.name for volume in volumes}

    def trimmed(container: Container) -> Container:
        if not (container.ports or container.env or container.volume_mounts):
            return container
        variables = {each.name: each for each in container.env}.values()  # The last of a name wins.
        mounted = dict.fromkeys(mount.name for mount in container.volume_mounts if mount.name in kept)
        return replace(
            container,
            ports=_host_ports(container.ports, spec.host_network),
            env=tuple(each for each in variables if each.value_from and each.value_from.resource_field_ref),
            volume_mounts=tuple(map(VolumeMount, mounted)),
        )

    return replace(
        spec,
        containers=tuple(map(trimmed, spec.containers)),
        init_containers=tuple(map(trimmed, spec.init_containers)),
        volumes=volumes,
        topology_spread_constraints=tuple(
            each for each in spec.topology_spread_constraints if each.when_unsatisfiable != "ScheduleAnyway"
        ),
    )


def _host_ports(ports: Iterable[Port], host_network: bool) -> tuple[Port, ...]:
    if host_network:
        ports = (replace(port, host_port=port.host_port or port.container_port) for port in ports)
    return tuple(port for port in ports if port.host_port)


def _claim_template(template: VolumeClaimTemplate) -> VolumeClaimTemplate:
    return VolumeClaimTemplate(Metadata(template.metadata.name), template.spec)


def _volume(volume: Volume) -> Volume | None:
    if volume.persistent_volume_claim:
        return Volume(volume.name, persistent_volume_claim=volume.persistent_volume_claim)
    if volume.ephemeral:
        return Volume(volume.name, ephemeral=EphemeralSource(_claim_template(volume.ephemeral.volume_claim_template)))
    files = tuple(DownwardFile(path, reference) for path, reference in volume.resource_files().items())
    return Volume(volume.name, downward_api=DownwardSource(files)) if files else None
