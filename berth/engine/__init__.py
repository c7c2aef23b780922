"""Composes the services into the things that users run."""
