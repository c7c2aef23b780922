"""Berth: an event-sourced scheduler for shared GPU clusters."""
