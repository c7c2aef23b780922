"""Reads Kubernetes manifests and dumps into checked, trimmed objects."""

from berth.shared.manifests.cluster import from_cluster
from berth.shared.manifests.faults import Fault, InvalidInput
from berth.shared.manifests.objects import as_document
from berth.shared.manifests.reading import Reading, check, load
from berth.shared.manifests.settings import load_config

__all__ = ["Fault", "InvalidInput", "Reading", "as_document", "check", "from_cluster", "load", "load_config"]
