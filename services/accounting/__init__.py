"""Accounting: what a pod costs, how a gang ranks, and whether the quota tree makes sense."""

from berth.services.accounting.machine import Accounting

__all__ = ["Accounting"]
