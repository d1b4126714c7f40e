"""When a thread's state last changed, and the key for the seals of stored classes."""

import secrets

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # Until now clients were shown `updated_at` in its place, so their lists keep their order.
    op.execute("""
        ALTER TABLE threads ADD COLUMN state_updated_at timestamptz NOT NULL DEFAULT statement_timestamp();
        UPDATE threads SET state_updated_at = updated_at;
        CREATE INDEX threads_by_state_update ON threads (state_updated_at);
    """)
    op.execute("CREATE TABLE seal_key (key bytea NOT NULL)")
    op.execute(f"INSERT INTO seal_key VALUES (decode('{secrets.token_hex(32)}', 'hex'))")
