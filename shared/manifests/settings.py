"""Reads `--config` files: Berth's own, or Kueue's Configuration."""

from collections.abc import Callable
from os import PathLike, fspath

from msgspec import convert

from berth.shared.config import Config
from berth.shared.manifests.faults import Fault, InvalidInput, Unreadable, spell_field
from berth.shared.manifests.files import read_file
from berth.shared.manifests.schema.kueue import NO_FAIR_SHARING
from berth.shared.manifests.schema.rules import (
    Document,
    Finding,
    Findings,
    ListOf,
    MapOf,
    Quantity,
    Record,
    Text,
    Unsupported,
    Weight,
    one_of,
    repeats,
)
from berth.shared.manifests.schema.words import DNS_NAME, LABEL_KEY

_PREFIXES = ListOf(Text(lambda prefix: None if prefix else "must not be empty, since that would match everything"))


def _each_class_once(resources: Document) -> Findings:
    return repeats(
        (("deviceClassMappings", position, "deviceClassNames", index), name)
        for position, mapping in enumerate(resources.get("deviceClassMappings", ()))
        for index, name in enumerate(mapping["deviceClassNames"])
    )


_MAPPING = Record(
    {
        "name": LABEL_KEY,
        "deviceClassNames": ListOf(DNS_NAME, least=1),
        "sources": Unsupported("ignored: Berth has no quota on counters or capacity, and counts whole devices"),
    },
    required=("name", "deviceClassNames"),
)
_TRANSFORMATION = Record(
    {
        "input": LABEL_KEY,
        "strategy": one_of("Retain", "Replace"),
        "multiplyBy": LABEL_KEY,
        "outputs": MapOf(LABEL_KEY, Quantity(signed=True)),
    },
    required=("input",),
)
_RESOURCES = Record(
    {
        "excludeNodeLabelPrefixes": _PREFIXES,
        "excludeNodeLabels": ListOf(LABEL_KEY),
        "includeNodeLabelPrefixes": _PREFIXES,
        "excludeResourcePrefixes": _PREFIXES,
        "deviceClassMappings": ListOf(_MAPPING, unique="name"),
        "transformations": ListOf(_TRANSFORMATION, unique="input"),
        "quotaCheckStrategy": Unsupported("ignored: a queue must cover every resource that is not excluded"),
    },
    _each_class_once,
)
_CONFIG = Record(
    {
        "apiVersion": one_of("config.kueue.x-k8s.io/v1beta2", "config.kueue.x-k8s.io/v1beta1"),
        "kind": one_of("Configuration"),
        "resources": _RESOURCES,
        "fairSharing": NO_FAIR_SHARING,
        "admissionFairSharing": NO_FAIR_SHARING,
        "manageJobsWithoutQueueName": Unsupported("ignored: work without a queue label is under no quota"),
        "managedJobsNamespaceSelector": Unsupported("ignored: queue labels count in every namespace"),
        "waitForPodsReady": Unsupported("ignored: Berth places gangs whole, and has no time-out for their readiness"),
        "multiKueue": Unsupported("ignored: Berth schedules one cluster"),
        "featureGates": Unsupported("ignored: Berth has no feature gates"),
    },
    unchecked="""namespace internalCertManagement clientConnection integrations objectRetentionPolicies visibilityServer
        webhook leaderElection metrics health pprofBindAddress controller tls""",
    hints=dict.fromkeys(_RESOURCES.fields, "it belongs under resources"),
)


def load_config(path: str | PathLike[str] | None, warn: Callable[[Fault], None] | None = None) -> Config:
    """The defaults if there is no path. Raises InvalidInput."""
    if path is None:
        return Config()
    file = fspath(path)
    try:
        parsed = read_file(file)
        documents = [(number, each) for number, each in enumerate(parsed.documents()) if each is not None]
    except Unreadable as error:
        raise InvalidInput([Fault(file=file, line=error.line, message=str(error))]) from None
    if len(documents) > 1:
        raise InvalidInput([Fault(file=file, message=f"settings must be one document, not {len(documents)}")])
    number, document = documents[0] if documents else (0, {})
    findings: list[Finding] = []
    settings = _CONFIG.read(document, (number,), findings)
    lines = parsed.lines([each.steps for each in findings]) if findings else {}
    errors = []
    for steps, message, weight in findings:
        fault = Fault(file=file, line=lines[steps], field=spell_field(steps[1:]), message=message)
        if weight is not Weight.WARNING:
            errors.append(fault)
        elif warn:
            warn(fault)
    if errors:
        raise InvalidInput(errors)
    return convert(settings, Config)
