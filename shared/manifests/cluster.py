"""Reads the objects that an API server sends."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b

from msgspec import ValidationError, json
from msgspec.structs import replace

from berth.shared.kube import AnyObject
from berth.shared.kube.dra import ResourceSlice
from berth.shared.kube.meta import Metadata
from berth.shared.kube.pods import Pod
from berth.shared.manifests.faults import Fault
from berth.shared.manifests.names import NameMaker
from berth.shared.manifests.objects import read_object
from berth.shared.manifests.reading import fault_in
from berth.shared.manifests.trim import trim_annotations, trim_pod_spec, trim_spec, trim_status

_INSTRUCTIONS = ("berth", "kueue.", "alpha.jobset.", "scheduling.")
_MOST_REMEMBERED = 4096
_decode_pod = json.Decoder(Pod).decode
_decode_slice = json.Decoder(ResourceSlice).decode
_sound: set[bytes] = set()
"""Digests of the traits of objects for which the shortcut and the full reading have agreed."""


def from_cluster(kind: str, raw: bytes, warn: Callable[[Fault], None] | None = None) -> AnyObject:
    """Never refuses an object: one that Berth cannot judge has a `fault`.

    Pods and slices come by the thousand. They are decoded straight into their types, and only the first that has
    certain traits is read in full, and can cause warnings.
    """
    quick, traits = None, b""
    if kind in _SHORTCUTS:
        with suppress(ValidationError):
            quick, traits = _SHORTCUTS[kind](raw)
            traits = traits and blake2b(traits, digest_size=16).digest()
            if traits in _sound:
                return quick
    document = json.decode(raw) | {"kind": kind}
    whole, _, warnings = read_object(kind, document, NameMaker(""), stored=True)
    if whole is None:
        raise ValueError(f"the API server sent a {kind} without a name")
    if warn:
        for finding in warnings:
            warn(fault_in(document, finding))
    if traits and whole == quick:
        if len(_sound) >= _MOST_REMEMBERED:
            _sound.clear()
        _sound.add(traits)
    return whole


def _trimmed(metadata: Metadata) -> Metadata:
    return replace(metadata, annotations=trim_annotations(metadata.annotations)) if metadata.annotations else metadata


def _instructions(entries: dict[str, str]) -> list[tuple[str, str]]:
    return [entry for entry in entries.items() if entry[0].startswith(_INSTRUCTIONS)]


def _pod(raw: bytes) -> tuple[AnyObject, bytes]:
    pod = _decode_pod(raw)
    metadata, spec = pod.metadata, trim_pod_spec(pod.spec)
    ignored = pod.spec.topology_spread_constraints, b'"podAffinityTerm"' in raw
    traits = replace(spec, node_name=""), _instructions(metadata.labels), _instructions(metadata.annotations), ignored
    return Pod(_trimmed(metadata), "", spec, trim_status(pod.status)), json.encode(traits)


def _slice(raw: bytes) -> tuple[AnyObject, bytes]:
    """Of all that an API server accepts in a slice, only a quantity can be beyond Berth."""
    whole = _decode_slice(raw)
    counters = [each.counters for each in whole.spec.shared_counters]
    devices = [(each.capacity, [used.counters for used in each.consumes_counters]) for each in whole.spec.devices]
    traits = b"" if b'"basic"' in raw else json.encode((counters, devices, b'"bindingConditions"' in raw))
    return ResourceSlice(_trimmed(whole.metadata), "", trim_spec(whole.spec)), traits


_SHORTCUTS = {"Pod": _pod, "ResourceSlice": _slice}
