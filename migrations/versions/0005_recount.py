"""Recounts each thread's waiting runs. A cancel could leave the count too low, and a run stranded."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    # A time that has passed makes the search for due runs find them.
    op.execute("""
        WITH recounted AS (
            UPDATE threads SET waiting_runs = waiting.count
            FROM (
                SELECT thread_id, count(*) FROM runs WHERE status = 'pending' AND job_id IS NULL
                GROUP BY thread_id
            ) AS waiting
            WHERE threads.thread_id = waiting.thread_id AND waiting_runs <> waiting.count
            RETURNING threads.thread_id
        )
        UPDATE runs SET not_before = coalesce(not_before, now())
        WHERE status = 'pending' AND job_id IS NULL AND thread_id IN (SELECT thread_id FROM recounted)
    """)
