"""Threads."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import UUID, uuid4

from fastapi import Response

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.extract import extracted
from threadkeep.api.pages import page
from threadkeep.api.schemas import threads as schemas
from threadkeep.api.schemas.common import Checkpoint
from threadkeep.api.services import Authenticated, Call, Services
from threadkeep.api.state import apply_steps
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import StateReader
from threadkeep.errors import Conflict, NotFound
from threadkeep.runs.copying import copy_into
from threadkeep.threads import interrupts, records, search
from threadkeep.threads.records import NewThread, Thread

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
    thread = await _create_if_absent(call, new, body.supersteps)
    if thread is None and body.if_exists == "raise":
        raise Conflict(f"Thread {thread_id} exists already.")
    if thread is None:
        async with call.services.db.connection() as conn:
            thread = records.granted(await records.find(conn, thread_id), thread_id, grant)
    return await thread_reply(call.services, thread)


@router.post("/threads/search", response_model=list[schemas.Thread])
async def search_threads(body: schemas.ThreadSearch, call: Authenticated) -> Response:
    where = await _filter(call, body)
    found = await search.search(
        call.services.db, where, body.sort_by, body.sort_order == "asc", body.limit, body.offset
    )
    select = body.select and [*body.select, *(["extracted"] if body.extract else [])]
    needs_values = not select or any(name.startswith("values") for name in [*select, *body.extract.values()])
    views = await shown(call.services, found, with_values=needs_values)
    if body.extract:
        views = [{**view, "extracted": extracted(view, body.extract)} for view in views]
    return page(views, body.limit, body.offset, select)


@router.post("/threads/prune", response_model=schemas.Pruned)
async def prune_threads(body: schemas.Prune, call: Authenticated) -> Response:
    """`delete` removes the threads. `keep_latest` removes their history, and leaves their state as it is."""
    services, pruned = call.services, set()
    # All are asked for first, so that a refusal comes before anything is deleted.
    grants = {one: await call.grant("threads", "delete", thread_id=one) for one in body.thread_ids}
    for thread_id, grant in grants.items():
        with suppress(NotFound):
            async with services.locks.thread(thread_id, grant) as locked:
                if await services.retention.prune_if_at_rest(locked, body.strategy):
                    pruned.add(thread_id)
    return reply({"pruned_count": len(pruned), "skipped": [one for one in grants if one not in pruned]})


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


@router.post("/threads/{thread_id}/copy", response_model=schemas.Thread)
async def copy_thread(thread_id: UUID, call: Authenticated) -> Response:
    """Copies its metadata and history, but not its runs. Pending approvals are asked afresh."""
    services = call.services
    grant = await call.grant("threads", "read", thread_id=thread_id)
    async with services.db.connection() as conn:
        source = records.granted(await records.find(conn, thread_id), thread_id, grant)
    new = call.new_thread(uuid4(), source.metadata)
    await call.grant("threads", "create", thread_id=new.thread_id, metadata=new.metadata, if_exists="raise")
    async with services.locks.thread(new.thread_id, create=new) as locked:
        seconds = services.project.approvals.expires_after
        await copy_into(
            locked, thread_id, grant, call.caller, services.directory, services.checkpoints, seconds
        )
    return await thread_reply(services, locked.thread)


async def _create_if_absent(call: Call, new: NewThread, steps: list[schemas.Superstep]) -> Thread | None:
    if not steps:
        async with call.services.db.connection() as conn:
            return await records.insert_if_absent(conn, new)
    await call.grant("threads", "update", thread_id=new.thread_id, metadata={})
    async with call.services.locks.thread(new.thread_id, create=new, idle_seconds=60) as locked:
        if not locked.is_new:
            return None
        await apply_steps(call, locked, Checkpoint(), steps)
    return locked.thread


async def _filter(call: Call, body: schemas.ThreadFilter) -> search.Filter:
    asked = body.model_dump(include={"values", "status", "ids", "limit", "offset"})
    grant = await call.grant("threads", "search", metadata=body.metadata, **asked)
    return search.Filter(grant, body.metadata, body.values, body.status, body.ids)


async def thread_reply(services: Services, thread: Thread) -> Response:
    [one] = await shown(services, [thread])
    return reply(one)


async def shown(
    services: Services, threads: Sequence[Thread], *, with_values: bool = True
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
            "state_updated_at": thread.updated_at,
            "metadata": thread.metadata,
            "status": thread.status,
            "values": await _values(services, thread) if with_values else None,
            "interrupts": {},
            "usage": thread.usage,
        }
        for thread in threads
    }
    for approval in pending:
        views[approval.thread_id]["interrupts"].setdefault(approval.task_id, []).append(
            approval.as_interrupt()
        )
    return list(views.values())


async def _values(services: Services, thread: Thread) -> Any:
    try:
        return thread.state and await StateReader(services.db.connection, thread.thread_id).unpack(
            thread.state
        )
    except MessagesMissing:  # Deleted since it was found.
        return None
