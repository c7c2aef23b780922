"""Allocation: quota, flavors, victims, nodes and devices as one decision, for a whole gang or not at all."""

from berth.services.allocation.machine import Allocation

__all__ = ["Allocation"]
