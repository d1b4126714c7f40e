"""Tool statistics also keep the calls that were lost, and the last error of each minute."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE tool_stats
            ADD COLUMN lost bigint NOT NULL DEFAULT 0,
            ADD COLUMN last_error text,
            ADD COLUMN last_error_at timestamptz
    """)
