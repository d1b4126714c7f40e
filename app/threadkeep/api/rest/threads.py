"""Routes for threads."""

import re
from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Body as BodyParameter
from fastapi import Query, Response
from pydantic import Field

from threadkeep import wire
from threadkeep.api.long_lists import list_reply
from threadkeep.api.models import MAX_PAGE, Body, InterruptReply, ReplyModel, Sorted
from threadkeep.api.routing import Authenticated, Call, listed, new_router, page_headers, reply, selected
from threadkeep.api.run_bodies import SteeringBody
from threadkeep.api.searching import Searches
from threadkeep.api.sizes import FEW_KEYS, FEW_PARTS, Attached, Few, Filter, StateValues
from threadkeep.runs.records import RunError
from threadkeep.service.state import Edit
from threadkeep.service.threads import Ttl
from threadkeep.threads.records import Thread, ThreadFilter, ThreadStatus
from threadkeep.usage.totals import Usage
from threadkeep.wire import Json

router = new_router("Threads")

_PATH = r"^(values|metadata|interrupts|config)(\.[^.\[\]]+|\[-?[0-9]{1,9}\])*$"
ValuePath = Annotated[str, Field(pattern=_PATH, max_length=500)]

_STEP = re.compile(r"\[(-?[0-9]+)\]|([^.\[\]]+)")


class TtlBody(Body):
    ttl: float = Field(gt=0, le=10**8)
    """Minutes after the thread's last change."""
    strategy: Literal["delete", "keep_latest"] = "delete"


class NodeUpdate(Body):
    values: StateValues = None
    command: SteeringBody | None = None
    """In place of `values`."""
    as_node: str | None = None

    def edit(self) -> Edit:
        return Edit(self.values, self.as_node, (self.command.steering() or {}) if self.command else None)


class Superstep(Body):
    updates: Few[NodeUpdate] = Field(min_length=1)


class ThreadCreate(Body):
    thread_id: UUID | None = None
    metadata: Attached = Field({})
    if_exists: Literal["raise", "do_nothing"] = "raise"
    ttl: TtlBody | None = None
    supersteps: Annotated[Few[Superstep], FEW_PARTS] = Field([])
    """Steps to start its history with. They need `graph_id` in the metadata."""


class Prune(Body):
    thread_ids: list[UUID] = Field(max_length=MAX_PAGE)
    strategy: Literal["delete", "keep_latest"] = "delete"


class Pruned(ReplyModel):
    pruned_count: int
    skipped: list[UUID]
    """Threads that weren't found, are busy, or have a pending approval that `delete` would destroy."""


class ThreadPatch(Body):
    metadata: Attached = Field({})
    """Merged into what is there."""
    ttl: TtlBody | None = None


class ThreadCount(Body):
    metadata: Filter = Field({})
    values: Filter | None = None
    """Fields of the state, other than lists of messages."""
    status: ThreadStatus | None = None
    ids: list[UUID] | None = Field(None, max_length=MAX_PAGE)
    owner: str | None = None
    q: str | None = Field(None, max_length=500)
    """Text to find in the title, the owner's name or the input of any run, or the start of the id."""

    def filter(self) -> ThreadFilter:
        return ThreadFilter(self.metadata, self.values, self.status, self.ids, self.owner, self.q)


class ThreadSearch(ThreadCount, Sorted):
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "created_at"
    extract: Annotated[dict[str, ValuePath], Field(max_length=10), FEW_KEYS] = Field({})
    """Names for paths such as `values.messages[-1]`. Each thread gets them under `extracted`."""


class TtlReply(ReplyModel):
    strategy: str
    ttl_minutes: float
    expires_at: datetime


class ThreadReply(ReplyModel):
    thread_id: UUID
    owner: str | None
    """The user who created it. Null without auth."""
    created_at: datetime
    updated_at: datetime
    state_updated_at: datetime
    """When a run or an edit last changed its state. New metadata doesn't count."""
    metadata: Json
    status: ThreadStatus
    values: Any
    """The state as the last run left it."""
    interrupts: dict[str, list[InterruptReply]]
    """Pending ones, by the id of their task."""
    usage: Usage
    config: Json
    """With `context`, that of the assistant that it ran on last, if its owner's or shared. No secrets."""
    context: Json
    error: RunError | None
    """Why its last run failed, while its status is `error`."""
    ttl: TtlReply | None = None
    """Only with `include=ttl`."""


@router.post("/threads", response_model=ThreadReply)
async def create_thread(body: ThreadCreate, call: Authenticated) -> Response:
    steps = [[one.edit() for one in step.updates] for step in body.supersteps]
    return await _reply(
        call,
        await call.service.threads.create(
            call.caller, body.thread_id, body.metadata, body.if_exists, _ttl(body.ttl), steps
        ),
    )


@router.post("/threads/search", response_model=list[ThreadReply])
async def search_threads(body: ThreadSearch, call: Searches) -> Response:
    """Leaving `values` out of `select` spares reading the messages."""
    page = body.page()
    found = await (await call.service.threads.search(call.caller, body.filter(), page)).page(page)
    select = body.select and [*body.select, *(["extracted"] if body.extract else [])]
    needs_values = not select or any(name.startswith("values") for name in [*select, *body.extract.values()])
    views = await _shown(call, found, with_values=False)

    async def one_by_one() -> AsyncIterator[Json]:
        """A page of threads with images may not fit in memory."""
        for thread, view in zip(found, views, strict=True):
            whole = {**view, "values": await call.service.threads.values_of(thread)} if needs_values else view
            if body.extract:
                plain = wire.as_plain(whole)
                whole["extracted"] = {alias: _at(plain, path) for alias, path in body.extract.items()}
            yield selected(whole, select)

    response = await list_reply(one_by_one())
    response.headers.update(page_headers(len(found), page))
    return response


@router.post("/threads/prune", response_model=Pruned)
async def prune_threads(body: Prune, call: Authenticated) -> Response:
    """`delete` removes the threads. `keep_latest` removes their history, and leaves their state as it is.

    After `keep_latest` a pending approval can still be answered, and a `DeltaChannel` keeps its checkpoints
    back to its last snapshot. Joining an old run whose messages are gone gives the error `Pruned`.
    """
    pruned = await call.service.threads.prune(call.caller, body.thread_ids, body.strategy)
    skipped = [one for one in dict.fromkeys(body.thread_ids) if one not in pruned]
    return reply({"pruned_count": len(pruned), "skipped": skipped})


@router.post("/threads/count", response_model=int)
async def count_threads(body: ThreadCount, call: Searches) -> Response:
    return reply(await (await call.service.threads.search(call.caller, body.filter())).count())


@router.get("/threads/{thread_id}", response_model=ThreadReply)
async def get_thread(
    thread_id: UUID,
    call: Authenticated,
    include: Annotated[list[str] | None, Query(description="`ttl` adds its time limit.")] = None,
) -> Response:
    thread = await call.service.threads.get(call.caller, thread_id)
    [shown] = await _shown(call, [thread])
    return reply(shown | ({"ttl": _shown_ttl(thread)} if "ttl" in listed(include) else {}))


@router.patch("/threads/{thread_id}", response_model=ThreadReply)
async def patch_thread(thread_id: UUID, body: ThreadPatch, call: Authenticated) -> Response:
    """With the header `Prefer: return=minimal`, the reply is 204."""
    thread = await call.service.threads.patch(call.caller, thread_id, body.metadata, _ttl(body.ttl))
    if "return=minimal" in call.request.headers.get("prefer", ""):
        return Response(status_code=204)
    return await _reply(call, thread)


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(thread_id: UUID, call: Authenticated) -> None:
    """Deletes its runs, events, checkpoints and approvals too. A run in progress is stopped."""
    await call.service.threads.delete(call.caller, thread_id)


@router.post("/threads/{thread_id}/copy", response_model=ThreadReply)
async def copy_thread(thread_id: UUID, call: Authenticated) -> Response:
    """Copies its metadata and history, but not its runs. Pending approvals are asked afresh."""
    return await _reply(call, await call.service.transfer.copy(call.caller, thread_id))


@router.get("/threads/{thread_id}/export", response_model=Json)
async def export_thread(thread_id: UUID, call: Authenticated) -> Response:
    """The thread with its checkpoints and its effect ledger, but not its runs."""
    return reply(await call.service.transfer.export(call.caller, thread_id))


@router.post("/threads/import", response_model=ThreadReply)
async def import_thread(call: Authenticated, document: Annotated[Any, BodyParameter()] = None) -> Response:
    """Makes a new thread of the caller's. Pending approvals are asked afresh."""
    return await _reply(call, await call.service.transfer.import_(call.caller, document))


def _ttl(body: TtlBody | None) -> Ttl | None:
    return (body.ttl, body.strategy) if body else None


def _shown_ttl(thread: Thread) -> Json | None:
    if thread.ttl_minutes is None:
        return None
    expires_at = thread.updated_at + timedelta(minutes=thread.ttl_minutes)
    return {"strategy": thread.ttl_strategy, "ttl_minutes": thread.ttl_minutes, "expires_at": expires_at}


async def _reply(call: Call, thread: Thread) -> Response:
    return reply((await _shown(call, [thread]))[0])


async def _shown(call: Call, threads: Sequence[Thread], *, with_values: bool = True) -> list[Json]:
    errors = await call.service.threads.errors_of(threads)
    views: dict[UUID, Json] = {
        thread.thread_id: {
            "thread_id": thread.thread_id,
            "owner": thread.owner,
            "created_at": thread.created_at,
            "updated_at": thread.updated_at,
            "state_updated_at": thread.state_updated_at,
            "metadata": thread.metadata,
            "status": thread.status,
            "values": await call.service.threads.values_of(thread) if with_values else None,
            "interrupts": {},
            "usage": thread.usage,
            "config": {},
            "context": {},
            "error": errors.get(thread.thread_id),
        }
        for thread in threads
    }
    for thread_id, assistant in (await call.service.state.assistants_of(threads)).items():
        shown = assistant.public()
        views[thread_id] |= {"config": shown["config"], "context": shown["context"]}
    for approval in await call.service.threads.pending_on(threads):
        views[approval.thread_id]["interrupts"].setdefault(approval.task_id, []).append(
            approval.as_interrupt()
        )
    return list(views.values())


def _at(value: Any, path: str) -> Any:
    """None where the path leads nowhere."""
    for index, key in _STEP.findall(path):
        if key:
            value = value.get(key) if isinstance(value, dict) else None
        else:
            value = (
                value[int(index)]
                if isinstance(value, list) and -len(value) <= int(index) < len(value)
                else None
            )
    return value
