"""The `threads` table."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypedDict
from uuid import UUID

from threadkeep.auth.caller import Grant
from threadkeep.checkpoints.packing import Packed
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_one
from threadkeep.errors import NotFound

RestStatus = Literal["idle", "interrupted", "error"]
ThreadStatus = Literal["idle", "busy", "interrupted", "error"]


class PausedWith(TypedDict):
    """What a resume takes over from the run that paused."""

    assistant_id: str
    kwargs: dict[str, Any]
    acting_for: dict[str, Any] | None
    at_breakpoint: bool


@dataclass
class Thread:
    thread_id: UUID
    owner: str | None
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    active_run: UUID | None
    waiting_runs: int
    rest_status: RestStatus
    """Its status whenever no run is active or waiting."""
    cut_short: bool
    """Whether its last run stopped before the graph's end, and so may have left tool calls open."""
    graph_id: str | None
    graph_version: str | None
    checkpoint_id: str | None
    last_event: int
    state: Packed | None
    paused_with: PausedWith | None
    usage: dict[str, int]
    temporary: bool
    ttl_minutes: float | None
    ttl_strategy: str | None

    @property
    def status(self) -> ThreadStatus:
        return "busy" if self.active_run or self.waiting_runs else self.rest_status


COLUMNS = ", ".join(f"threads.{name}" for name in Thread.__dataclass_fields__)


@dataclass(frozen=True)
class NewThread:
    thread_id: UUID
    owner: str | None
    metadata: dict[str, Any] = field(default_factory=dict)
    temporary: bool = False
    ttl_minutes: float | None = None
    ttl_strategy: str | None = None


async def insert_if_absent(conn: Connection, new: NewThread) -> Thread | None:
    row = await fetch_one(
        conn,
        f"""
        INSERT INTO threads (thread_id, owner, metadata, temporary, ttl_minutes, ttl_strategy, expires_at)
        VALUES (%(thread_id)s, %(owner)s, %(metadata)s, %(temporary)s, %(ttl_minutes)s, %(ttl_strategy)s,
                now() + %(ttl_minutes)s::float8 * interval '1 minute')
        ON CONFLICT DO NOTHING RETURNING {COLUMNS}
        """,
        {**vars(new), "metadata": codec.as_jsonb(new.metadata)},
    )
    return Thread(**row) if row else None


async def find(conn: Connection, thread_id: UUID, *, lock: bool = False) -> Thread | None:
    """Whoever changes a thread, its runs or its approvals takes this lock first."""
    locking = "FOR NO KEY UPDATE" if lock else ""
    row = await fetch_one(conn, f"SELECT {COLUMNS} FROM threads WHERE thread_id = %s {locking}", [thread_id])
    return Thread(**row) if row else None


def not_found(thread_id: UUID) -> NotFound:
    return NotFound(f"Thread {thread_id} was not found.")


def granted(thread: Thread | None, thread_id: UUID, grant: Grant) -> Thread:
    """Another user's thread gets the same answer as one that doesn't exist."""
    if thread is None or not grant.allows(thread.owner, thread.metadata):
        raise not_found(thread_id)
    return thread


_WRAPPERS = {
    "metadata": codec.as_jsonb,
    "usage": codec.as_jsonb,
    "state": codec.as_json,
    "paused_with": codec.as_json,
}


async def save(conn: Connection, thread: Thread, before: dict[str, Any]) -> None:
    """Store the fields that were replaced since `before = dict(vars(thread))`."""
    changed = {name: value for name, value in vars(thread).items() if value is not before[name]}
    if not changed:
        return
    for name in changed.keys() & _WRAPPERS.keys():
        changed[name] = None if changed[name] is None else _WRAPPERS[name](changed[name])
    row = await fetch_one(
        conn,
        f"""
        UPDATE threads SET {", ".join(f"{name} = %({name})s" for name in changed)},
            updated_at = clock_timestamp(), expires_at = now() + %(lives)s::float8 * interval '1 minute'
        WHERE thread_id = %(id)s RETURNING updated_at
        """,
        {**changed, "id": thread.thread_id, "lives": thread.ttl_minutes},
    )
    if row is not None:
        thread.updated_at = row["updated_at"]
