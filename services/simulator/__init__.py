"""The edge to a cluster that does not exist: it plays the kubelets, the Job controller and those of `apps/v1`."""

from berth.services.simulator.machine import Simulator

__all__ = ["Simulator"]
