"""The effect ledger."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE effects (
            thread_id  uuid NOT NULL REFERENCES threads ON DELETE CASCADE,
            key        uuid NOT NULL,
            name       text NOT NULL,
            step       text NOT NULL,
            call_ref   uuid,
            starts     integer NOT NULL,
            finished   boolean NOT NULL,
            detail     bytea NOT NULL,
            updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
            PRIMARY KEY (thread_id, key)
        );
        COMMENT ON COLUMN effects.step IS 'The checkpoint that the call started from';
        COMMENT ON COLUMN effects.call_ref IS 'Finds a tool call from the transcript alone; null for once()';
        COMMENT ON COLUMN effects.detail IS 'Questions asked and the result, encoded as checkpoints are';
        CREATE INDEX effects_by_call ON effects (thread_id, call_ref);
    """)


def downgrade() -> None:
    op.execute("DROP TABLE effects")
