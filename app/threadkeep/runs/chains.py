"""Tasks: a run and the runs that continue it after its pauses, whichever protocol started each of them.

A task has no row. Its id is its first run's, and its state is worked out from its runs and its thread.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from psycopg.rows import DictRow

from threadkeep.approvals import records as approvals
from threadkeep.approvals.records import Approval
from threadkeep.auth.caller import Grant
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.runs.records import COLUMNS, Run

TaskState = Literal["submitted", "working", "input_required", "completed", "failed", "canceled"]

CONTEXT_KEY = "a2a_context_id"
"""In the metadata of a task's first run: the caller's own name for the thread."""

# PostgreSQL reads no field of a JSON text that has U+0000 anywhere in it.
_PAUSED_TASK = r"replace(threads.paused_with::text, '\u0000', '\u0020')::json ->> 'task_id'"

SUMMARIES = f"""(
    SELECT first.run_id AS task_id, first.thread_id, first.assistant_id, threads.owner, threads.metadata,
        coalesce(first.metadata ->> '{CONTEXT_KEY}', first.thread_id::text) AS context_id,
        greatest(last.updated_at, asked.changed_at) AS updated_at,
        CASE
            WHEN last.status = 'pending' AND last.continues IS NULL THEN 'submitted'
            WHEN last.status = 'running' AND asked.waits_live THEN 'input_required'
            WHEN last.status IN ('pending', 'running') THEN 'working'
            WHEN {_PAUSED_TASK} = first.run_id::text OR asked.waits THEN 'input_required'
            WHEN last.status IN ('error', 'timeout') THEN 'failed'
            WHEN last.status = 'interrupted' OR last.cut_short THEN 'canceled'
            ELSE 'completed'
        END AS state
    FROM runs AS first JOIN threads USING (thread_id),
    LATERAL (
        SELECT run_id, continues, status, cut_short, updated_at FROM runs
        WHERE run_id = first.run_id OR continues = first.run_id
        ORDER BY status = 'running' DESC, status = 'pending' DESC, position DESC LIMIT 1
    ) AS last,
    LATERAL (
        SELECT max(coalesce(decided_at, created_at)) AS changed_at, bool_or(status = 'pending') AS waits,
            bool_or(status = 'pending' AND live) AS waits_live
        FROM approvals WHERE thread_id = first.thread_id AND run_id = last.run_id
    ) AS asked
    WHERE first.continues IS NULL
) AS tasks"""
"""To select from: a row for each task."""
_SUMMARY = "task_id, thread_id, assistant_id, context_id, state, updated_at"


@dataclass(frozen=True)
class TaskSummary:
    task_id: UUID
    thread_id: UUID
    assistant_id: UUID
    context_id: str
    state: TaskState
    updated_at: datetime

    @property
    def is_over(self) -> bool:
        return self.state in ("completed", "failed", "canceled")


@dataclass(frozen=True)
class Task(TaskSummary):
    runs: list[Run]
    """Oldest first."""
    approvals: list[Approval]
    """All that its runs have asked, oldest first."""

    @property
    def questions(self) -> list[Approval]:
        return [one for one in self.approvals if one.status == "pending"]


async def find(conn: Connection, task_id: UUID) -> Task | None:
    rows = await fetch_all(conn, f"SELECT {_SUMMARY} FROM {SUMMARIES} WHERE task_id = %s", [task_id])
    return next(iter(await _with_details(conn, rows)), None)


@dataclass(frozen=True)
class TaskFilter:
    assistant_id: UUID
    thread_id: UUID | None = None
    state: str | None = None
    since: datetime | None = None

    async def newest_first(
        self, conn: Connection, grant: Grant, limit: int, before: tuple[datetime, UUID] | None
    ) -> tuple[list[Task], int]:
        """A page of those that the grant covers, and how many there are on all pages."""
        params: dict[str, Any] = {**vars(self), "limit": limit}
        conditions = [sql for name, sql in _CONDITIONS.items() if params[name] is not None]
        source = f"{SUMMARIES} WHERE {' AND '.join([*conditions, grant.sql(params, 'tasks')])}"
        [total] = await fetch_all(conn, f"SELECT count(*) FROM {source}", params)
        if before:
            params["before_at"], params["before_id"] = before
            source += " AND (updated_at, task_id) < (%(before_at)s, %(before_id)s)"
        query = f"SELECT {_SUMMARY} FROM {source} ORDER BY updated_at DESC, task_id DESC LIMIT %(limit)s"
        return await _with_details(conn, await fetch_all(conn, query, params)), total["count"]


_CONDITIONS = {
    "assistant_id": "assistant_id = %(assistant_id)s",
    "thread_id": "thread_id = %(thread_id)s",
    "state": "state = %(state)s",
    "since": "updated_at >= %(since)s",
}


async def _with_details(conn: Connection, summaries: Sequence[DictRow]) -> list[Task]:
    """The connection must read one snapshot, or a state might not fit its runs."""
    if not summaries:
        return []
    params = {name: codec.as_array(row[name] for row in summaries) for name in ("task_id", "thread_id")}
    of_these = "(runs.run_id = ANY(%(task_id)s::uuid[]) OR runs.continues = ANY(%(task_id)s::uuid[]))"
    runs, asked = defaultdict[UUID, list[Run]](list), defaultdict[UUID, list[Approval]](list)
    for row in await fetch_all(
        conn, f"SELECT {COLUMNS} FROM runs WHERE {of_these} ORDER BY position", params
    ):
        run = Run.from_row(row)
        runs[run.task_id].append(run)
    query = f"""
        SELECT coalesce(runs.continues, runs.run_id) AS of_task, {approvals.COLUMNS}
        FROM approvals JOIN runs USING (thread_id, run_id)
        WHERE approvals.thread_id = ANY(%(thread_id)s::uuid[]) AND {of_these} ORDER BY approval_id
    """
    for row in await fetch_all(conn, query, params):
        task_id = row.pop("of_task")
        asked[task_id].append(Approval(**row))
    return [Task(**row, runs=runs[row["task_id"]], approvals=asked[row["task_id"]]) for row in summaries]
