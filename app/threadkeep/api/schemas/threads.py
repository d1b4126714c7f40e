"""Threads and their state."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from threadkeep.api.extract import PATH
from threadkeep.api.schemas.common import MAX_PAGE, Body, Checkpoint, Interrupt, Limit, Offset, Reply, Usage
from threadkeep.api.schemas.runs import Steering
from threadkeep.threads.records import ThreadStatus
from threadkeep.threads.search import SortKey
from threadkeep.wire import Json


class Ttl(Body):
    ttl: float = Field(gt=0, le=10**8)
    """Minutes after the thread's last change."""
    strategy: Literal["delete", "keep_latest"] = "delete"


class NodeUpdate(Body):
    values: Any = None
    command: Steering | None = None
    """In place of `values`."""
    as_node: str | None = None


class Superstep(Body):
    updates: list[NodeUpdate] = Field(min_length=1)


class ThreadCreate(Body):
    thread_id: UUID | None = None
    metadata: Json = Field({})
    if_exists: Literal["raise", "do_nothing"] = "raise"
    ttl: Ttl | None = None
    supersteps: list[Superstep] = Field([], max_length=MAX_PAGE)
    """Steps to start its history with. They need `graph_id` in the metadata."""


class Prune(Body):
    thread_ids: list[UUID] = Field(max_length=MAX_PAGE)
    strategy: Literal["delete", "keep_latest"] = "delete"


class Pruned(Reply):
    pruned_count: int
    skipped: list[UUID]
    """Threads that weren't found, are busy, or have a pending approval that `delete` would destroy."""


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
    extract: dict[str, Annotated[str, Field(pattern=PATH, max_length=500)]] = Field({}, max_length=10)
    """Names for paths such as `values.messages[-1]`. Each thread gets them under `extracted`."""


class Thread(Reply):
    thread_id: UUID
    created_at: datetime
    updated_at: datetime
    state_updated_at: datetime
    """The same as `updated_at`."""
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
    select: list[str] | None = None
    """Fields to return; `values.NAME` is one key of the state."""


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
    select: list[str] | None = None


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
