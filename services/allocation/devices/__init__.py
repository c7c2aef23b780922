"""Dynamic Resource Allocation: which devices a pod can have on a node, and who holds which."""

from berth.services.allocation.devices.allocator import OUT_OF_REACH, Devices
from berth.services.allocation.devices.demand import Demand
from berth.services.allocation.devices.outlook import Outlook
from berth.services.allocation.devices.solver import FIT_WEIGHT, Offer

__all__ = ["FIT_WEIGHT", "OUT_OF_REACH", "Demand", "Devices", "Offer", "Outlook"]
