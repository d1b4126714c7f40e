"""The `approvals` table: one row each time that a graph asks, kept as the record of what came of it.

Whoever writes here holds the thread's lock.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all, fetch_one

ApprovalStatus = Literal["pending", "decided", "expired", "superseded", "withdrawn"]

TOOL_APPROVAL = "tool_approval"
OUTCOME_UNKNOWN = "outcome_unknown"
_A_CENTURY = 100 * 365 * 86400


@dataclass(frozen=True)
class _Asked:
    interrupt_id: str
    task_id: str
    value: Any
    """As JSON."""
    response_schema: dict[str, Any] | None

    def as_interrupt(self) -> dict[str, Any]:
        shown = {"value": self.value, "id": self.interrupt_id}
        return shown if self.response_schema is None else {**shown, "response_schema": self.response_schema}


@dataclass(frozen=True)
class Question(_Asked):
    live: bool = False
    """Whether a running run waits for the answer, as for an MCP elicitation, instead of having paused."""
    seconds: float | None = None
    place: str | None = None
    """For one of a step's Sends: its namespace, a tab, and its path, which sorts in the order of sending."""


@dataclass(frozen=True)
class Approval(_Asked):
    approval_id: int
    thread_id: UUID
    run_id: UUID
    graph_id: str
    checkpoint_id: str | None
    place: str | None
    live: bool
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
    overdue: bool

    @property
    def kind(self) -> Any:
        return self.value.get("type") if isinstance(self.value, dict) else None

    @property
    def guards_a_tool(self) -> bool:
        return self.kind in (TOOL_APPROVAL, OUTCOME_UNKNOWN) or self.is_batch

    @property
    def is_batch(self) -> bool:
        """Whether HumanInTheLoopMiddleware asked in its older way, about several calls at once."""
        value = self.value if isinstance(self.value, dict) else {}
        actions, reviews = value.get("action_requests"), value.get("review_configs")
        if not (isinstance(actions, list) and isinstance(reviews, list) and len(actions) == len(reviews)):
            return False
        return all(isinstance(one, dict) for one in [*actions, *reviews])

    def public(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("overdue", "place")}


COLUMNS = "approvals.*, coalesce(approvals.expires_at <= clock_timestamp(), false) AS overdue"


@dataclass(frozen=True)
class Asker:
    thread_id: UUID
    run_id: UUID
    graph_id: str
    checkpoint_id: str | None
    requested_by: str | None


async def ask(
    conn: Connection, asker: Asker, question: Question, default_seconds: float | None
) -> Approval | None:
    """Record the question, unless it is pending already or its answer waits in the queue."""
    policy = question.value.get("policy") if isinstance(question.value, dict) else None
    policy = policy if isinstance(policy, dict) else {}
    seconds, role = policy.get("expires_after"), policy.get("role")
    seconds = question.seconds or (
        seconds if isinstance(seconds, int | float) and seconds > 0 else default_seconds
    )
    row = await fetch_one(
        conn,
        f"""
        INSERT INTO approvals (
            thread_id, interrupt_id, run_id, graph_id, task_id, checkpoint_id, value, response_schema, live,
            requested_by, required_role, not_requester, place, expires_at
        )
        SELECT %(thread_id)s, %(interrupt_id)s, %(run_id)s, %(graph_id)s, %(task_id)s, %(checkpoint_id)s,
            %(value)s::json, %(response_schema)s::json, %(live)s, %(requested_by)s, %(role)s, %(not_requester)s,
            %(place)s, clock_timestamp() + %(seconds)s::float8 * interval '1 second'
        WHERE NOT EXISTS (
            SELECT FROM approvals JOIN runs ON runs.run_id = answer_run_id
            WHERE approvals.thread_id = %(thread_id)s AND interrupt_id = %(interrupt_id)s
              AND runs.status = 'pending'
        )
        ON CONFLICT (thread_id, interrupt_id) WHERE status = 'pending' DO NOTHING
        RETURNING {COLUMNS}
        """,
        {
            **vars(asker),
            **vars(question),
            "value": codec.as_text(question.value),
            "response_schema": codec.as_json(question.response_schema),
            "role": None
            if role is None
            else role
            if isinstance(role, str) and role.isprintable()
            else repr(role),
            "not_requester": policy.get("not_requester") is True,
            "seconds": seconds and min(seconds, _A_CENTURY),
        },
    )
    return Approval(**row) if row else None


async def pending(conn: Connection, thread_ids: Sequence[UUID]) -> list[Approval]:
    rows = await fetch_all(
        conn,
        f"SELECT {COLUMNS} FROM approvals WHERE thread_id = ANY(%s::uuid[]) AND status = 'pending' "
        "ORDER BY approval_id",
        [codec.as_array(thread_ids)],
    )
    return [Approval(**row) for row in rows]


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


async def close_if_pending(
    conn: Connection,
    approval: Approval,
    status: ApprovalStatus,
    *,
    by: str | None = None,
    decision: Any = None,
    answer_run_id: UUID | None = None,
) -> Approval | None:
    row = await fetch_one(
        conn,
        f"""
        UPDATE approvals
        SET status = %s, decided_by = %s, decision = %s, answer_run_id = %s, decided_at = clock_timestamp()
        WHERE approval_id = %s AND status = 'pending' RETURNING {COLUMNS}
        """,
        [status, by, codec.as_json(decision), answer_run_id, approval.approval_id],
    )
    return Approval(**row) if row else None


async def ask_again(conn: Connection, thread_id: UUID, answer_run_id: UUID) -> list[Approval]:
    """Reopen the questions whose answers this run never delivered. The first rows stay on the record."""
    kept = """
        thread_id, interrupt_id, run_id, graph_id, task_id, checkpoint_id, value, response_schema, live,
        requested_by, required_role, not_requester, place, expires_at
    """
    rows = await fetch_all(
        conn,
        f"""
        INSERT INTO approvals ({kept})
        SELECT {kept} FROM approvals WHERE thread_id = %s AND answer_run_id = %s AND status = 'decided'
        ON CONFLICT (thread_id, interrupt_id) WHERE status = 'pending' DO NOTHING RETURNING {COLUMNS}
        """,
        [thread_id, answer_run_id],
    )
    return [Approval(**row) for row in rows]
