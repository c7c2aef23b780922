"""Owns gangs and their stages: what each workload asks for, when its stages start, and how it ends."""

from berth.services.orchestration.machine import Orchestration

__all__ = ["Orchestration"]
