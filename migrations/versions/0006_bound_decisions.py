"""Decisions that are bound to one call and outlive their thread, totals, and messages that wait."""

from alembic import op

revision = "0006"
down_revision = "0005"

APPROVALS = """
ALTER TABLE approvals
    ALTER thread_id DROP NOT NULL,
    ADD decided_roles text[],
    ADD binding uuid,
    ADD result json,
    ADD holds_messages boolean NOT NULL DEFAULT false,
    ADD deleted_thread_id uuid,
    ADD kept_until timestamptz;
COMMENT ON COLUMN approvals.thread_id IS 'Null once the thread is deleted, so that no new one inherits it';
COMMENT ON COLUMN approvals.binding IS 'The call that took the decision, in the settings that it had then';
CREATE INDEX approvals_by_deleted_thread ON approvals (deleted_thread_id) WHERE kept_until IS NOT NULL;
CREATE INDEX approvals_kept ON approvals (kept_until) WHERE kept_until IS NOT NULL;
"""

# No foreign key: deleting a thread must not reset a total.
COUNTED_CALLS = """
CREATE TABLE counted_calls (
    thread_id uuid NOT NULL,
    key uuid NOT NULL,
    name text NOT NULL,
    requester text,
    amounts jsonb NOT NULL,
    identity uuid,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz,
    PRIMARY KEY (thread_id, key)
);
COMMENT ON COLUMN counted_calls.identity IS 'A digest of the arguments that the policy names as unique';
CREATE INDEX counted_calls_by_time ON counted_calls (name, started_at);
CREATE INDEX counted_calls_by_requester ON counted_calls (name, requester, started_at);
CREATE INDEX counted_calls_by_identity ON counted_calls (identity) WHERE identity IS NOT NULL;
CREATE INDEX counted_calls_by_expiry ON counted_calls (expires_at) WHERE expires_at IS NOT NULL;
ALTER TABLE effects ADD fingerprints uuid[] NOT NULL DEFAULT '{}';
COMMENT ON COLUMN effects.fingerprints IS 'Digests by which a later call finds that it equals this one';
"""

THREADS = """
ALTER TABLE threads DROP status, ADD holds_messages boolean NOT NULL DEFAULT false;
ALTER TABLE threads ADD status text NOT NULL GENERATED ALWAYS AS (
    CASE WHEN active_run IS NOT NULL OR waiting_runs > 0 AND NOT holds_messages THEN 'busy'
    ELSE rest_status END
) STORED;
CREATE INDEX threads_by_status ON threads (status, created_at) WHERE status <> 'idle';
"""

CRONS = """
ALTER TABLE crons ADD by_api_key boolean NOT NULL DEFAULT false;
COMMENT ON COLUMN crons.by_api_key IS 'Whether its user has been seen among the API keys of the project file';
"""


def upgrade() -> None:
    for script in (APPROVALS, COUNTED_CALLS, THREADS, CRONS):
        op.execute(script)
