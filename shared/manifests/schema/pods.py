"""Pods and pod templates."""

from berth.shared.manifests.schema.annotations import pod_group, topology_request
from berth.shared.manifests.schema.meta import TEMPLATE_METADATA, whole_object
from berth.shared.manifests.schema.placement import (
    AFFINITY,
    SPREAD_CONSTRAINT,
    TOLERATION,
    distinct_spread,
    label_keys_are_new,
)
from berth.shared.manifests.schema.resources import (
    POD_RESOURCES,
    QUANTITIES,
    RESOURCES,
    containers_of,
    pod_covers_containers,
    resource_reference,
    template_hugepages,
)
from berth.shared.manifests.schema.rules import (
    BOOLEAN,
    INT32,
    INT64,
    TEXT,
    Document,
    Finding,
    Findings,
    Integer,
    ListOf,
    Record,
    Remembered,
    Unsupported,
    Weight,
    one_of,
    quoted,
    repeats,
    under,
)
from berth.shared.manifests.schema.volumes import MOUNT, VOLUME, mounts_exist
from berth.shared.manifests.schema.words import DNS_LABEL, DNS_NAME, LABEL_KEY, LABELS

PREEMPTION_POLICY = one_of("PreemptLowerPriority", "Never").even_if_blank()
_RESTART_POLICY = one_of("Always", "OnFailure", "Never")
_SIDECAR_ONLY = ("lifecycle", "livenessProbe", "readinessProbe", "startupProbe")
_NO_POD_GROUPS = Unsupported("ignored: Berth has no scheduling.k8s.io pod groups, but places a Job's pods as a gang")


def _one_value(variable: Document) -> Findings:
    if "value" in variable and "valueFrom" in variable:
        yield Finding(("valueFrom",), "cannot be combined with value", Weight.FORMAL)
    elif "valueFrom" in variable and len(variable["valueFrom"]) != 1:
        yield Finding(("valueFrom",), "must have exactly one source", Weight.FORMAL)


_VARIABLE_SOURCE = Record(
    {"resourceFieldRef": resource_reference()},
    unchecked="fieldRef configMapKeyRef secretKeyRef fileKeyRef",
)
_VARIABLE = Record({"name": TEXT, "value": TEXT, "valueFrom": _VARIABLE_SOURCE}, _one_value, required=("name",))
_PORT = Record(
    {
        "containerPort": Integer(1, 65535),
        "hostPort": Integer(0, 65535),
        "hostIP": TEXT,
        "protocol": one_of("TCP", "UDP", "SCTP"),
    },
    unchecked="name",
    required=("containerPort",),
)
_CONTAINER = Remembered(
    Record(
        {
            "name": DNS_LABEL,
            "image": TEXT,
            "resources": RESOURCES,
            "restartPolicy": _RESTART_POLICY.even_if_blank(),
            "restartPolicyRules": Unsupported("ignored: a simulation has no restart rules for single containers"),
            "ports": ListOf(_PORT),
            "env": ListOf(_VARIABLE),
            "volumeMounts": ListOf(MOUNT, unique="mountPath"),
        },
        unchecked=f"""args command envFrom imagePullPolicy resizePolicy securityContext stdin stdinOnce tty workingDir
            terminationMessagePath terminationMessagePolicy volumeDevices {" ".join(_SIDECAR_ONLY)}""",
        required=("name",),
        formally_required=("image",),
        hints=dict.fromkeys(("requests", "limits", "claims"), "it belongs under resources"),
    )
)
_CLAIM_SOURCES = ("resourceClaimName", "resourceClaimTemplateName")
_POD_CLAIM = Record(
    {"name": DNS_LABEL} | dict.fromkeys(_CLAIM_SOURCES, DNS_NAME.even_if_blank()),
    required=("name",),
    exactly_one=_CLAIM_SOURCES,
    hints={"source": "since Kubernetes 1.31, its fields stand beside name"},
)


def _containers(spec: Document) -> Findings:
    yield from repeats(((*steps, "name"), container["name"]) for steps, container in containers_of(spec))
    for index, container in enumerate(spec.get("initContainers", ())):
        for field in _SIDECAR_ONLY:
            if field in container and container.get("restartPolicy") != "Always":
                yield Finding(("initContainers", index, field), "is only for a sidecar, with restartPolicy: Always")


def _host_ports(spec: Document) -> Findings:
    """Init containers take turns, so the ports of each need only differ from its own."""
    taken = []
    for steps, container in containers_of(spec):
        turn = steps if steps[0] == "initContainers" else ()
        for index, port in enumerate(container.get("ports", ())):
            at, inner = (*steps, "ports", index, "hostPort"), port["containerPort"]
            number = port.get("hostPort") or (inner if spec.get("hostNetwork") else 0)
            if spec.get("hostNetwork") and number != inner and not turn:
                yield Finding(at, "must equal containerPort with hostNetwork")
            if number:
                taken.append((at, (turn, port.get("hostIP"), number, port.get("protocol", "TCP"))))
    for repeat in repeats(taken):
        yield Finding(repeat.steps, "is taken twice, for one protocol and address")


def _claims_exist(spec: Document) -> Findings:
    known = {claim["name"] for claim in spec.get("resourceClaims", ())}
    for steps, container in containers_of(spec):
        used: dict[str, set[str]] = {}
        for index, claim in enumerate(container.get("resources", {}).get("claims", ())):
            at, name, request = (*steps, "resources", "claims", index), claim["name"], claim.get("request", "")
            earlier = used.setdefault(name, set())
            if name not in known:
                yield Finding((*at, "name"), f"the pod's resourceClaims have no {quoted(name)}")
            elif earlier and (not request or request in earlier or "" in earlier):
                yield Finding(at, f"{quoted(name)} is given twice")
            earlier.add(request)


def _gated_only_if_unbound(spec: Document) -> Findings:
    if "nodeName" in spec and spec.get("schedulingGates"):
        yield Finding(("nodeName",), "cannot be set while there are schedulingGates", Weight.FORMAL)


def _pod_spec(**defaults: str) -> Remembered:
    return Remembered(
        Record(
            {
                "containers": ListOf(_CONTAINER, least=1),
                "initContainers": ListOf(_CONTAINER),
                "resources": POD_RESOURCES,
                "overhead": QUANTITIES,
                "runtimeClassName": DNS_NAME.even_if_blank(),
                "nodeName": DNS_NAME,
                "nodeSelector": LABELS,
                "affinity": AFFINITY,
                "tolerations": ListOf(TOLERATION),
                "topologySpreadConstraints": ListOf(SPREAD_CONSTRAINT),
                "hostNetwork": BOOLEAN,
                "volumes": ListOf(VOLUME, unique="name"),
                "resourceClaims": ListOf(_POD_CLAIM, unique="name"),
                "schedulingGates": ListOf(Record({"name": LABEL_KEY}, required=("name",)), unique="name"),
                "schedulerName": TEXT,
                "priorityClassName": DNS_NAME,
                "priority": INT32,
                "preemptionPolicy": PREEMPTION_POLICY,
                "restartPolicy": _RESTART_POLICY,
                "activeDeadlineSeconds": Integer(1),
                "terminationGracePeriodSeconds": INT64,
                "schedulingGroup": _NO_POD_GROUPS,
                "workloadRef": _NO_POD_GROUPS,
            },
            _containers,
            _host_ports,
            _claims_exist,
            _gated_only_if_unbound,
            distinct_spread,
            pod_covers_containers,
            unchecked="""automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
                hostAliases hostIPC hostPID hostUsers hostname hostnameOverride imagePullSecrets os readinessGates
                securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain""",
            required=("containers",),
            defaults=defaults,
            hints=dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), "it belongs under affinity"),
        )
    )


def pod_template(**defaults: str) -> Record:
    fields = {"metadata": TEMPLATE_METADATA, "spec": _pod_spec(**defaults)}
    return Record(fields, topology_request, label_keys_are_new, template_hugepages, required=("spec",))


def _own_mounts(pod: Document) -> Findings:
    return under(("spec",), mounts_exist(pod["spec"]))


POD_TEMPLATE = pod_template()
POD = whole_object({"spec": _pod_spec()}, _own_mounts, topology_request, label_keys_are_new, pod_group)
