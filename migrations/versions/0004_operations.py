"""Tool statistics, and where a run came from."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE tool_stats (
            minute   timestamptz NOT NULL,
            tool     text NOT NULL,
            calls    bigint NOT NULL,
            failures bigint NOT NULL,
            total_ms double precision NOT NULL,
            max_ms   double precision NOT NULL,
            PRIMARY KEY (minute, tool)
        );
        ALTER TABLE runs ADD COLUMN origin json;
        COMMENT ON COLUMN runs.origin IS 'The id and trace context of the request that made the run';
    """)
