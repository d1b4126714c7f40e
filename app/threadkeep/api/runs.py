"""Runs on a thread."""

import re
from typing import Annotated, Any, get_args
from uuid import UUID

from fastapi import Header, Query, Response

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.delivery import Delivery
from threadkeep.api.schemas import runs as schemas
from threadkeep.api.schemas.common import MAX_PAGE
from threadkeep.api.services import Authenticated, Call
from threadkeep.api.sse import EVENT_STREAM
from threadkeep.api.submission import IdempotencyKey, submit_run
from threadkeep.errors import Invalid
from threadkeep.runs import records
from threadkeep.runs.records import CancelAction, RunStatus
from threadkeep.threads.records import find, granted

router = new_router("Runs")

LastEventId = Annotated[
    str | None, Header(description="Events after this one are sent. `-1`, the default, means all.")
]


@router.post("/threads/{thread_id}/runs", response_model=schemas.Run)
async def create_run(
    thread_id: UUID, body: schemas.RunCreate, call: Authenticated, idempotency_key: IdempotencyKey = None
) -> Response:
    """Returns as soon as the run is stored."""
    return (await submit_run(call, thread_id, body, idempotency_key)).record()


@router.post("/threads/{thread_id}/runs/stream", response_class=Response, responses=EVENT_STREAM)
async def stream_run(
    thread_id: UUID, body: schemas.RunCreate, call: Authenticated, idempotency_key: IdempotencyKey = None
) -> Response:
    """Starts with `metadata` and ends with `end` or `error`. `Location` is where to reconnect."""
    return (await submit_run(call, thread_id, body, idempotency_key)).stream()


@router.post("/threads/{thread_id}/runs/wait", response_model=Any)
async def wait_for_run(
    thread_id: UUID, body: schemas.RunCreate, call: Authenticated, idempotency_key: IdempotencyKey = None
) -> Response:
    """The final state, with `__interrupt__` if the run paused; or `__error__` if it failed."""
    return (await submit_run(call, thread_id, body, idempotency_key)).result()


@router.get("/threads/{thread_id}/runs", response_model=list[schemas.Run])
async def list_runs(
    thread_id: UUID,
    call: Authenticated,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 10,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    status: RunStatus | None = None,
    select: Annotated[list[str] | None, Query()] = None,
) -> Response:
    """Newest first."""
    await call.readable_thread(thread_id)
    async with call.services.db.connection() as conn:
        found = [run.public() for run in await records.newest_first(conn, thread_id, status, limit, offset)]
    names = listed(select)
    return reply([{name: run[name] for name in names if name in run} for run in found] if names else found)


@router.get("/threads/{thread_id}/runs/{run_id}", response_model=schemas.Run)
async def get_run(thread_id: UUID, run_id: UUID, call: Authenticated) -> Response:
    return reply((await call.readable_run(thread_id, run_id)).public())


@router.get("/threads/{thread_id}/runs/{run_id}/join", response_model=Any)
async def join_run(
    thread_id: UUID, run_id: UUID, call: Authenticated, cancel_on_disconnect: bool = False
) -> Response:
    """Waits, and answers as `/runs/wait` does."""
    return (await _joined(call, thread_id, run_id, cancel_on_disconnect)).result()


@router.get("/threads/{thread_id}/runs/{run_id}/stream", response_class=Response, responses=EVENT_STREAM)
async def join_stream(
    thread_id: UUID,
    run_id: UUID,
    call: Authenticated,
    last_event_id: LastEventId = None,
    stream_mode: Annotated[list[str] | None, Query(description="A part of the run's own modes.")] = None,
    cancel_on_disconnect: bool = False,
) -> Response:
    modes = listed(stream_mode)
    if unknown := set(modes) - set(get_args(schemas.StreamMode)):
        raise Invalid(f"Unknown stream_mode: {', '.join(sorted(unknown))}.")
    return (await _joined(call, thread_id, run_id, cancel_on_disconnect)).stream(
        event_number(last_event_id), modes
    )


@router.post("/threads/{thread_id}/runs/{run_id}/cancel", status_code=202, response_class=Response)
async def cancel_run(
    thread_id: UUID, run_id: UUID, call: Authenticated, wait: bool = False, action: CancelAction = "interrupt"
) -> Response:
    """`interrupt` keeps what the run has stored. `rollback` deletes that, and the run."""
    grant = await call.grant("threads", "update", thread_id=thread_id, action=action, metadata={})
    watch = call.services.feed.watch(thread_id)
    async with call.services.locks.thread(thread_id, grant) as locked:
        run = await records.get(locked.conn, thread_id, run_id)
        await call.services.runs.cancel(locked, run, action, "requested")
    if wait:
        await Delivery(call, watch, run, is_new=False).finished()
    return Response(status_code=204 if wait else 202)


@router.delete("/threads/{thread_id}/runs/{run_id}", status_code=204)
async def delete_run(thread_id: UUID, run_id: UUID, call: Authenticated) -> None:
    """Deletes a finished run's record and events. The thread's state stays."""
    grant = await call.grant("threads", "delete", thread_id=thread_id, run_id=run_id)
    async with call.services.locks.thread(thread_id, grant) as locked:
        await call.services.runs.delete(locked, await records.get(locked.conn, thread_id, run_id, brief=True))


async def _joined(call: Call, thread_id: UUID, run_id: UUID, cancel_on_disconnect: bool) -> Delivery:
    watch = call.services.feed.watch(thread_id)
    run = await call.readable_run(thread_id, run_id)
    if cancel_on_disconnect:
        grant = await call.grant("threads", "update", thread_id=thread_id, action="interrupt", metadata={})
        async with call.services.db.connection() as conn:
            granted(await find(conn, thread_id), thread_id, grant)
    return Delivery(call, watch, run, is_new=False, cancel_on_disconnect=cancel_on_disconnect)


def event_number(last_event_id: str | None) -> int:
    if last_event_id in (None, "", "-", "-1"):
        return -1
    if not re.fullmatch("[0-9]{1,18}", str(last_event_id)):
        raise Invalid("Last-Event-ID must be the id of an event from this thread, or -1 for all.")
    return int(str(last_event_id))


def listed(values: list[str] | None) -> list[str]:
    """A list in a query, which clients send repeated, comma-separated, as JSON, or as an empty string."""
    return [name for value in values or () for name in re.findall(r"[\w-]+", value)]
