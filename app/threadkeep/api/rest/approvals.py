"""Routes for approvals: the Command endpoint, the inbox and the record."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Depends, Header, Path, Query, Response
from fastapi.responses import StreamingResponse

from threadkeep.api.models import LimitQuery, OffsetQuery
from threadkeep.api.rest.approval_export import as_csv, as_json_lines
from threadkeep.api.rest.delivery import Delivery
from threadkeep.api.routing import Authenticated, StaysOpen, new_router, page_reply, reply
from threadkeep.api.run_bodies import IdempotencyKey, Resume
from threadkeep.api.searching import Searches
from threadkeep.api.sse import EVENT_STREAM
from threadkeep.approvals.records import ApprovalFilter, ApprovalStatus, ShownApproval
from threadkeep.db.search import Page

router = new_router("Approvals")


@router.post("/threads/{thread_id}/resume", response_model=Any, responses=EVENT_STREAM)
async def resume(
    thread_id: UUID,
    body: Resume,
    call: StaysOpen,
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


def _wanted(
    thread_id: UUID | None = None,
    graph_id: str | None = None,
    requested_by: str | None = None,
    decided_by: str | None = None,
    q: Annotated[str | None, Query(description="Text to find in the question or its arguments.")] = None,
    since: Annotated[datetime | None, Query(description="Asked at or after this time.")] = None,
    until: Annotated[datetime | None, Query(description="Asked before this time.")] = None,
) -> ApprovalFilter:
    since, until = (time and time.replace(tzinfo=time.tzinfo or UTC) for time in (since, until))
    return ApprovalFilter(None, thread_id, graph_id, requested_by, decided_by, q or None, since, until)


Wanted = Annotated[ApprovalFilter, Depends(_wanted)]
Status = ApprovalStatus | Literal["all"]
ApprovalId = Annotated[int, Path(ge=0, lt=2**63)]


def _with_status(wanted: ApprovalFilter, status: Status) -> ApprovalFilter:
    return wanted if status == "all" else replace(wanted, status=status)


@router.get("/approvals", response_model=list[ShownApproval])
async def list_approvals(
    call: Searches,
    wanted: Wanted,
    status: Status = "pending",
    order: Literal["newest", "oldest"] = "newest",
    limit: LimitQuery = 100,
    offset: OffsetQuery = 0,
) -> Response:
    """Those on the caller's threads, and those that the caller's roles may decide."""
    page = Page(limit, offset, "approval_id", ascending=order == "oldest")
    found = await call.service.inbox.search(call.caller, _with_status(wanted, status), page)
    return page_reply([one.public() for one in found], page)


@router.get("/approvals/export", response_class=StreamingResponse)
async def export_approvals(
    call: Authenticated, wanted: Wanted, status: Status = "all", format: Literal["csv", "jsonl"] = "csv"
) -> Response:
    """All that the list would give, oldest first, as a file."""
    pages = await call.service.inbox.all_pages(call.caller, _with_status(wanted, status))
    return StreamingResponse(
        as_csv(pages) if format == "csv" else as_json_lines(pages),
        media_type="text/csv" if format == "csv" else "application/jsonl",
        headers={"Content-Disposition": f'attachment; filename="approvals.{format}"'},
    )


@router.get("/approvals/{approval_id}", response_model=ShownApproval)
async def get_approval(approval_id: ApprovalId, call: Authenticated) -> Response:
    return reply((await call.service.inbox.get(call.caller, approval_id)).public())


@router.delete("/approvals/{approval_id}", status_code=204)
async def erase_approval(approval_id: ApprovalId, call: Authenticated) -> None:
    """For admins. Erases a decision that has outlived its thread."""
    await call.service.inbox.erase(call.caller, approval_id)


@router.delete("/approvals", response_model=dict[str, int])
async def erase_approvals(
    call: Authenticated, thread_id: UUID | None = None, requested_by: str | None = None
) -> Response:
    """For admins. Erases the decisions that have outlived a thread, or one user's threads."""
    return reply({"erased": await call.service.inbox.erase_many(call.caller, thread_id, requested_by)})
