"""Threads, runs, events, approvals, checkpoints and the queue."""

from importlib.resources import files

from alembic import op

revision = "0001"
down_revision = None

THREADS = """
CREATE TABLE threads (
    thread_id uuid PRIMARY KEY,
    owner text,
    metadata jsonb NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    active_run uuid,
    waiting_runs integer NOT NULL DEFAULT 0 CHECK (waiting_runs >= 0),
    rest_status text NOT NULL DEFAULT 'idle' CHECK (rest_status IN ('idle', 'interrupted', 'error')),
    status text NOT NULL GENERATED ALWAYS AS (
        CASE WHEN active_run IS NOT NULL OR waiting_runs > 0 THEN 'busy' ELSE rest_status END
    ) STORED,
    cut_short boolean NOT NULL DEFAULT false,
    graph_id text,
    graph_version text,
    checkpoint_id text,
    last_event bigint NOT NULL DEFAULT 0,
    -- json, not jsonb, wherever a graph's or a user's text goes: only json can hold U+0000.
    state json,
    paused_with json,
    usage jsonb NOT NULL DEFAULT '{}',
    temporary boolean NOT NULL DEFAULT false,
    ttl_minutes double precision,
    ttl_strategy text,
    expires_at timestamptz
) WITH (fillfactor = 80);
CREATE INDEX threads_by_creation ON threads (created_at);
CREATE INDEX threads_by_update ON threads (updated_at);
CREATE INDEX threads_by_owner ON threads (owner, created_at) WHERE owner IS NOT NULL;
CREATE INDEX threads_by_status ON threads (status, created_at) WHERE status <> 'idle';
CREATE INDEX threads_by_metadata ON threads USING gin (metadata jsonb_path_ops) WITH (fastupdate = off);
CREATE INDEX threads_by_expiry ON threads (expires_at) WHERE expires_at IS NOT NULL;
"""

RUNS = """
CREATE TABLE runs (
    run_id uuid PRIMARY KEY,
    thread_id uuid NOT NULL REFERENCES threads ON DELETE CASCADE,
    position bigint GENERATED ALWAYS AS IDENTITY,
    assistant_id uuid NOT NULL,
    graph_id text NOT NULL,
    graph_version text NOT NULL,
    status text NOT NULL
        CHECK (status IN ('pending', 'running', 'success', 'error', 'timeout', 'interrupted')),
    metadata jsonb NOT NULL,
    kwargs json NOT NULL,
    answers json,
    multitask_strategy text NOT NULL,
    created_by text,
    acting_for json,
    idempotency_key text,
    request_digest text,
    not_before timestamptz,
    job_id bigint,
    attempt integer NOT NULL DEFAULT 0,
    crashes integer NOT NULL DEFAULT 0,
    cancel_action text CHECK (cancel_action IN ('interrupt', 'rollback')),
    cancel_reason text,
    events_after bigint,
    last_event bigint,
    messages_after integer,
    output json,
    error json,
    usage jsonb NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (fillfactor = 80);
CREATE INDEX runs_by_thread ON runs (thread_id, position);
CREATE INDEX runs_waiting ON runs (thread_id, position) WHERE status = 'pending' AND job_id IS NULL;
CREATE INDEX runs_delayed ON runs (not_before) WHERE not_before IS NOT NULL;
CREATE INDEX runs_open ON runs (created_by) WHERE status IN ('pending', 'running');
CREATE UNIQUE INDEX runs_one_at_a_time ON runs (thread_id) WHERE job_id IS NOT NULL;
CREATE INDEX runs_by_idempotency_key ON runs (thread_id, idempotency_key) WHERE idempotency_key IS NOT NULL;
"""

EVENTS = """
CREATE TABLE events (
    thread_id uuid NOT NULL,
    last_id bigint NOT NULL,
    first_id bigint NOT NULL,
    run_id uuid NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    batch bytea NOT NULL,
    PRIMARY KEY (thread_id, last_id)
);
ALTER TABLE events ALTER batch SET STORAGE EXTERNAL;
CREATE INDEX events_by_age ON events (created_at);
"""

APPROVALS = """
CREATE TABLE approvals (
    approval_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    thread_id uuid NOT NULL REFERENCES threads ON DELETE CASCADE,
    interrupt_id text NOT NULL,
    run_id uuid NOT NULL,
    graph_id text NOT NULL,
    task_id text NOT NULL,
    place text,
    checkpoint_id text,
    value json NOT NULL,
    response_schema json,
    live boolean NOT NULL,
    requested_by text,
    required_role text,
    not_requester boolean NOT NULL,
    status text NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'decided', 'expired', 'superseded', 'withdrawn')),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz,
    decision json,
    decided_by text,
    decided_at timestamptz,
    answer_run_id uuid
);
CREATE UNIQUE INDEX approvals_asked_once ON approvals (thread_id, interrupt_id) WHERE status = 'pending';
CREATE INDEX approvals_by_thread ON approvals (thread_id, approval_id);
CREATE INDEX approvals_by_status ON approvals (status, approval_id);
CREATE INDEX approvals_by_expiry ON approvals (expires_at)
    WHERE status = 'pending' AND expires_at IS NOT NULL;
"""

# The first three are the tables that langgraph-checkpoint-postgres reads, and may be there already.
CHECKPOINTS = """
CREATE TABLE IF NOT EXISTS checkpoints (
    thread_id text NOT NULL,
    checkpoint_ns text NOT NULL DEFAULT '',
    checkpoint_id text NOT NULL,
    parent_checkpoint_id text,
    type text,
    checkpoint jsonb NOT NULL,
    metadata jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id)
);
CREATE TABLE IF NOT EXISTS checkpoint_blobs (
    thread_id text NOT NULL,
    checkpoint_ns text NOT NULL DEFAULT '',
    channel text NOT NULL,
    version text NOT NULL,
    type text NOT NULL,
    blob bytea,
    PRIMARY KEY (thread_id, checkpoint_ns, channel, version)
);
CREATE TABLE IF NOT EXISTS checkpoint_writes (
    thread_id text NOT NULL,
    checkpoint_ns text NOT NULL DEFAULT '',
    checkpoint_id text NOT NULL,
    task_id text NOT NULL,
    idx integer NOT NULL,
    channel text NOT NULL,
    type text,
    blob bytea NOT NULL,
    PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
);
ALTER TABLE checkpoint_writes ADD COLUMN IF NOT EXISTS task_path text NOT NULL DEFAULT '';
ALTER TABLE checkpoint_writes ADD COLUMN run_id uuid;
CREATE TABLE checkpoint_messages (
    thread_id text NOT NULL,
    number integer NOT NULL,
    type text NOT NULL,
    blob bytea NOT NULL,
    PRIMARY KEY (thread_id, number)
);
"""


def upgrade() -> None:
    queue = (files("procrastinate") / "sql" / "schema.sql").read_text(encoding="utf-8")
    # The driver's own cursor: SQLAlchemy would take the colons and percent signs for parameters.
    cursor = op.get_bind().connection.cursor()
    for script in (queue, THREADS, RUNS, EVENTS, APPROVALS, CHECKPOINTS):
        cursor.execute(script)
