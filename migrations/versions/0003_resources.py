"""Assistants, crons and the store."""

from alembic import op

revision = "0003"
down_revision = "0002"

ASSISTANTS = """
CREATE TABLE assistants (
    assistant_id uuid PRIMARY KEY,
    owner text,
    version integer NOT NULL DEFAULT 1,
    graph_id text NOT NULL,
    name text NOT NULL,
    description text,
    config json NOT NULL,
    context json NOT NULL,
    metadata jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX assistants_by_owner ON assistants (owner, created_at);
CREATE INDEX assistants_by_metadata ON assistants USING gin (metadata jsonb_path_ops);
CREATE TABLE assistant_versions (
    assistant_id uuid NOT NULL REFERENCES assistants ON DELETE CASCADE,
    version integer NOT NULL,
    graph_id text NOT NULL,
    name text NOT NULL,
    description text,
    config json NOT NULL,
    context json NOT NULL,
    metadata jsonb NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (assistant_id, version)
);
"""

CRONS = """
CREATE TABLE crons (
    cron_id uuid PRIMARY KEY,
    owner text,
    acting_for json,
    roles text[] NOT NULL,
    assistant_id uuid NOT NULL,
    -- The same id, unless it is that of a graph's own assistant, which has no row.
    stored_assistant_id uuid REFERENCES assistants ON DELETE CASCADE,
    thread_id uuid REFERENCES threads ON DELETE CASCADE,
    schedule text NOT NULL,
    timezone text,
    end_time timestamptz,
    enabled boolean NOT NULL,
    next_run_date timestamptz,
    on_run_completed text NOT NULL,
    multitask_strategy text NOT NULL,
    kwargs json NOT NULL,
    metadata jsonb NOT NULL,
    last_error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX crons_due ON crons (next_run_date) WHERE enabled;
CREATE INDEX crons_by_owner ON crons (owner, created_at);
CREATE INDEX crons_by_thread ON crons (thread_id) WHERE thread_id IS NOT NULL;
CREATE INDEX crons_by_assistant ON crons (stored_assistant_id) WHERE stored_assistant_id IS NOT NULL;
"""

# The table that LangGraph's Postgres store reads, which may be there already.
STORE = """
CREATE TABLE IF NOT EXISTS store (
    prefix text NOT NULL,
    key text NOT NULL,
    value jsonb NOT NULL,
    created_at timestamptz DEFAULT now(),
    updated_at timestamptz DEFAULT now(),
    PRIMARY KEY (prefix, key)
);
ALTER TABLE store ADD IF NOT EXISTS expires_at timestamptz, ADD IF NOT EXISTS ttl_minutes numeric;
-- As an integer, a time of under half a minute becomes zero, and the first read expires the item.
ALTER TABLE store ALTER ttl_minutes TYPE numeric;
CREATE INDEX IF NOT EXISTS store_prefix_idx ON store (prefix text_pattern_ops);
CREATE INDEX IF NOT EXISTS idx_store_expires_at ON store (expires_at) WHERE expires_at IS NOT NULL;
"""


def upgrade() -> None:
    for script in (ASSISTANTS, CRONS, STORE):
        op.execute(script)
