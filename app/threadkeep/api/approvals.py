"""The Command endpoint, and the inbox."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Header, Query, Response

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.schemas.common import MAX_PAGE, Reply
from threadkeep.api.schemas.runs import Resume
from threadkeep.api.services import Authenticated
from threadkeep.api.sse import EVENT_STREAM
from threadkeep.api.submission import IdempotencyKey, submit_answer
from threadkeep.approvals import inbox
from threadkeep.threads.interrupts import ApprovalStatus
from threadkeep.wire import Json

router = new_router("Approvals")


class Approval(Reply):
    approval_id: int
    interrupt_id: str
    thread_id: UUID
    run_id: UUID
    """The run that asked."""
    graph_id: str
    task_id: str
    checkpoint_id: str | None
    value: Any
    response_schema: Json | None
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


@router.post("/threads/{thread_id}/resume", response_model=Any, responses=EVENT_STREAM)
async def resume(
    thread_id: UUID,
    body: Resume,
    call: Authenticated,
    accept: Annotated[str, Header()] = "",
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Answers an interrupt. Streams if `Accept` has `text/event-stream`, else answers as `/runs/wait` does.

    One answer wins. Every other gets 409, with who decided what and when. An invalid one gets 422 and
    leaves the interrupt pending.
    """
    delivery = await submit_answer(call, thread_id, body, idempotency_key)
    return delivery.stream() if "text/event-stream" in accept.lower() else delivery.result()


@router.get("/approvals", response_model=list[Approval])
async def list_approvals(
    call: Authenticated,
    status: ApprovalStatus | Literal["all"] = "pending",
    thread_id: UUID | None = None,
    graph_id: str | None = None,
    requested_by: str | None = None,
    decided_by: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """Newest first: those on the caller's threads, and those that the caller's roles may decide."""
    wanted = {
        "status": None if status == "all" else status,
        "thread_id": thread_id,
        "graph_id": graph_id,
        "requested_by": requested_by,
        "decided_by": decided_by,
    }
    equal = {column: value for column, value in wanted.items() if value is not None}
    grant = await call.grant("threads", "search", metadata={})
    async with call.services.db.connection() as conn:
        found = await inbox.newest_first(conn, call.caller, grant, equal, limit, offset)
    more = {"X-Pagination-Next": str(offset + limit)} if len(found) == limit else None
    return reply([approval.public() for approval in found], headers=more)
