"""Chooses the job that a free place goes to, so that one user's backlog doesn't hold up the others."""

from psycopg import AsyncClientCursor
from psycopg.rows import DictRow

from threadkeep.db.pool import Database

# Each user's runs wait in one line. Webhooks, and the runs of a server without auth, have a line each too.
# The index `jobs_by_line` is on these two expressions.
_LINE = "coalesce(args->>'user', task_name)"
_DUE = "coalesce(scheduled_at, '-infinity')"
_WAITING = "procrastinate_jobs WHERE status = 'todo' AND queue_name = %(queue)s"
# So that the cost grows neither with the backlog nor with the number of users.
_LINES_COMPARED = 32


def _line_after(line: str) -> str:
    first = f"SELECT {_LINE} FROM {_WAITING} {{}} ORDER BY 1 LIMIT 1"
    return f"coalesce(({first.format(f'AND {_LINE} > {line}')}), ({first.format('')}))"


# A backlog comes faster than the table's statistics, by which PostgreSQL would sort it all for each job.
_TAKE = f"""
    SET LOCAL enable_sort = off; SET LOCAL enable_seqscan = off; SET LOCAL jit = off;
    WITH RECURSIVE ring (line) AS (
        SELECT {_line_after("%(last)s")} UNION SELECT {_line_after("ring.line")} FROM ring
    ), nearest AS (
        SELECT line, row_number() OVER () AS turn FROM ring LIMIT {_LINES_COMPARED}
    ), busy AS MATERIALIZED (
        SELECT {_LINE} AS line, count(*) AS places FROM procrastinate_jobs
        WHERE status = 'doing' AND worker_id IS NOT NULL GROUP BY 1
    )
    UPDATE procrastinate_jobs SET status = 'doing', worker_id = %(worker)s
    WHERE id = (
        SELECT head.id
        FROM (SELECT line FROM nearest LEFT JOIN busy USING (line) ORDER BY places NULLS FIRST, turn) ranked,
        LATERAL (
            SELECT id FROM {_WAITING} AND {_LINE} = ranked.line AND {_DUE} <= now()
            ORDER BY {_DUE}, id LIMIT 1 FOR UPDATE SKIP LOCKED
        ) head
        LIMIT 1
    )
    RETURNING id, task_name AS task, args, {_LINE} AS line
"""


class FairOrder:
    """The user with the fewest jobs going, on all processes, is served first. Equals take turns."""

    def __init__(self, db: Database, queue: str) -> None:
        self._db = db
        self._queue = queue
        self._last = ""

    async def take(self, worker_id: int) -> DictRow | None:
        """Give the worker the next job that is due. Returns its id, task and args."""
        params = {"queue": self._queue, "last": self._last, "worker": worker_id}
        # This kind of cursor sends several statements in one round trip, as one transaction.
        async with self._db.connection() as conn, AsyncClientCursor(conn) as cursor:
            await cursor.execute(_TAKE, params)
            while cursor.nextset():
                pass
            row = await cursor.fetchone()
        if row is not None:
            self._last = row.pop("line")
        return row
