"""Routes for a thread's state and its history."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from fastapi import Query, Response
from langgraph.types import PregelTask, StateSnapshot

from threadkeep import wire
from threadkeep.api.long_lists import list_reply
from threadkeep.api.models import Body, CheckpointBody, InterruptReply, Limit, LimitQuery, ReplyModel
from threadkeep.api.routing import Authenticated, new_router, reply
from threadkeep.api.sizes import Few, Filter, StateValues
from threadkeep.runs.spec import CheckpointRef
from threadkeep.service.state import Edit
from threadkeep.service.timeline import Timeline
from threadkeep.wire import Json

router = new_router("State")

Select = Annotated[
    list[str] | None, Query(description="Fields to return; `values.NAME` is one key of the state.")
]


class StateAt(Body):
    checkpoint: CheckpointBody
    subgraphs: bool = False
    select: Few[str] | None = None
    """Fields to return; `values.NAME` is one key of the state."""


class StateEdit(Body):
    values: StateValues = None
    as_node: str | None = None
    checkpoint: CheckpointBody | None = None
    checkpoint_id: str | None = None
    replace: bool = False
    """Each key gets exactly its value, past any reducer. An unknown key or a wrong type is refused."""


class History(Body):
    limit: Limit = 10
    before: str | Json | None = None
    """A checkpoint's id, a checkpoint, or a config that names one."""
    metadata: Filter | None = None
    checkpoint: CheckpointBody | None = None
    select: Few[str] | None = None


class TaskReply(ReplyModel):
    id: str
    name: str
    path: list[Any]
    error: str | None
    interrupts: list[InterruptReply]
    checkpoint: Json | None
    state: "ThreadState | None"
    result: Any


class ThreadState(ReplyModel):
    values: Any
    next: list[str]
    tasks: list[TaskReply]
    interrupts: list[InterruptReply]
    metadata: Json | None
    created_at: datetime | None
    checkpoint: Json | None
    parent_checkpoint: Json | None
    checkpoint_id: str | None
    parent_checkpoint_id: str | None


@router.get("/threads/{thread_id}/state", response_model=ThreadState)
async def get_state(
    thread_id: UUID, call: Authenticated, subgraphs: bool = False, select: Select = None
) -> Response:
    return await get_state_by_id(thread_id, "", call, subgraphs, select)


@router.get("/threads/{thread_id}/state/{checkpoint_id}", response_model=ThreadState)
async def get_state_by_id(
    thread_id: UUID, checkpoint_id: str, call: Authenticated, subgraphs: bool = False, select: Select = None
) -> Response:
    at = StateAt(
        checkpoint=CheckpointBody(checkpoint_id=checkpoint_id or None), subgraphs=subgraphs, select=select
    )
    return await get_state_at(thread_id, at, call)


@router.post("/threads/{thread_id}/state/checkpoint", response_model=ThreadState)
async def get_state_at(thread_id: UUID, body: StateAt, call: Authenticated) -> Response:
    state = await call.service.state.read(
        call.caller, thread_id, body.checkpoint.ref(), subgraphs=body.subgraphs
    )
    return reply(_selected(shown_state(state), body.select))


@router.get("/threads/{thread_id}/history", response_model=list[ThreadState])
async def get_history(
    thread_id: UUID,
    call: Authenticated,
    limit: LimitQuery = 10,
    before: str | None = None,
) -> Response:
    """Newest first."""
    return await search_history(thread_id, History(limit=limit, before=before), call)


@router.post("/threads/{thread_id}/history", response_model=list[ThreadState])
async def search_history(thread_id: UUID, body: History, call: Authenticated) -> Response:
    """Newest first."""
    at, before = body.checkpoint.ref() if body.checkpoint else CheckpointRef(), _checkpoint_id(body.before)
    states = call.service.state.history(call.caller, thread_id, at, body.metadata, before, body.limit)
    return await list_reply(_selected(shown_state(state), body.select) async for state in states)


@router.get("/threads/{thread_id}/steps", response_model=Timeline)
async def get_steps(
    thread_id: UUID,
    call: Authenticated,
    limit: LimitQuery = 25,
    start: Annotated[UUID | None, Query(description="A checkpoint's id. The default is the newest.")] = None,
) -> Response:
    """One branch of the history, without its values: which nodes ran in each step, and what they added."""
    newest = str(start) if start else None
    return reply(await call.service.state.timeline(call.caller, thread_id, newest, limit))


@router.post("/threads/{thread_id}/state")
async def update_state(thread_id: UUID, body: StateEdit, call: Authenticated) -> Response:
    """Adds a checkpoint, as if `as_node`, or else the last step, had returned `values`.

    Pending approvals are superseded. `ignored_keys` names any keys that the state doesn't have.

    Without `as_node`, the last step's routers decide again, and where a `Command` led stays next. In a
    subgraph's state LangGraph guesses the node instead, and `replace` doesn't work.
    """
    at = (body.checkpoint or CheckpointBody(checkpoint_id=body.checkpoint_id)).ref()
    edit = Edit(body.values, body.as_node, replace=body.replace)
    edited = await call.service.state.edit(call.caller, thread_id, at, edit)
    shown = wire.checkpoint_of(edited.config)
    stored = {"checkpoint": shown, "configurable": shown, "checkpoint_id": shown and shown["checkpoint_id"]}
    return reply({**stored, "ignored_keys": edited.ignored_keys} if edited.ignored_keys else stored)


def _checkpoint_id(before: str | Json | None) -> str | None:
    if isinstance(before, dict):
        inner = before.get("configurable")
        before = (inner if isinstance(inner, dict) else before).get("checkpoint_id")
    return str(before) if before else None


def shown_state(state: StateSnapshot) -> Json:
    checkpoint, parent = wire.checkpoint_of(state.config), wire.checkpoint_of(state.parent_config)
    return {
        "values": state.values,
        "next": state.next,
        "tasks": [_task(task) for task in state.tasks],
        "interrupts": state.interrupts,
        "metadata": state.metadata,
        "created_at": state.created_at,
        "checkpoint": checkpoint,
        "parent_checkpoint": parent,
        "checkpoint_id": checkpoint and checkpoint.get("checkpoint_id"),
        "parent_checkpoint_id": parent and parent.get("checkpoint_id"),
    }


def _selected(shown: Json, select: list[str] | None) -> Json:
    if not select:
        return shown
    selected = {name: shown[name] for name in select if name in shown}
    keys = [name.removeprefix("values.") for name in select if name.startswith("values.")]
    if keys and isinstance(shown["values"], dict):
        selected.setdefault("values", {key: shown["values"][key] for key in keys if key in shown["values"]})
    return selected


def _task(task: PregelTask) -> Json:
    inner = task.state
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": None if task.error is None else str(task.error),
        "interrupts": task.interrupts,
        "checkpoint": None if isinstance(inner, StateSnapshot) else wire.checkpoint_of(inner),
        "state": shown_state(inner) if isinstance(inner, StateSnapshot) else None,
        "result": task.result,
    }
