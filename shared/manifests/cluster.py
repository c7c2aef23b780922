"""Reads the objects that an API server sends."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b

from msgspec import ValidationError, json
from msgspec.structs import replace

from berth.shared.kube import AnyObject
from berth.shared.kube.dra import ResourceClaim, ResourceSlice
from berth.shared.kube.meta import Metadata
from berth.shared.kube.nodes import Node
from berth.shared.kube.pods import Pod
from berth.shared.manifests.faults import Fault
from berth.shared.manifests.names import NameMaker
from berth.shared.manifests.objects import read_object
from berth.shared.manifests.reading import fault_in
from berth.shared.manifests.schema.rules import Weight
from berth.shared.manifests.trim import trim_annotations, trim_pod_spec, trim_spec, trim_status

_INSTRUCTIONS = ("berth", "kueue.", "alpha.jobset.", "scheduling.")
# Fields that Berth warns of, and that leave no trace in a decoded object.
_LACKING_IN_PODS = (b'"podAffinityTerm"', b'"schedulingGroup"', b'"workloadRef"', b'"restartPolicyRules"')
_LACKING_IN_SLICES = (b'"bindingConditions"', b'"nodeAllocatableResourceMappings"')
_MOST_REMEMBERED = 4096
_decode_pod = json.Decoder(Pod).decode
_decode_node = json.Decoder(Node).decode
_decode_claim = json.Decoder(ResourceClaim).decode
_decode_slice = json.Decoder(ResourceSlice).decode
_sound: dict[bytes, list[Fault]] = {}
"""The warnings of objects for which the shortcut and the full reading have agreed, by the digest of their traits."""


def from_cluster(kind: str, raw: bytes, warn: Callable[[Fault], None] | None = None) -> AnyObject:
    """Never refuses an object: one that Berth cannot judge has a `fault`.

    Some kinds come by the thousand. They are decoded straight into their types, and only the first that has
    certain traits is read in full.
    """
    whole, warnings = _read(kind, raw)
    if warn:
        for warning in warnings:
            warn(replace(warning, namespace=whole.metadata.namespace, name=whole.metadata.name))
    return whole


def _read(kind: str, raw: bytes) -> tuple[AnyObject, list[Fault]]:
    quick, digest = None, b""
    if kind in _SHORTCUTS:
        with suppress(ValidationError):
            quick, traits = _SHORTCUTS[kind](raw)
            digest = blake2b(json.encode(traits), digest_size=16, person=kind.encode()).digest() if traits else b""
            if digest in _sound:
                return quick, _sound[digest]
    document = json.decode(raw) | {"kind": kind}
    whole, _, findings = read_object(kind, document, NameMaker(""), stored=True)
    if whole is None:
        raise ValueError(f"the API server sent a {kind} without a name")
    if digest and whole == quick:
        if len(_sound) >= _MOST_REMEMBERED:
            _sound.clear()
        _sound[digest] = [fault_in(document, each) for each in findings if each.weight is not Weight.UNKNOWN]
    return whole, [fault_in(document, each) for each in findings]


def _trimmed(metadata: Metadata, kind: str = "") -> Metadata:
    annotations = metadata.annotations
    return replace(metadata, annotations=trim_annotations(annotations, kind)) if annotations else metadata


def _instructions(metadata: Metadata) -> list[list[tuple[str, str]]]:
    """The labels and annotations that Berth may find fault with."""
    return [
        [(key, entries[key]) for key in _instructing(tuple(entries))]
        for entries in (metadata.labels, metadata.annotations)
    ]


@lru_cache(maxsize=256)
def _instructing(keys: tuple[str, ...]) -> list[str]:
    """Thousands of nodes have the same many keys."""
    return [key for key in keys if key.startswith(_INSTRUCTIONS)]


def _pod(raw: bytes) -> tuple[AnyObject, object]:
    pod = _decode_pod(raw)
    spec = trim_pod_spec(pod.spec)
    ignored = pod.spec.topology_spread_constraints, [field in raw for field in _LACKING_IN_PODS]
    traits = replace(spec, node_name=""), _instructions(pod.metadata), ignored
    return Pod(_trimmed(pod.metadata), "", spec, trim_status(pod.status)), traits


def _node(raw: bytes) -> tuple[AnyObject, object]:
    node = _decode_node(raw)
    traits = node.spec, node.status.allocatable, node.status.capacity, _instructions(node.metadata)
    return Node(_trimmed(node.metadata, "Node"), "", node.spec, trim_status(node.status)), traits


def _claim(raw: bytes) -> tuple[AnyObject, object]:
    claim = _decode_claim(raw)
    granted = claim.status.allocation.devices.results if claim.status.allocation else ()
    traits = claim.spec, [each.consumed_capacity for each in granted], _instructions(claim.metadata)
    return ResourceClaim(_trimmed(claim.metadata), "", claim.spec, claim.status), traits


def _slice(raw: bytes) -> tuple[AnyObject, object]:
    """Of all that an API server accepts in a slice, only a quantity can be beyond Berth."""
    whole = _decode_slice(raw)
    counters = [each.counters for each in whole.spec.shared_counters]
    devices = [(each.capacity, [used.counters for used in each.consumes_counters]) for each in whole.spec.devices]
    spec = trim_spec(whole.spec)
    ignored = spec is not whole.spec, [field in raw for field in _LACKING_IN_SLICES]
    traits = None if b'"basic"' in raw else (counters, devices, ignored)
    return ResourceSlice(_trimmed(whole.metadata), "", spec), traits


_SHORTCUTS = {"Pod": _pod, "Node": _node, "ResourceClaim": _claim, "ResourceSlice": _slice}
"""Each gives the object, and its traits: all of it that a fault or a warning could depend on."""
