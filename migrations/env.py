"""Alembic's entry point. `threadkeep.db.migrate` supplies the connection and holds the lock."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table=context.config.attributes["version_table"],
)
context.run_migrations()
