"""Threads and their state."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import Field

from threadkeep.api.schemas.common import (
    MAX_PAGE,
    Body,
    Checkpoint,
    Interrupt,
    Json,
    Limit,
    Offset,
    Reply,
    Usage,
)
from threadkeep.threads.records import ThreadStatus
from threadkeep.threads.search import SortKey


class Ttl(Body):
    ttl: float = Field(gt=0, le=10**8)
    """Minutes after the thread's last change."""
    strategy: Literal["delete", "keep_latest"] = "delete"


class ThreadCreate(Body):
    thread_id: UUID | None = None
    metadata: Json = Field({})
    if_exists: Literal["raise", "do_nothing"] = "raise"
    ttl: Ttl | None = None


class ThreadPatch(Body):
    metadata: Json = Field({})
    """Merged into what is there."""
    ttl: Ttl | None = None


class ThreadFilter(Body):
    metadata: Json = Field({})
    values: Json | None = None
    """Fields of the state, other than lists of messages."""
    status: ThreadStatus | None = None
    ids: list[UUID] | None = Field(None, max_length=MAX_PAGE)


class ThreadSearch(ThreadFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: SortKey = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] | None = None
    """Fields to return. Leaving out `values` spares reading the messages."""


class Thread(Reply):
    thread_id: UUID
    created_at: datetime
    updated_at: datetime
    metadata: Json
    status: ThreadStatus
    values: Any
    """The state as the last run left it."""
    interrupts: dict[str, list[Interrupt]]
    """Pending ones, by the id of their task."""
    usage: Usage


class StateAt(Body):
    checkpoint: Checkpoint
    subgraphs: bool = False


class StateUpdate(Body):
    values: Any = None
    as_node: str | None = None
    checkpoint: Checkpoint | None = None
    checkpoint_id: str | None = None


class History(Body):
    limit: Limit = 10
    before: str | Json | None = None
    """A checkpoint's id, a checkpoint, or a config that names one."""
    metadata: Json | None = None
    checkpoint: Checkpoint | None = None


class Task(Reply):
    id: str
    name: str
    path: list[Any]
    error: str | None
    interrupts: list[Interrupt]
    checkpoint: Json | None
    state: "ThreadState | None"
    result: Any


class ThreadState(Reply):
    values: Any
    next: list[str]
    tasks: list[Task]
    interrupts: list[Interrupt]
    metadata: Json | None
    created_at: datetime | None
    checkpoint: Json | None
    parent_checkpoint: Json | None
    checkpoint_id: str | None
    parent_checkpoint_id: str | None
