"""What waits for a worker or for a person, across all replicas."""

from dataclasses import dataclass

from threadkeep.db.pool import Database

_QUERY = """
    SELECT * FROM (
        SELECT count(*) FILTER (WHERE job_id IS NOT NULL) AS ready,
               count(*) FILTER (WHERE job_id IS NULL AND coalesce(not_before, now()) <= now()) AS behind,
               count(*) FILTER (WHERE job_id IS NULL AND not_before > now()) AS scheduled,
               coalesce(
                   extract(epoch FROM clock_timestamp() - min(updated_at) FILTER (WHERE job_id IS NOT NULL)),
                   0
               )::float8 AS oldest_ready_seconds
        FROM runs WHERE status = 'pending'
    ) AS runs, (
        SELECT count(*) AS approvals,
               coalesce(extract(epoch FROM clock_timestamp() - min(created_at)), 0)::float8
                   AS oldest_approval_seconds
        FROM approvals WHERE status = 'pending'
    ) AS approvals
"""


@dataclass(frozen=True)
class Backlog:
    ready: int
    """Runs that lack only a free worker."""
    behind: int
    """Runs that wait for an earlier run of their thread."""
    scheduled: int
    oldest_ready_seconds: float
    approvals: int
    oldest_approval_seconds: float


async def measure(db: Database) -> Backlog:
    [row] = await db.fetch_all(_QUERY)
    return Backlog(**row)
