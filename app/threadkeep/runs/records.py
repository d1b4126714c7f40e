"""The `runs` table, for reading. `dispatch` and `lifecycle` write it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self
from uuid import UUID

from psycopg.rows import DictRow
from typing_extensions import TypedDict

from threadkeep.auth.caller import Grant, name_of
from threadkeep.checkpoints.packing import OutputKeys, Packed
from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database, Params, fetch_all
from threadkeep.db.search import Page
from threadkeep.errors import NotFound
from threadkeep.runs.spec import RunSpec, Strategy
from threadkeep.runs.statuses import UNFINISHED, RunStatus
from threadkeep.telemetry.origin import Origin
from threadkeep.usage.totals import Usage
from threadkeep.wire import Json, Shown

CancelAction = Literal["interrupt", "rollback"]


class RunError(TypedDict):
    error: str
    """The exception's type."""
    message: str


@dataclass
class ShownRun(Shown):
    run_id: UUID
    thread_id: UUID
    owner: str | None
    """Of its thread."""
    assistant_id: UUID
    graph_id: str
    graph_version: str
    created_at: datetime
    updated_at: datetime
    status: RunStatus
    """A run that paused on an interrupt is a `success`; `interrupted` means cancelled."""
    metadata: Json
    multitask_strategy: Strategy
    attempt: int
    cancel_reason: str | None
    error: RunError | None
    usage: Usage


@dataclass
class Run(ShownRun):
    spec: RunSpec
    answers: Json | None
    """By interrupt id. None for a run that doesn't continue a paused one."""
    created_by: str | None
    acting_for: Json | None
    """The user whom the graph sees. For a resume that is the requester, not the approver."""
    request_digest: str | None
    origin: Origin | None
    job_id: int | None
    crashes: int
    cancel_action: CancelAction | None
    events_after: int | None
    """Its events have the ids above this one, up to `last_event`. Unset until it is dispatched."""
    last_event: int | None
    messages_after: int | None
    output: Packed | None
    continues: UUID | None = None
    """The first run of its task, if this one goes on from a pause."""
    cut_short: bool = False
    """Whether it ended before its graph did."""

    @property
    def task_id(self) -> UUID:
        return self.continues or self.run_id

    def is_answer_of(self, user: str | None) -> bool:
        return bool(self.answers) and self.created_by == user

    @property
    def finished(self) -> bool:
        return self.status not in ("pending", "running")

    @property
    def has_events(self) -> bool:
        """Of a finished run: false if it was cancelled before it started."""
        return (self.last_event or 0) > (self.events_after or 0)

    @property
    def requester(self) -> str | None:
        return name_of(self.acting_for)

    def public(self) -> Json:
        return {**ShownRun.of(self), "kwargs": self.spec.public()}

    @classmethod
    def from_row(cls, row: DictRow) -> Self:
        return cls(spec=RunSpec.from_stored(row.pop("kwargs", {})), **row)


BRIEF = ", ".join(f"runs.{name}" for name in Run.__dataclass_fields__ if name != "spec")
"""For those who don't need the spec, whose input may be megabytes."""
COLUMNS = f"{BRIEF}, runs.kwargs"


async def _where(conn: Connection, condition: str, params: Params, *, brief: bool = False) -> list[Run]:
    rows = await fetch_all(conn, f"SELECT {BRIEF if brief else COLUMNS} FROM runs WHERE {condition}", params)
    return [Run.from_row(row) for row in rows]


async def find(conn: Connection, thread_id: UUID, run_id: UUID, *, brief: bool = False) -> Run | None:
    return next(
        iter(await _where(conn, "run_id = %s AND thread_id = %s", [run_id, thread_id], brief=brief)), None
    )


async def get(conn: Connection, thread_id: UUID, run_id: UUID, *, brief: bool = False) -> Run:
    run = await find(conn, thread_id, run_id, brief=brief)
    if run is None:
        raise not_found(thread_id, run_id)
    return run


def not_found(thread_id: UUID, run_id: UUID) -> NotFound:
    return NotFound(f"Run {run_id} was not found on thread {thread_id}.")


async def find_by_idempotency_key(
    conn: Connection, thread_id: UUID, user: str | None, key: str
) -> Run | None:
    condition = "thread_id = %s AND idempotency_key = %s AND created_by IS NOT DISTINCT FROM %s"
    return next(iter(await _where(conn, condition, [thread_id, key, user])), None)


async def newest_first(conn: Connection, thread_id: UUID, status: RunStatus | None, page: Page) -> list[Run]:
    condition = "thread_id = %s AND status = coalesce(%s, status) ORDER BY position DESC LIMIT %s OFFSET %s"
    return await _where(conn, condition, [thread_id, status, page.limit, page.offset])


async def all_on(conn: Connection, thread_id: UUID) -> list[Run]:
    return await _where(conn, "thread_id = %s ORDER BY position", [thread_id])


async def last_output_keys(conn: Connection, thread_id: UUID) -> OutputKeys | None:
    """Of the newest of the thread's runs that have ended."""
    query = (
        "SELECT output FROM runs WHERE thread_id = %s AND output IS NOT NULL ORDER BY position DESC LIMIT 1"
    )
    rows = await fetch_all(conn, query, [thread_id])
    return rows[0]["output"].get("output_keys") if rows else None


async def unfinished(conn: Connection, thread_id: UUID) -> list[Run]:
    """Without their specs."""
    return await _where(conn, f"thread_id = %s AND {UNFINISHED}", [thread_id], brief=True)


async def unfinished_with(db: Database, created_by: str | None, metadata: Json) -> list[Run]:
    """Without their specs."""
    condition = f"{UNFINISHED} AND created_by IS NOT DISTINCT FROM %s AND metadata @> %s"
    async with db.connection() as conn:
        return await _where(conn, condition, [created_by, codec.as_jsonb(metadata)], brief=True)


async def last_errors(db: Database, thread_ids: Sequence[UUID]) -> dict[UUID, RunError]:
    rows = await db.fetch_all(
        """
        SELECT DISTINCT ON (thread_id) thread_id, error FROM runs
        WHERE thread_id = ANY(%s::uuid[]) AND status IN ('error', 'timeout') ORDER BY thread_id, position DESC
        """,
        [codec.as_array(thread_ids)],
    )
    return {row["thread_id"]: row["error"] for row in rows}


async def last_assistant(conn: Connection, thread_id: UUID, graph_id: str) -> UUID | None:
    """Of the thread's newest run on that graph."""
    query = (
        "SELECT assistant_id FROM runs WHERE thread_id = %s AND graph_id = %s ORDER BY position DESC LIMIT 1"
    )
    return next((row["assistant_id"] for row in await fetch_all(conn, query, [thread_id, graph_id])), None)


async def threads_with_unfinished(
    db: Database, grant: Grant, thread_id: UUID | None, run_ids: Sequence[UUID] | None
) -> list[UUID]:
    params: dict[str, Any] = {"thread_id": thread_id, "run_ids": run_ids}
    rows = await db.fetch_all(
        f"""
        SELECT DISTINCT thread_id FROM runs JOIN threads USING (thread_id)
        WHERE {UNFINISHED} AND thread_id = coalesce(%(thread_id)s, thread_id)
          AND {grant.sql(params, "threads")}
          AND (%(run_ids)s::uuid[] IS NULL OR run_id = ANY(%(run_ids)s::uuid[]))
        """,
        params,
    )
    return [row["thread_id"] for row in rows]


async def being_cancelled(db: Database, run_ids: Iterable[UUID]) -> list[UUID]:
    query = "SELECT run_id FROM runs WHERE run_id = ANY(%s::uuid[]) AND cancel_action IS NOT NULL"
    return [row["run_id"] for row in await db.fetch_all(query, [codec.as_array(run_ids)])]


async def backlog(db: Database) -> tuple[dict[str, int], float]:
    """How many runs haven't started, by what they wait for, and the longest wait for a worker, in seconds."""
    [row] = await db.fetch_all(
        """
        SELECT count(*) FILTER (WHERE job_id IS NOT NULL) AS ready,
            count(*) FILTER (WHERE job_id IS NULL AND coalesce(not_before, now()) <= now()) AS behind,
            count(*) FILTER (WHERE job_id IS NULL AND not_before > now()) AS scheduled,
            coalesce(
                extract(epoch FROM clock_timestamp() - min(updated_at) FILTER (WHERE job_id IS NOT NULL)), 0
            )::float8 AS age
        FROM runs WHERE status = 'pending'
        """
    )
    return row, row.pop("age")
