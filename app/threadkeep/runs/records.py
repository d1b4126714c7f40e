"""The `runs` table, for reading. `lifecycle` writes it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict
from uuid import UUID

from threadkeep.checkpoints.packing import Packed
from threadkeep.db.pool import Connection, fetch_all, fetch_one
from threadkeep.errors import NotFound
from threadkeep.secrets import without_secrets
from threadkeep.telemetry.origin import Origin

RunStatus = Literal["pending", "running", "success", "error", "timeout", "interrupted"]
Strategy = Literal["enqueue", "reject", "interrupt", "rollback"]
CancelAction = Literal["interrupt", "rollback"]


class RunError(TypedDict):
    error: str
    message: str


@dataclass
class Run:
    run_id: UUID
    thread_id: UUID
    assistant_id: UUID
    graph_id: str
    graph_version: str
    status: RunStatus
    metadata: dict[str, Any]
    kwargs: dict[str, Any]
    """What the graph is started with: input, command, config, context, stream_mode and so on."""
    answers: dict[str, Any] | None
    """By interrupt id. Only `approvals` fills this, once it has claimed them."""
    multitask_strategy: Strategy
    created_by: str | None
    acting_for: dict[str, Any] | None
    """The user whom the graph sees. For a resume that is the requester, not the approver."""
    request_digest: str | None
    origin: Origin | None
    job_id: int | None
    attempt: int
    crashes: int
    cancel_action: CancelAction | None
    cancel_reason: str | None
    events_after: int | None
    """Its events have the ids above this one, up to `last_event`. Unset until it is dispatched."""
    last_event: int | None
    messages_after: int | None
    output: Packed | None
    error: RunError | None
    usage: dict[str, int]
    created_at: datetime
    updated_at: datetime

    @property
    def finished(self) -> bool:
        return self.status not in ("pending", "running")

    @property
    def requester(self) -> str | None:
        return self.acting_for["identity"] if self.acting_for else None

    def public(self) -> dict[str, Any]:
        return {**{name: getattr(self, name) for name in _PUBLIC}, "kwargs": self.public_kwargs()}

    def public_kwargs(self) -> dict[str, Any]:
        hidden = {
            name: without_secrets(self.kwargs[name])
            for name in ("config", "context")
            if isinstance(self.kwargs.get(name), dict)
        }
        return {**self.kwargs, **hidden}


_PUBLIC = (
    *(
        "run_id",
        "thread_id",
        "assistant_id",
        "graph_id",
        "graph_version",
        "created_at",
        "updated_at",
        "status",
    ),
    *("metadata", "multitask_strategy", "attempt", "cancel_reason", "error", "usage"),
)
COLUMNS = ", ".join(f"runs.{name}" for name in Run.__dataclass_fields__)
# For those who only follow a run: its input may be megabytes.
_BRIEF = COLUMNS.replace("runs.kwargs", "'{}'::json AS kwargs")


async def find(conn: Connection, thread_id: UUID, run_id: UUID, *, brief: bool = False) -> Run | None:
    query = f"SELECT {_BRIEF if brief else COLUMNS} FROM runs WHERE run_id = %s AND thread_id = %s"
    row = await fetch_one(conn, query, [run_id, thread_id])
    return Run(**row) if row else None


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
    row = await fetch_one(
        conn,
        f"SELECT {COLUMNS} FROM runs WHERE thread_id = %s AND idempotency_key = %s "
        "AND created_by IS NOT DISTINCT FROM %s",
        [thread_id, key, user],
    )
    return Run(**row) if row else None


async def newest_first(
    conn: Connection, thread_id: UUID, status: RunStatus | None, limit: int, offset: int
) -> list[Run]:
    rows = await fetch_all(
        conn,
        f"""
        SELECT {COLUMNS} FROM runs WHERE thread_id = %s AND status = coalesce(%s, status)
        ORDER BY position DESC LIMIT %s OFFSET %s
        """,
        [thread_id, status, limit, offset],
    )
    return [Run(**row) for row in rows]


async def unfinished(conn: Connection, thread_id: UUID) -> list[Run]:
    """Newest first."""
    rows = await fetch_all(
        conn,
        f"SELECT {COLUMNS} FROM runs WHERE thread_id = %s AND status IN ('pending', 'running') "
        "ORDER BY position DESC",
        [thread_id],
    )
    return [Run(**row) for row in rows]
