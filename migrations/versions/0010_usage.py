"""What each model call cost, and the owner of each run."""

from alembic import op

revision = "0010"
down_revision = "0009"

SCRIPT = """
CREATE TABLE model_calls (
    run_id uuid NOT NULL,
    call_id uuid NOT NULL,
    attempt integer NOT NULL,
    thread_id uuid NOT NULL,
    spender text,
    graph_id text NOT NULL,
    model text NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    total_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    usd numeric,
    estimated boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run_id, call_id)
);
CREATE INDEX model_calls_by_spender ON model_calls (spender, created_at) WHERE spender IS NOT NULL;
CREATE INDEX model_calls_by_age ON model_calls (created_at);

ALTER TABLE runs ADD owner text;
UPDATE runs SET owner = threads.owner FROM threads
WHERE threads.thread_id = runs.thread_id AND threads.owner IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().connection.cursor().execute(SCRIPT)
