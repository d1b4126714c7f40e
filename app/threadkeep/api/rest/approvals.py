"""Routes for approvals: the Command endpoint, the inbox and the record."""

from dataclasses import replace
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Depends, Header, Path, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from threadkeep.api.models import MAX_PAGE, LimitQuery, OffsetQuery, Time
from threadkeep.api.rest.approval_export import as_csv, as_json_lines
from threadkeep.api.rest.delivery import Delivery
from threadkeep.api.routing import Authenticated, Call, StaysOpen, new_router, page_reply, reply
from threadkeep.api.run_bodies import IdempotencyKey, Resume
from threadkeep.api.searching import Searches
from threadkeep.api.sse import EVENT_STREAM
from threadkeep.approvals.records import Approval, ApprovalFilter, ApprovalStatus, ShownApproval
from threadkeep.db.search import Page
from threadkeep.service.inbox import InboxEntry
from threadkeep.wire import Json

router = new_router("Approvals")

_Id = Annotated[int, Field(ge=0, lt=2**63)]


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
    since: Annotated[Time | None, Query(description="Asked at or after this time.")] = None,
    until: Annotated[Time | None, Query(description="Asked before this time.")] = None,
    after_id: Annotated[_Id | None, Query(description="Pages by id stay put while others decide.")] = None,
    before_id: _Id | None = None,
    ids: Annotated[list[_Id] | None, Query(max_length=MAX_PAGE)] = None,
) -> ApprovalFilter:
    wanted = ApprovalFilter(None, thread_id, graph_id, requested_by, decided_by, q or None, since, until)
    return replace(wanted, after_id=after_id, before_id=before_id, ids=ids)


Wanted = Annotated[ApprovalFilter, Depends(_wanted)]
Status = ApprovalStatus | Literal["all"]
Decidable = Annotated[bool, Query(description="Only those that the caller may decide.")]
Include = Annotated[
    Literal["access", "lead_up"] | None,
    Query(description="`access` adds what the caller may do. `lead_up` adds that, and what was last said."),
]
ApprovalId = Annotated[int, Path(ge=0, lt=2**63)]


async def _narrowed(call: Call, wanted: ApprovalFilter, status: Status, decidable: bool) -> ApprovalFilter:
    wanted = wanted if status == "all" else replace(wanted, status=status)
    return await call.service.inbox.only_decidable(call.caller, wanted) if decidable else wanted


async def _shown(call: Call, found: list[Approval], include: str | None) -> list[Json]:
    if include is None:
        return [one.public() for one in found]
    entries = await call.service.inbox.entries(call.caller, found, with_lead_up=include == "lead_up")
    return [InboxEntry.of(one) for one in entries]


@router.get("/approvals", response_model=list[ShownApproval | InboxEntry])
async def list_approvals(
    call: Searches,
    wanted: Wanted,
    status: Status = "pending",
    decidable: Decidable = False,
    order: Literal["newest", "oldest"] = "newest",
    limit: LimitQuery = 100,
    offset: OffsetQuery = 0,
    include: Include = None,
) -> Response:
    """Those on the caller's threads, and those that the caller's roles may decide."""
    page = Page(limit, offset, "approval_id", ascending=order == "oldest")
    found = await call.service.inbox.search(
        call.caller, await _narrowed(call, wanted, status, decidable), page
    )
    return page_reply(await _shown(call, found, include), page)


@router.get("/approvals/count", response_model=int)
async def count_approvals(
    call: Searches, wanted: Wanted, status: Status = "pending", decidable: Decidable = False
) -> Response:
    return reply(
        await call.service.inbox.count(call.caller, await _narrowed(call, wanted, status, decidable))
    )


@router.get("/approvals/export", response_class=StreamingResponse)
async def export_approvals(
    call: Authenticated,
    wanted: Wanted,
    status: Status = "all",
    decidable: Decidable = False,
    format: Literal["csv", "jsonl"] = "csv",
) -> Response:
    """All that the list would give, oldest first, as a file."""
    pages = await call.service.inbox.all_pages(call.caller, await _narrowed(call, wanted, status, decidable))
    return StreamingResponse(
        as_csv(pages) if format == "csv" else as_json_lines(pages),
        media_type="text/csv" if format == "csv" else "application/jsonl",
        headers={"Content-Disposition": f'attachment; filename="approvals.{format}"'},
    )


@router.get("/approvals/{approval_id}", response_model=ShownApproval | InboxEntry)
async def get_approval(approval_id: ApprovalId, call: Authenticated, include: Include = None) -> Response:
    [shown] = await _shown(call, [await call.service.inbox.get(call.caller, approval_id)], include)
    return reply(shown)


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
