"""One winner for each interrupt. All of it happens under the thread's lock."""

from typing import Any
from uuid import UUID

from threadkeep.approvals import decisions
from threadkeep.approvals.decisions import Answer
from threadkeep.auth.caller import APPROVER, Caller
from threadkeep.errors import Conflict, Forbidden, Invalid
from threadkeep.runs.locking import Locked
from threadkeep.threads import interrupts
from threadkeep.threads.interrupts import Approval

Claims = list[tuple[Approval, Any]]


def is_for(caller: Caller, approval: Approval) -> bool:
    """Whether the caller is one of those it waits for, on anybody's thread. MAY_DECIDE says it in SQL."""
    return (approval.required_role or APPROVER) in caller.roles


async def match(
    locked: Locked, pending: list[Approval], answer: Answer, checkpoint_id: str | None, *, require_id: bool
) -> Claims:
    """Pair the answer with what is pending now. Raises Conflict or Invalid."""
    by_id = answer.by_id()
    if by_id is None:
        if require_id:
            raise Invalid("This server takes only answers that name their interrupt. Send `interrupt_id`.")
        if not pending:
            raise await _too_late(locked, None)
        by_id = decisions.match_bare(answer.resume, pending)
    open_now = {approval.interrupt_id: approval for approval in pending}
    claims = []
    for interrupt_id, value in by_id.items():
        approval = open_now.get(interrupt_id)
        if approval is None or approval.overdue:
            raise await _too_late(locked, interrupt_id)
        if answer.approval_id not in (None, approval.approval_id):
            raise Conflict(
                f"Approval {answer.approval_id} is not the pending one, so the answer was not taken."
            )
        if checkpoint_id is not None and checkpoint_id != locked.thread.checkpoint_id:
            raise Conflict(
                f"Checkpoint {checkpoint_id} is not the thread's current one, so the answer was not taken.",
                checkpoint_id=locked.thread.checkpoint_id,
            )
        claims.append((approval, value))
    return claims


def objection(caller: Caller, approval: Approval, *, owns_thread: bool) -> str | None:
    """Why the caller may not decide it."""
    if caller.user is None:
        return None
    if not is_for(caller, approval) and (approval.required_role or not owns_thread):
        return f'Deciding this needs the role "{approval.required_role or APPROVER}".'
    if approval.not_requester and caller.name == approval.requested_by:
        return "Someone other than the requester must decide this."
    return None


def checked(claims: Claims, caller: Caller, *, owns_thread: bool) -> Claims:
    """Raises Forbidden or Invalid."""
    for approval, _ in claims:
        if why := objection(caller, approval, owns_thread=owns_thread):
            raise Forbidden(why)
    return [(approval, decisions.checked(approval, value)) for approval, value in claims]


async def take(locked: Locked, claims: Claims, caller: Caller, run_id: UUID | None) -> None:
    for approval, value in claims:
        await locked.close_approval(approval, "decided", by=caller.name, decision=value, answer_run_id=run_id)


async def _too_late(locked: Locked, interrupt_id: str | None) -> Conflict:
    last = await interrupts.latest(locked.conn, locked.thread.thread_id, interrupt_id)
    if last is None:
        what = f"has no interrupt {interrupt_id}" if interrupt_id else "is not waiting for an answer"
        return Conflict(f"Thread {locked.thread.thread_id} {what}.")
    # Still pending here means overdue: the sweep is about to close it.
    status, when = (
        ("expired", last.expires_at) if last.status == "pending" else (last.status, last.decided_at)
    )
    by = f" by {last.decided_by}" if last.decided_by else ""
    return Conflict(
        f"Interrupt {last.interrupt_id} was already {status}{by} at {when:%Y-%m-%d %H:%M:%S %Z}.",
        interrupt_id=last.interrupt_id,
        status=status,
        decision=last.decision,
        decided_by=last.decided_by,
        decided_at=when,
    )
