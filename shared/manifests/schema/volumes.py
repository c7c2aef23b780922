"""A pod's volumes, as far as they show resources or tie it to a node."""

from collections.abc import Collection

from berth.shared.manifests.schema.resources import containers_of, resource_reference
from berth.shared.manifests.schema.rules import (
    ANYTHING,
    TEXT,
    Check,
    Document,
    Finding,
    Findings,
    ListOf,
    Record,
    Text,
    Weight,
    either,
    quoted,
    repeats,
    suggestion,
)
from berth.shared.manifests.schema.words import DNS_LABEL


def _path_fault(path: str) -> str | None:
    if path.startswith(("/", "..")) or ".." in path.split("/"):
        return f"{quoted(path)} must be a relative path that neither has a '..' step nor starts with '..'"
    return None


_FILE = Record(
    {"path": Text(_path_fault), "fieldRef": ANYTHING, "resourceFieldRef": resource_reference("containerName")},
    unchecked="mode",
    required=("path",),
    exactly_one=("fieldRef", "resourceFieldRef"),
)


def _distinct_paths(projected: Document) -> Findings:
    return repeats(
        (("sources", position, "downwardAPI", "items", index, "path"), file["path"])
        for position, source in enumerate(projected.get("sources", ()))
        for index, file in enumerate(source.get("downwardAPI", {}).get("items", ()))
    )


def _one_source(volume: Document) -> Findings:
    if len(sources := [key for key in volume if key != "name"]) > 1:
        yield Finding((), f"must have one source, not {either(sources, 'and')}")


_PROJECTION = Record(
    {"downwardAPI": Record({"items": ListOf(_FILE)})},
    _one_source,
    unchecked="secret configMap serviceAccountToken clusterTrustBundle podCertificate",
)


def _shareable(claim: Document) -> Findings:
    if "ReadWriteOncePod" in claim.get("accessModes", ()):
        message = "ignored: Berth does not keep a second pod from a ReadWriteOncePod claim"
        yield Finding(("accessModes",), message, Weight.WARNING)


def _claim_spec(*checks: Check) -> Record:
    return Record(
        {"volumeName": TEXT, "storageClassName": TEXT.even_if_blank(), "accessModes": ListOf(TEXT)},
        *checks,
        unchecked="selector resources volumeMode dataSource dataSourceRef volumeAttributesClassName",
    )


CLAIM_SPEC = _claim_spec(_shareable)
_CLAIM_TEMPLATE = Record(
    {"metadata": Record({"name": TEXT}, unchecked=None), "spec": _claim_spec()}, unchecked="apiVersion kind status"
)
VOLUME = Record(
    {
        "name": DNS_LABEL,
        "downwardAPI": Record({"items": ListOf(_FILE)}, unchecked="defaultMode"),
        "projected": Record({"sources": ListOf(_PROJECTION)}, _distinct_paths, unchecked="defaultMode"),
        "persistentVolumeClaim": Record({"claimName": TEXT}, unchecked="readOnly", required=("claimName",)),
        "ephemeral": Record({"volumeClaimTemplate": _CLAIM_TEMPLATE}, formally_required=("volumeClaimTemplate",)),
    },
    _one_source,
    unchecked="""awsElasticBlockStore azureDisk azureFile cephfs cinder configMap csi emptyDir fc flexVolume flocker
        gcePersistentDisk gitRepo glusterfs hostPath image iscsi nfs photonPersistentDisk portworxVolume quobyte rbd
        scaleIO secret storageos vsphereVolume""",
    required=("name",),
)
MOUNT = Record(
    {"name": TEXT, "mountPath": TEXT},
    unchecked="readOnly recursiveReadOnly subPath subPathExpr mountPropagation",
    required=("name",),
    formally_required=("mountPath",),
)
CLAIM_TEMPLATES = ListOf(_CLAIM_TEMPLATE)


def claim_names(templates: Collection[Document]) -> set[str]:
    return {each.get("metadata", {}).get("name", "") for each in templates}


def mounts_exist(spec: Document, supplied: Collection[str] = ()) -> Findings:
    """`supplied` names the volumes that the pod's controller adds."""
    known = None
    for steps, container in containers_of(spec):
        for index, mount in enumerate(container.get("volumeMounts", ())):
            known = known or {*supplied, *(volume["name"] for volume in spec.get("volumes", ()))}
            if (name := mount["name"]) not in known:
                message = f"there is no volume {quoted(name)}{suggestion(name, known)}"
                yield Finding((*steps, "volumeMounts", index, "name"), message, Weight.FORMAL)
