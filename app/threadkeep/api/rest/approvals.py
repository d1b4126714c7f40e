"""Routes for approvals: the Command endpoint, and the inbox."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Header, Response

from threadkeep.api.models import LimitQuery, OffsetQuery
from threadkeep.api.rest.delivery import Delivery
from threadkeep.api.routing import Authenticated, new_router, page_reply
from threadkeep.api.run_bodies import IdempotencyKey, Resume
from threadkeep.api.sse import EVENT_STREAM
from threadkeep.approvals.records import ApprovalStatus, ShownApproval
from threadkeep.db.search import Page

router = new_router("Approvals")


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
    delivery = Delivery(
        call, await call.service.runs.submit(call.caller, thread_id, body.request(idempotency_key))
    )
    return delivery.stream() if "text/event-stream" in accept.lower() else delivery.result()


@router.get("/approvals", response_model=list[ShownApproval])
async def list_approvals(
    call: Authenticated,
    status: ApprovalStatus | Literal["all"] = "pending",
    thread_id: UUID | None = None,
    graph_id: str | None = None,
    requested_by: str | None = None,
    decided_by: str | None = None,
    limit: LimitQuery = 100,
    offset: OffsetQuery = 0,
) -> Response:
    """Newest first: those on the caller's threads, and those that the caller's roles may decide."""
    wanted = {
        "status": None if status == "all" else status,
        "thread_id": thread_id,
        "graph_id": graph_id,
        "requested_by": requested_by,
        "decided_by": decided_by,
    }
    equal, page = (
        {column: value for column, value in wanted.items() if value is not None},
        Page(limit, offset, "approval_id"),
    )
    return page_reply(
        [one.public() for one in await call.service.answers.inbox(call.caller, equal, page)], page
    )
