"""Gives a guarded call the decision that was made for it, and records there what came of the call.

A decision is first taken only in the run that carries it. From then on it is bound to the call that took it,
which finds it again after a pause or a crash. Approvals are never copied, so no other thread can find one.
"""

from collections.abc import Sequence
from uuid import UUID

from threadkeep.approvals.records import COLUMNS, Approval, RecordedResult, latest
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.threads.locking import Locked
from threadkeep.wire import Json

_WHAT_IS_ASKED = ("type", "name", "tool_call_id", "args", "starts", "idempotency_key")


async def take(
    conn: Connection, thread_id: UUID, run_id: UUID, interrupt_id: str, binding: UUID
) -> Approval | None:
    """The approval under this id, if it has a decision that is for this call. Safe to repeat."""
    approval = await latest(conn, thread_id, interrupt_id)
    if approval is None or (approval.binding is None and approval.answer_run_id != run_id):
        return None
    return await _bound(conn, approval, binding)


async def take_by_question(
    conn: Connection, thread_id: UUID, question: Json, binding: UUID
) -> Approval | None:
    """As `take`, for a question that an earlier release asked, under an id that only names its position."""
    query = f"SELECT {COLUMNS} FROM approvals WHERE thread_id = %s ORDER BY approval_id DESC"
    for approval in (Approval(**row) for row in await fetch_all(conn, query, [thread_id])):
        if approval.kind and all(approval.value.get(key) == question.get(key) for key in _WHAT_IS_ASKED):
            return await _bound(conn, approval, binding)
    return None


async def _bound(conn: Connection, approval: Approval, binding: UUID) -> Approval | None:
    if approval.decision is None or approval.binding not in (None, binding):
        return None
    if approval.binding is None:
        await conn.execute(
            "UPDATE approvals SET binding = %s WHERE approval_id = %s", [binding, approval.approval_id]
        )
    return approval


async def is_in_force(locked: Locked) -> bool:
    """Whether a call of the step that the thread is paused in has taken a decision."""
    found = await locked.conn.execute(
        "SELECT FROM approvals WHERE thread_id = %s AND checkpoint_id = %s AND binding IS NOT NULL LIMIT 1",
        [locked.thread.thread_id, locked.thread.checkpoint_id],
    )
    return found.rowcount > 0


async def report(conn: Connection, approval_ids: Sequence[int], result: RecordedResult) -> None:
    await conn.execute(
        "UPDATE approvals SET result = %s WHERE approval_id = ANY(%s::bigint[])",
        [codec.as_json(result), codec.as_array(approval_ids)],
    )


async def report_asked_again(conn: Connection, approval_ids: Sequence[int], why: str) -> None:
    """A tool that had started on one of these decisions, and paused, stays on the record as such."""
    result = RecordedResult(outcome="asked_again", args=None, content=why)
    await conn.execute(
        "UPDATE approvals SET result = %s WHERE approval_id = ANY(%s::bigint[]) AND result IS NULL",
        [codec.as_json(result), codec.as_array(approval_ids)],
    )
