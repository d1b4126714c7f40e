"""The parts of large values, each stored once for its thread."""

from alembic import op

revision = "0011"
down_revision = "0010"

_PARTS = """
CREATE TABLE checkpoint_parts (
    thread_id text NOT NULL,
    id text NOT NULL,
    uses text[] NOT NULL,
    offsets integer[] NOT NULL,
    run_id uuid,
    blob bytea NOT NULL,
    PRIMARY KEY (thread_id, id)
)
"""


def upgrade() -> None:
    op.execute(_PARTS)
