"""Inventory: the nodes and topologies, and the filter that keeps only the labels that matter."""

from berth.services.inventory.machine import Inventory

__all__ = ["Inventory"]
