"""Threads."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID, uuid4

from fastapi import Response

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.schemas import threads as schemas
from threadkeep.api.services import Authenticated, Call, Services
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import StateReader
from threadkeep.errors import Conflict
from threadkeep.threads import interrupts, records, search
from threadkeep.threads.records import Thread

router = new_router("Threads")


@router.post("/threads", response_model=schemas.Thread)
async def create_thread(body: schemas.ThreadCreate, call: Authenticated) -> Response:
    thread_id = body.thread_id or uuid4()
    grant = await call.grant(
        "threads", "create", thread_id=thread_id, metadata=body.metadata, if_exists=body.if_exists
    )
    new = call.new_thread(thread_id, body.metadata)
    if body.ttl:
        new = replace(new, ttl_minutes=body.ttl.ttl, ttl_strategy=body.ttl.strategy)
    async with call.services.db.connection() as conn:
        thread = await records.insert_if_absent(conn, new)
        if thread is None and body.if_exists == "do_nothing":
            thread = records.granted(await records.find(conn, thread_id), thread_id, grant)
    if thread is None:
        raise Conflict(f"Thread {thread_id} exists already.")
    return await thread_reply(call.services, thread)


@router.post("/threads/search", response_model=list[schemas.Thread])
async def search_threads(body: schemas.ThreadSearch, call: Authenticated) -> Response:
    where = await _filter(call, body)
    found = await search.search(
        call.services.db, where, body.sort_by, body.sort_order == "asc", body.limit, body.offset
    )
    more = {"X-Pagination-Next": str(body.offset + body.limit)} if len(found) == body.limit else None
    return reply(await shown(call.services, found, body.select), headers=more)


@router.post("/threads/count", response_model=int)
async def count_threads(body: schemas.ThreadFilter, call: Authenticated) -> Response:
    return reply(await search.count(call.services.db, await _filter(call, body)))


@router.get("/threads/{thread_id}", response_model=schemas.Thread)
async def get_thread(thread_id: UUID, call: Authenticated) -> Response:
    return await thread_reply(call.services, await call.readable_thread(thread_id))


@router.patch("/threads/{thread_id}", response_model=schemas.Thread)
async def patch_thread(thread_id: UUID, body: schemas.ThreadPatch, call: Authenticated) -> Response:
    grant = await call.grant("threads", "update", thread_id=thread_id, metadata=body.metadata)
    async with call.services.locks.thread(thread_id, grant) as locked:
        thread = locked.thread
        thread.metadata = {**thread.metadata, **body.metadata}
        if body.ttl:
            thread.ttl_minutes, thread.ttl_strategy = body.ttl.ttl, body.ttl.strategy
    return await thread_reply(call.services, thread)


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(thread_id: UUID, call: Authenticated) -> None:
    """Deletes its runs, events, checkpoints and approvals too. A run in progress is stopped."""
    grant = await call.grant("threads", "delete", thread_id=thread_id)
    async with call.services.locks.thread(thread_id, grant) as locked:
        await call.services.runs.delete_thread(locked)


async def _filter(call: Call, body: schemas.ThreadFilter) -> search.Filter:
    grant = await call.grant(
        "threads", "search", metadata=body.metadata, values=body.values, status=body.status, ids=body.ids
    )
    return search.Filter(grant, body.metadata, body.values, body.status, body.ids)


async def thread_reply(services: Services, thread: Thread) -> Response:
    [one] = await shown(services, [thread])
    return reply(one)


async def shown(
    services: Services, threads: Sequence[Thread], select: Collection[str] | None = None
) -> list[dict[str, Any]]:
    pending = []
    if waiting := [thread.thread_id for thread in threads if thread.status != "idle"]:
        async with services.db.connection() as conn:
            pending = await interrupts.pending(conn, waiting)
    views: dict[UUID, dict[str, Any]] = {
        thread.thread_id: {
            "thread_id": thread.thread_id,
            "created_at": thread.created_at,
            "updated_at": thread.updated_at,
            "metadata": thread.metadata,
            "status": thread.status,
            "values": await _values(services, thread) if not select or "values" in select else None,
            "interrupts": {},
            "usage": thread.usage,
        }
        for thread in threads
    }
    for approval in pending:
        views[approval.thread_id]["interrupts"].setdefault(approval.task_id, []).append(
            approval.as_interrupt()
        )
    return [
        {name: view[name] for name in select if name in view} if select else view for view in views.values()
    ]


async def _values(services: Services, thread: Thread) -> Any:
    try:
        return thread.state and await StateReader(services.db.connection, thread.thread_id).unpack(
            thread.state
        )
    except MessagesMissing:  # Deleted since it was found.
        return None
