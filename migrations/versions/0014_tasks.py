"""Which run a run continues, so that they can be shown as one task, and where a task's changes are sent."""

from alembic import op

revision = "0014"
down_revision = "0013"

TASKS = """
ALTER TABLE runs ADD COLUMN continues uuid, ADD COLUMN cut_short boolean NOT NULL DEFAULT false;
CREATE INDEX runs_continuing ON runs (continues) WHERE continues IS NOT NULL;

CREATE TABLE push_targets (
    task_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    target_id text NOT NULL,
    url text NOT NULL,
    token text,
    scheme text,
    credentials text,
    told_state text,
    told_at timestamptz,
    PRIMARY KEY (task_id, target_id)
);
CREATE INDEX push_targets_open ON push_targets (task_id)
    WHERE told_state IS NULL OR told_state IN ('submitted', 'working', 'input_required');
"""


def upgrade() -> None:
    op.execute(TASKS)
