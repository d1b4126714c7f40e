"""The `approvals` table: one row each time that a graph asks, kept as the record of what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from typing_extensions import TypedDict

from threadkeep.approvals import deciders, kinds
from threadkeep.auth.caller import Caller, Grant
from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database, fetch_all, fetch_one
from threadkeep.db.rows import Check, Rows
from threadkeep.db.search import Search
from threadkeep.threads.locking import Locked
from threadkeep.wire import Json, Shown

ApprovalStatus = Literal["pending", "decided", "expired", "superseded", "withdrawn"]


class RecordedResult(TypedDict):
    outcome: str
    """`started`, or `paused` in the tool's own question, until the call ends. Then its tool message's.
    `asked_again` if the decision started nothing and led to a new question."""
    args: Json | None
    """What ran. Null if nothing did."""
    content: str | None
    """The start of what the model was told."""


@dataclass(frozen=True)
class _Asked(Shown):
    interrupt_id: str
    task_id: str
    value: Any
    """As JSON."""
    response_schema: Json | None

    def as_interrupt(self) -> Json:
        shown = {"value": self.value, "id": self.interrupt_id}
        return shown if self.response_schema is None else {**shown, "response_schema": self.response_schema}


@dataclass(frozen=True)
class Question(_Asked):
    """An interrupt that is about to be recorded."""

    live: bool = False
    """Whether a running run waits for the answer, as for an MCP elicitation, instead of having paused."""
    seconds: float | None = None
    place: str | None = None
    """For one of a step's Sends: its namespace, a tab, and its path, which sorts in the order of sending."""


@dataclass(frozen=True)
class ShownApproval(_Asked):
    approval_id: int
    thread_id: UUID
    run_id: UUID
    """The run that asked."""
    graph_id: str
    checkpoint_id: str | None
    live: bool
    """Whether a running tool waits for the answer, rather than a paused graph."""
    requested_by: str | None
    required_role: str | None
    not_requester: bool
    status: ApprovalStatus
    created_at: datetime
    expires_at: datetime | None
    decision: Any
    decided_by: str | None
    decided_at: datetime | None
    answer_run_id: UUID | None
    """The run that took the answer to the graph."""
    result: RecordedResult | None
    """What came of the tool call that was decided."""
    holds_messages: bool
    """Whether new messages on its thread wait until it is closed."""
    kept_until: datetime | None
    """Set once its thread is deleted."""


@dataclass(frozen=True)
class Approval(ShownApproval):
    place: str | None
    overdue: bool
    decided_roles: list[str] | None
    binding: UUID | None

    @property
    def kind(self) -> Any:
        return kinds.kind_of(self.value)

    @property
    def guards_a_tool(self) -> bool:
        return kinds.is_about_one_call(self.value) or self.is_batch

    @property
    def is_batch(self) -> bool:
        return kinds.is_batch(self.value)

    def public(self) -> Json:
        return ShownApproval.of(self)


_COMPUTED = {
    "thread_id": "coalesce(approvals.thread_id, approvals.deleted_thread_id)",
    "overdue": "coalesce(approvals.expires_at <= clock_timestamp(), false)",
}
COLUMNS = ", ".join(
    f"{_COMPUTED.get(name, f'approvals.{name}')} AS {name}" for name in Approval.__dataclass_fields__
)


@dataclass(frozen=True)
class Asker:
    """The run that a question comes from."""

    thread_id: UUID
    run_id: UUID
    graph_id: str
    checkpoint_id: str | None
    requested_by: str | None


async def pending(conn: Connection, thread_ids: Sequence[UUID]) -> list[Approval]:
    rows = await fetch_all(
        conn,
        f"SELECT {COLUMNS} FROM approvals WHERE thread_id = ANY(%s::uuid[]) AND status = 'pending' "
        "ORDER BY approval_id",
        [codec.as_array(thread_ids)],
    )
    return [Approval(**row) for row in rows]


async def closed_on(conn: Connection, thread_id: UUID) -> list[Approval]:
    """Those that the thread's graph once paused on, oldest first."""
    query = f"SELECT {COLUMNS} FROM approvals WHERE thread_id = %s AND status <> 'pending' AND NOT live"
    return [Approval(**row) for row in await fetch_all(conn, f"{query} ORDER BY approval_id", [thread_id])]


async def pending_on(locked: Locked) -> list[Approval]:
    return await locked.read("approvals", lambda conn: pending(conn, [locked.thread.thread_id]))


async def latest(conn: Connection, thread_id: UUID, interrupt_id: str | None = None) -> Approval | None:
    """The one that was closed last, or failing that asked last."""
    row = await fetch_one(
        conn,
        f"""
        SELECT {COLUMNS} FROM approvals WHERE thread_id = %s AND interrupt_id = coalesce(%s, interrupt_id)
        ORDER BY coalesce(decided_at, created_at) DESC LIMIT 1
        """,
        [thread_id, interrupt_id],
    )
    return Approval(**row) if row else None


@dataclass(frozen=True)
class ApprovalFilter:
    status: ApprovalStatus | None = None
    thread_id: UUID | None = None
    graph_id: str | None = None
    requested_by: str | None = None
    decided_by: str | None = None
    q: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    approval_id: int | None = None
    after_id: int | None = None
    before_id: int | None = None
    ids: list[int] | None = None
    decidable_owning: Grant | None = None
    """Only those that the caller may decide, given that these threads count as the caller's own."""

    def within(self, db: Database, caller: Caller, grant: Grant) -> Search[Approval]:
        """Those on the threads that the grant covers, and those that the caller's roles may decide."""
        params = {name: value for name, value in vars(self).items() if name != "decidable_owning"}
        conditions = [
            _CONDITIONS.get(name, f"approvals.{name} = %({name})s")
            for name, value in params.items()
            if value is not None
        ]
        # As it stands in the stored JSON, where quotes and backslashes are escaped.
        params["q"] = codec.as_text(self.q)[1:-1]
        if self.decidable_owning is not None:
            is_own = self.decidable_owning.sql(params, "own", "owning")
            owns = f"EXISTS (SELECT FROM threads own WHERE own.thread_id = approvals.thread_id AND {is_own})"
            conditions.append(deciders.no_objection_sql(caller, params, owns_thread=owns))
        source = "approvals"
        if grant != Grant():
            source += " LEFT JOIN threads USING (thread_id)"
            conditions.append(f"({grant.sql(params, 'threads')} OR {deciders.is_for_sql(caller, params)})")
        source += f" WHERE {' AND '.join(conditions) or 'true'}"
        return Search(db, source, params, lambda row: Approval(**row), "approval_id", COLUMNS)


_CONDITIONS = {
    "thread_id": "(approvals.thread_id = %(thread_id)s "
    "OR kept_until IS NOT NULL AND deleted_thread_id = %(thread_id)s)",
    "q": "strpos(lower(value::text), lower(%(q)s)) > 0",
    "since": "approvals.created_at >= %(since)s",
    "until": "approvals.created_at < %(until)s",
    "after_id": "approval_id > %(after_id)s",
    "before_id": "approval_id < %(before_id)s",
    "ids": "approval_id = ANY(%(ids)s::bigint[])",
}


async def waits_for(conn: Connection, caller: Caller, thread_id: UUID) -> bool:
    """Whether the thread has an approval pending that the caller's roles may decide."""
    params: dict[str, Any] = {"thread": thread_id}
    query = f"{pending_sql('%(thread)s')} AND {deciders.is_for_sql(caller, params)}"
    return await fetch_one(conn, query, params) is not None


def pending_sql(thread_id: str) -> str:
    """A query with a row for each pending approval of a thread, given SQL for the thread's id."""
    return f"SELECT 1 FROM approvals WHERE approvals.thread_id = {thread_id} AND approvals.status = 'pending'"


_NONE_PENDING = Check(
    "no_pending_approval",
    {"thread_id": "uuid"},
    key=("thread_id",),
    holds=f"({pending_sql('given.thread_id')} LIMIT 1) IS NULL",
)


def require_none_pending(batch: Rows, thread_id: UUID) -> None:
    batch.add(_NONE_PENDING, {"thread_id": thread_id})


async def pending_without_all_terms(db: Database, graph_ids: list[str]) -> list[tuple[Approval, str | None]]:
    """Those that a stricter policy could add to, each with the version of the graph that asked."""
    # No join, for which PostgreSQL would read every thread.
    rows = await db.fetch_all(
        f"""
        SELECT {COLUMNS}, (SELECT graph_version FROM threads WHERE thread_id = approvals.thread_id)
        FROM approvals
        WHERE status = 'pending' AND graph_id = ANY(%s) AND (required_role IS NULL OR NOT not_requester)
        """,
        [graph_ids],
    )
    versions = [row.pop("graph_version") for row in rows]
    return list(zip([Approval(**row) for row in rows], versions, strict=True))


async def add_terms(db: Database, approval_id: int, role: str | None, not_requester: bool) -> None:
    """A role that it already needs stays, and the guard then asks for the new one too."""
    await db.execute(
        """
        UPDATE approvals SET required_role = coalesce(required_role, %s), not_requester = not_requester OR %s
        WHERE approval_id = %s AND status = 'pending'
        """,
        [role, not_requester, approval_id],
    )


async def has_answered_task(conn: Connection, approval: Approval) -> bool:
    """Whether the task that asks this had an answer to an earlier question."""
    query = "SELECT FROM approvals WHERE thread_id = %s AND task_id = %s AND status = 'decided' LIMIT 1"
    return (await conn.execute(query, [approval.thread_id, approval.task_id])).rowcount > 0


async def overdue_threads(db: Database) -> set[UUID]:
    """Live questions aren't counted: the run that waits for one closes it."""
    rows = await db.fetch_all(
        "SELECT thread_id FROM approvals WHERE status = 'pending' AND expires_at <= now() AND NOT live "
        # At random, or threads that always fail would come to fill the page.
        "GROUP BY thread_id ORDER BY random() LIMIT 200"
    )
    return {row["thread_id"] for row in rows}


async def backlog(db: Database) -> tuple[int, float]:
    """How many are pending, and for how many seconds the oldest has been."""
    [row] = await db.fetch_all(
        "SELECT count(*), coalesce(extract(epoch FROM now() - min(created_at)), 0)::float8 AS age "
        "FROM approvals WHERE status = 'pending'"
    )
    return row["count"], row["age"]
