"""Berth runs the migrations itself, at start-up, inside the transaction that it hands over."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
