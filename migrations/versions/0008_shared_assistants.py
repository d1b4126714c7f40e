"""Assistants that an admin has shared with all users."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.execute("ALTER TABLE assistants ADD shared boolean NOT NULL DEFAULT false")
