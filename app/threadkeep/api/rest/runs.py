"""Routes for runs: on a thread, or stateless, with a thread of their own."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args
from uuid import UUID

from fastapi import Body as BodyParameter
from fastapi import Header, Query, Response
from pydantic import Field, model_validator

from threadkeep.api.models import MAX_PAGE, Body, LimitQuery, OffsetQuery
from threadkeep.api.rest.delivery import Delivery
from threadkeep.api.routing import Authenticated, Call, StaysOpen, listed, new_router, page_reply, reply
from threadkeep.api.run_bodies import IdempotencyKey, RunCreate, StreamMode
from threadkeep.api.sizes import FEW, FEW_PARTS
from threadkeep.api.sse import EVENT_STREAM
from threadkeep.db.search import Page
from threadkeep.errors import Invalid, NotFound, RequestError
from threadkeep.runs.records import CancelAction, ShownRun
from threadkeep.runs.statuses import RunStatus
from threadkeep.wire import Json

router = new_router("Runs")
stateless = new_router("Stateless runs")

LastEventId = Annotated[
    str | None, Header(description="Events after this one are sent. `-1`, the default, means all.")
]


@dataclass
class RunReply(ShownRun):
    kwargs: Json
    """Without the caller's secrets."""


class BatchRun(RunCreate):
    thread_id: UUID | None = None
    """Unset, the run gets a thread of its own."""


class BulkCancel(Body):
    """A run must meet every condition that is given."""

    thread_id: UUID | None = None
    run_ids: list[UUID] | None = Field(None, max_length=MAX_PAGE)
    status: Literal["pending", "running", "all"] | None = None

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if not (self.thread_id or self.run_ids or self.status):
            raise ValueError("give `thread_id`, `run_ids` or `status`")
        return self


async def _submit(call: Call, thread_id: UUID | None, body: RunCreate, key: str | None) -> Delivery:
    follower = await call.service.runs.submit(call.caller, thread_id, body.request(key))
    return Delivery(call, follower, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id}/runs", response_model=RunReply)
async def create_run(
    thread_id: UUID, body: RunCreate, call: Authenticated, idempotency_key: IdempotencyKey = None
) -> Response:
    """Returns as soon as the run is stored."""
    return (await _submit(call, thread_id, body, idempotency_key)).record()


@router.post("/threads/{thread_id}/runs/stream", response_class=Response, responses=EVENT_STREAM)
async def stream_run(
    thread_id: UUID, body: RunCreate, call: StaysOpen, idempotency_key: IdempotencyKey = None
) -> Response:
    """Starts with `metadata` and ends with `end` or `error`. `Location` is where to reconnect."""
    return (await _submit(call, thread_id, body, idempotency_key)).stream()


@router.post("/threads/{thread_id}/runs/wait", response_model=Any)
async def wait_for_run(
    thread_id: UUID, body: RunCreate, call: StaysOpen, idempotency_key: IdempotencyKey = None
) -> Response:
    """The final state, with `__interrupt__` if the run paused; or `__error__` if it failed."""
    return (await _submit(call, thread_id, body, idempotency_key)).result()


@router.get("/threads/{thread_id}/runs", response_model=list[RunReply])
async def list_runs(
    thread_id: UUID,
    call: Authenticated,
    limit: LimitQuery = 10,
    offset: OffsetQuery = 0,
    status: RunStatus | None = None,
    select: Annotated[list[str] | None, Query()] = None,
) -> Response:
    """Newest first."""
    found = await call.service.runs.newest_first(call.caller, thread_id, status, Page(limit, offset))
    return page_reply([run.public() for run in found], Page(limit, offset), listed(select))


@router.get("/threads/{thread_id}/runs/{run_id}", response_model=RunReply)
async def get_run(thread_id: UUID, run_id: UUID, call: Authenticated) -> Response:
    return reply((await call.service.runs.get(call.caller, thread_id, run_id)).public())


@router.get("/threads/{thread_id}/runs/{run_id}/join", response_model=Any)
async def join_run(
    thread_id: UUID, run_id: UUID, call: StaysOpen, cancel_on_disconnect: bool = False
) -> Response:
    """Waits, and answers as `/runs/wait` does."""
    return (await _joined(call, thread_id, run_id, cancel_on_disconnect)).result()


@router.get("/threads/{thread_id}/runs/{run_id}/stream", response_class=Response, responses=EVENT_STREAM)
async def join_stream(
    thread_id: UUID,
    run_id: UUID,
    call: StaysOpen,
    last_event_id: LastEventId = None,
    stream_mode: Annotated[list[str] | None, Query(description="A part of the run's own modes.")] = None,
    cancel_on_disconnect: bool = False,
) -> Response:
    modes = listed(stream_mode)
    if unknown := set(modes) - set(get_args(StreamMode)):
        raise Invalid(f"Unknown stream_mode: {', '.join(sorted(unknown))}.")
    return (await _joined(call, thread_id, run_id, cancel_on_disconnect)).stream(
        _event_number(last_event_id), modes
    )


@router.post("/threads/{thread_id}/runs/{run_id}/cancel", status_code=202, response_class=Response)
async def cancel_run(
    thread_id: UUID, run_id: UUID, call: Authenticated, wait: bool = False, action: CancelAction = "interrupt"
) -> Response:
    """`interrupt` keeps what the run has stored. `rollback` deletes that, and the run."""
    follower = await call.service.runs.cancel(call.caller, thread_id, run_id, action)
    if wait:
        await follower.wait()
    return Response(status_code=204 if wait else 202)


@router.delete("/threads/{thread_id}/runs/{run_id}", status_code=204)
async def delete_run(thread_id: UUID, run_id: UUID, call: Authenticated) -> None:
    """Deletes a finished run's record and events. The thread's state stays."""
    await call.service.runs.delete(call.caller, thread_id, run_id)


async def _joined(call: Call, thread_id: UUID, run_id: UUID, cancel_on_disconnect: bool) -> Delivery:
    follower = await call.service.runs.follow(
        call.caller, thread_id, run_id, will_cancel=cancel_on_disconnect
    )
    return Delivery(call, follower, cancel_on_disconnect=cancel_on_disconnect)


def _event_number(last_event_id: str | None) -> int:
    if last_event_id in (None, "", "-", "-1"):
        return -1
    if not re.fullmatch("[0-9]{1,18}", str(last_event_id)):
        raise Invalid("Last-Event-ID must be the id of an event from this thread, or -1 for all.")
    return int(str(last_event_id))


@stateless.post("/runs", response_model=RunReply)
async def create_stateless_run(
    body: RunCreate, call: Authenticated, idempotency_key: IdempotencyKey = None
) -> Response:
    return (await _submit(call, None, body, idempotency_key)).record()


@stateless.post("/runs/stream", response_class=Response, responses=EVENT_STREAM)
async def stream_stateless_run(
    body: RunCreate, call: StaysOpen, idempotency_key: IdempotencyKey = None
) -> Response:
    return (await _submit(call, None, body, idempotency_key)).stream()


@stateless.post("/runs/wait", response_model=Any)
async def wait_for_stateless_run(
    body: RunCreate, call: StaysOpen, idempotency_key: IdempotencyKey = None
) -> Response:
    return (await _submit(call, None, body, idempotency_key)).result()


@stateless.post("/runs/batch", response_model=list[RunReply])
async def create_runs(
    body: Annotated[list[BatchRun], FEW, FEW_PARTS, BodyParameter()],
    call: Authenticated,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Accepts them in order. If one is refused, the error lists those before it under `accepted`."""
    for name in {one.assistant_id for one in body}:
        await call.service.assistants.resolve(call.caller, name)
    accepted: list[Json] = []
    for place, one in enumerate(body):
        request = one.request(idempotency_key and f"{idempotency_key}:{place}")
        try:
            accepted.append(
                (await call.service.runs.submit(call.caller, one.thread_id, request)).run.public()
            )
        except RequestError as error:
            error.fields["accepted"] = accepted
            raise
    return reply(accepted)


@stateless.post("/runs/cancel", status_code=204)
async def cancel_runs(body: BulkCancel, call: Authenticated, action: CancelAction = "interrupt") -> None:
    """Of the caller's unfinished runs, cancels those that match. 404 if it names runs and none is left."""
    cancelled = await call.service.runs.cancel_many(
        call.caller, body.thread_id, body.run_ids, body.status, action
    )
    if not (cancelled or body.status):
        raise NotFound("No such run is waiting or running.")
