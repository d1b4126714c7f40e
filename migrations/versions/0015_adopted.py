"""What `threadkeep adopt` has copied, so that another run of it doubles and overwrites nothing."""

from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    # No foreign key: a row that outlives its copy is how a deleted one stays deleted.
    op.execute("""
        CREATE TABLE adopted (
            kind text NOT NULL,
            source uuid NOT NULL,
            digest uuid NOT NULL,
            place text NOT NULL,
            terms jsonb NOT NULL,
            mark text NOT NULL,
            compared boolean NOT NULL DEFAULT false,
            PRIMARY KEY (kind, source)
        );
        COMMENT ON COLUMN adopted.source IS 'A digest of its id at the source';
        COMMENT ON COLUMN adopted.digest IS 'Changes whenever it does at the source';
        COMMENT ON COLUMN adopted.place IS 'Its id here';
        COMMENT ON COLUMN adopted.mark IS 'Changes whenever it does here';
    """)
