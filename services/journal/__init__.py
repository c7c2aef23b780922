"""The only writer of the SQL log: one gapless order, durable before it is announced, and one writer per service."""

from berth.services.journal.journal import Journal

__all__ = ["Journal"]
