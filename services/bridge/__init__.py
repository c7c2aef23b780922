"""The edge to a real Kubernetes cluster: it reports what happens there, and carries out what was decided."""

from berth.services.bridge.service import Bridge

__all__ = ["Bridge"]
