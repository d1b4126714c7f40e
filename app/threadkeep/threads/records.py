"""The `threads` table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NotRequired
from uuid import UUID

from typing_extensions import TypedDict

from threadkeep.auth.caller import Grant
from threadkeep.checkpoints.packing import Packed, outline_of
from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database, fetch_one
from threadkeep.db.search import Search
from threadkeep.errors import Conflict, NotFound
from threadkeep.settings.project import ThreadTtl
from threadkeep.usage.totals import Usage
from threadkeep.wire import Json

RestStatus = Literal["idle", "interrupted", "error"]
ThreadStatus = Literal["idle", "busy", "interrupted", "error"]

# Long enough for a client to reconnect, or to repeat its request.
_TEMPORARY_MINUTES = 10
# jsonb can't hold U+0000, and one thread that has it must not fail everybody's search.
_STATE = r"replace(state::text, '\u0000', '\ufffd')::jsonb"
# Each key is looked for where the thread keeps it: a large item is in the outline.
_HAS_VALUES = f"""(
    SELECT bool_and(coalesce(
        CASE WHEN whole->'outline' ? key THEN whole->'outline' @> jsonb_build_object(key, %(outline)s->key)
        ELSE whole->'rest' @> jsonb_build_object(key, value) END, false
    ))
    FROM (SELECT {_STATE} OFFSET 0) AS stored (whole), jsonb_each(%(values)s)
)"""
# What was sent is read from the runs, since stored messages aren't JSON. The plain look at the whole text
# is cheap, and the exact one then rules out keys, settings, and messages' roles and ids.
_MENTIONS = r"""(
    strpos(lower(concat_ws(' ', metadata->>'title', owner)), lower(%(q)s)) > 0
    OR starts_with(thread_id::text, lower(%(q)s))
    OR EXISTS (
        SELECT FROM runs WHERE runs.thread_id = threads.thread_id
        AND CASE WHEN strpos(lower(kwargs::text), lower(%(q_as_json)s)) > 0 THEN EXISTS (
            SELECT FROM (
                SELECT replace(kwargs::text, '\u0000', '\ufffd')::jsonb -> 'input' OFFSET 0
            ) AS stored (given), LATERAL (
                SELECT CASE jsonb_typeof(given) WHEN 'object' THEN given - 'messages' ELSE given END
                UNION ALL
                SELECT CASE jsonb_typeof(message)
                    WHEN 'object' THEN message - 'role' - 'type' - 'id' WHEN 'array' THEN message - 0
                    ELSE message
                END FROM jsonb_path_query(given, 'lax $.messages[*]') AS message
            ) AS parts (part), jsonb_path_query(part, 'strict $.** ? (@.type() == "string")') AS sent
            WHERE strpos(lower(sent #>> '{}'), lower(%(q)s)) > 0
        ) END
    )
)"""


class PausedWith(TypedDict):
    """What a resume takes over from the run that paused."""

    assistant_id: str
    kwargs: Json
    """A stored RunSpec."""
    acting_for: Json | None
    at_breakpoint: bool
    task_id: NotRequired[str]
    """The first run of the chain that has paused."""
    edited_away: NotRequired[int | None]
    """Present if an edit of the state closed its questions: the id of one that may still be answered."""


@dataclass
class Thread:
    thread_id: UUID
    owner: str | None
    metadata: Json
    created_at: datetime
    updated_at: datetime
    state_updated_at: datetime
    active_run: UUID | None
    waiting_runs: int
    holds_messages: bool
    """Whether a pending approval keeps its waiting runs, other than answers, from starting."""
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
    usage: Usage
    temporary: bool
    ttl_minutes: float | None
    ttl_strategy: str | None

    @property
    def status(self) -> ThreadStatus:
        return (
            "busy" if self.active_run or (self.waiting_runs and not self.holds_messages) else self.rest_status
        )

    @property
    def has_unfinished_runs(self) -> bool:
        return bool(self.active_run or self.waiting_runs)

    def require_no_active_run(self) -> None:
        if self.active_run:
            raise Conflict(f"Thread {self.thread_id} is busy. Wait for its run, or cancel it.")


COLUMNS = ", ".join(f"threads.{name}" for name in Thread.__dataclass_fields__)


@dataclass(frozen=True)
class NewThread:
    thread_id: UUID
    owner: str | None
    metadata: Json = field(default_factory=dict)
    temporary: bool = False
    ttl_minutes: float | None = None
    ttl_strategy: str | None = None

    def with_default_ttl(self, ttl: ThreadTtl | None) -> "NewThread":
        return replace(self, ttl_minutes=ttl.default_ttl, ttl_strategy=ttl.strategy) if ttl else self

    def as_temporary(self) -> "NewThread":
        """For a stateless run: left out of searches, and soon deleted."""
        return replace(self, temporary=True, ttl_minutes=_TEMPORARY_MINUTES, ttl_strategy="delete")


async def find(conn: Connection, thread_id: UUID, *, lock: bool = False) -> Thread | None:
    """Whoever changes a thread, its runs or its approvals takes this lock first."""
    locking = "FOR NO KEY UPDATE" if lock else ""
    row = await fetch_one(conn, f"SELECT {COLUMNS} FROM threads WHERE thread_id = %s {locking}", [thread_id])
    return Thread(**row) if row else None


async def delete(conn: Connection, thread_id: UUID | str) -> None:
    """Its runs, approvals, ledger and crons go with it, but not its checkpoints or events."""
    await conn.execute("DELETE FROM threads WHERE thread_id = %s", [thread_id])


def not_found(thread_id: UUID) -> NotFound:
    return NotFound(f"Thread {thread_id} was not found.")


def granted(thread: Thread | None, thread_id: UUID, grant: Grant) -> Thread:
    """Another user's thread gets the same answer as one that doesn't exist."""
    if thread is None or not grant.allows(thread.owner, thread.metadata):
        raise not_found(thread_id)
    return thread


async def covered_by(db: Database, grant: Grant, thread_ids: Sequence[UUID]) -> set[UUID]:
    params: Json = {"ids": codec.as_array(thread_ids)}
    is_covered = grant.sql(params, "threads")
    query = f"SELECT thread_id FROM threads WHERE thread_id = ANY(%(ids)s::uuid[]) AND {is_covered}"
    return {row["thread_id"] for row in await db.fetch_all(query, params)}


async def is_paused_at(db: Database, thread_id: UUID, last_event: int | None) -> bool:
    query = "SELECT FROM threads WHERE thread_id = %s AND last_event = %s AND paused_with IS NOT NULL"
    return await db.execute(query, [thread_id, last_event]) > 0


@dataclass(frozen=True)
class ThreadFilter:
    metadata: Json
    values: Json | None = None
    status: ThreadStatus | None = None
    ids: Sequence[UUID] | None = None
    owner: str | None = None
    q: str | None = None

    def within(self, db: Database, grant: Grant) -> Search[Thread]:
        params = {
            **vars(self),
            "metadata": codec.as_jsonb(self.metadata),
            "values": codec.as_jsonb(self.values),
            "outline": codec.as_jsonb(outline_of(self.values)),
            "q_as_json": codec.as_text(self.q)[1:-1],
        }
        conditions = {
            "NOT temporary": True,
            grant.sql(params, "threads"): True,
            "metadata @> %(metadata)s": self.metadata,
            _HAS_VALUES: self.values,
            "status = %(status)s": self.status,
            "thread_id = ANY(%(ids)s::uuid[])": self.ids is not None,
            "owner = %(owner)s": self.owner is not None,
            _MENTIONS: self.q,
        }
        source = "threads WHERE " + " AND ".join(one for one, wanted in conditions.items() if wanted)
        return Search(db, source, params, lambda row: Thread(**row), "created_at DESC, thread_id", COLUMNS)
