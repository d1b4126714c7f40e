"""A thread's state and its history, as its graph sees them."""

import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any
from uuid import UUID

import psycopg
from fastapi import Query, Response
from langchain_core.runnables import RunnableConfig
from langgraph.constants import END
from langgraph.types import Command, PregelTask, Send, StateSnapshot, StateUpdate
from langgraph_sdk.runtime import AccessContext

from threadkeep import wire
from threadkeep.api.bodies import new_router, reply
from threadkeep.api.schemas import threads as schemas
from threadkeep.api.schemas.common import MAX_PAGE, Checkpoint
from threadkeep.api.services import Authenticated, Call
from threadkeep.approvals import steering
from threadkeep.checkpoints.saver import Saver
from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.events.feed import topic
from threadkeep.graphs.versions import at_version
from threadkeep.runs.locking import Locked
from threadkeep.threads.records import Thread
from threadkeep.upstream.pregel import Graph
from threadkeep.wire import Json

router = new_router("State")

_NO_STATE = StateSnapshot({}, (), {}, {}, None, None, (), ())


Select = Annotated[
    list[str] | None, Query(description="Fields to return; `values.NAME` is one key of the state.")
]


@router.get("/threads/{thread_id}/state", response_model=schemas.ThreadState)
async def get_state(
    thread_id: UUID, call: Authenticated, subgraphs: bool = False, select: Select = None
) -> Response:
    at = schemas.StateAt(checkpoint=Checkpoint(), subgraphs=subgraphs, select=select)
    return await get_state_at(thread_id, at, call)


@router.get("/threads/{thread_id}/state/{checkpoint_id}", response_model=schemas.ThreadState)
async def get_state_by_id(
    thread_id: UUID, checkpoint_id: str, call: Authenticated, subgraphs: bool = False, select: Select = None
) -> Response:
    at = schemas.StateAt(
        checkpoint=Checkpoint(checkpoint_id=checkpoint_id), subgraphs=subgraphs, select=select
    )
    return await get_state_at(thread_id, at, call)


@router.post("/threads/{thread_id}/state/checkpoint", response_model=schemas.ThreadState)
async def get_state_at(thread_id: UUID, body: schemas.StateAt, call: Authenticated) -> Response:
    return reply(await shown_state(call, await call.readable_thread(thread_id), body))


async def shown_state(call: Call, thread: Thread, at: schemas.StateAt) -> dict[str, Any]:
    state = _NO_STATE
    if graph_id_of(thread):
        saver = call.services.checkpoints.reader()
        async with graph_of(call, thread, saver, at.checkpoint) as (graph, config):
            state = await graph.aget_state(config, subgraphs=at.subgraphs)
    if at.checkpoint.checkpoint_id and state.created_at is None:
        raise NotFound(f"Thread {thread.thread_id} has no checkpoint {at.checkpoint.checkpoint_id}.")
    return _selected(_shown(state), at.select)


@router.get("/threads/{thread_id}/history", response_model=list[schemas.ThreadState])
async def get_history(
    thread_id: UUID,
    call: Authenticated,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 10,
    before: str | None = None,
) -> Response:
    """Newest first."""
    return await search_history(thread_id, schemas.History(limit=limit, before=before), call)


@router.post("/threads/{thread_id}/history", response_model=list[schemas.ThreadState])
async def search_history(thread_id: UUID, body: schemas.History, call: Authenticated) -> Response:
    """Newest first."""
    thread = await call.readable_thread(thread_id)
    if not graph_id_of(thread):
        return reply([])
    async with graph_of(call, thread, call.services.checkpoints.reader(), body.checkpoint) as (graph, config):
        states = graph.aget_state_history(
            config, filter=body.metadata, before=_before(body.before), limit=body.limit
        )
        return reply([_selected(_shown(state), body.select) async for state in states])


@router.post("/threads/{thread_id}/state")
async def update_state(thread_id: UUID, body: schemas.StateUpdate, call: Authenticated) -> Response:
    """Adds a checkpoint, as if `as_node` had returned `values`. Pending approvals are superseded."""
    services = call.services
    checkpoint = body.checkpoint or Checkpoint(checkpoint_id=body.checkpoint_id)
    grant = await call.grant("threads", "update", thread_id=thread_id, metadata={})
    # The graph's reducers and routers run inside the transaction.
    async with services.locks.thread(thread_id, grant, idle_seconds=60) as locked:
        step = schemas.Superstep(updates=[schemas.NodeUpdate(values=body.values, as_node=body.as_node)])
        stored_at = await apply_steps(call, locked, checkpoint, [step])
    shown = wire.checkpoint_of(stored_at)
    return reply(
        {"checkpoint": shown, "configurable": shown, "checkpoint_id": shown and shown["checkpoint_id"]}
    )


async def apply_steps(
    call: Call, locked: Locked, checkpoint: Checkpoint, steps: list[schemas.Superstep]
) -> RunnableConfig:
    """Add a checkpoint for each step, going on from `checkpoint`. Returns the config of the last."""
    services, thread, thread_id = call.services, locked.thread, locked.thread.thread_id
    if thread.active_run:
        raise Conflict(f"Thread {thread_id} is busy. Wait for its run, or cancel it.")
    if not graph_id_of(thread):
        raise Conflict(f"Thread {thread_id} has no graph yet. Run one, or set `graph_id` in its metadata.")
    await steering.check(
        locked, call.caller, services.directory.graph(str(graph_id_of(thread))), in_place=False
    )
    saver = services.checkpoints.in_transaction(locked.conn)
    async with graph_of(call, thread, saver, checkpoint, "threads.update") as (graph, config):
        if checkpoint.checkpoint_id and await saver.aget_tuple(config) is None:
            raise NotFound(f"Thread {thread_id} has no checkpoint {checkpoint.checkpoint_id}.")
        updates = [[_update(one, graph) for one in step.updates] for step in steps]
        try:
            stored_at = await graph.abulk_update_state(config, updates)
        except psycopg.Error:
            raise
        # A project's reducers may refuse a value with any exception.
        except Exception as error:
            raise Invalid(f"The graph refused the update: {type(error).__name__}: {error}") from None
        state = await graph.aget_state({"configurable": saver.configure({"thread_id": str(thread_id)})})
    await services.runs.state_was_edited(locked, saver, state, str(graph_id_of(thread)), call.caller)
    locked.topics.add(topic(thread_id))
    locked.after_commit.append(partial(services.feed.poke, thread_id))
    return stored_at


def _update(given: schemas.NodeUpdate, graph: Graph) -> StateUpdate:
    if given.command is None:
        return StateUpdate(given.values, given.as_node)
    goto = given.command.goto if isinstance(given.command.goto, list) else [given.command.goto]
    targets = [one if isinstance(one, str) else Send(one.node, one.input) for one in goto if one]
    for name in [one if isinstance(one, str) else one.node for one in targets]:
        # LangGraph would store the Send, and a later run of another graph would start at that node.
        if name != END and name not in graph.nodes:
            raise Invalid(f'`goto` names "{name[:200]}", which is not a node of this graph.')
    command: Any = Command(update=given.command.update, goto=targets)
    return StateUpdate(command, given.as_node)


def graph_id_of(thread: Thread) -> str | None:
    named = thread.metadata.get("graph_id")
    return thread.graph_id or (named if isinstance(named, str) else None)


@asynccontextmanager
async def graph_of(
    call: Call,
    thread: Thread,
    saver: Saver,
    checkpoint: Checkpoint | None,
    access: AccessContext = "threads.read",
) -> AsyncIterator[tuple[Graph, RunnableConfig]]:
    hosted = at_version(call.services.directory.graph(str(graph_id_of(thread))), thread.graph_version)
    place = {**(checkpoint.configurable() if checkpoint else {}), "thread_id": str(thread.thread_id)}
    config: RunnableConfig = {"configurable": {**place, "graph_id": hosted.name}}
    user = call.caller.user
    async with hosted.open(config, store=call.services.spaces.of(user), user=user, access=access) as graph:
        if not place.get("checkpoint_ns"):
            yield graph, {"configurable": saver.configure({"checkpoint_ns": "", **place})}
            return
        # Given the saver through its config, a graph takes itself for the subgraph that the namespace names.
        parent = copy.copy(graph)
        parent.checkpointer = saver
        yield parent, {"configurable": place}


def _before(before: str | Json | None) -> RunnableConfig | None:
    if isinstance(before, dict):
        inner = before.get("configurable")
        before = (inner if isinstance(inner, dict) else before).get("checkpoint_id")
    return {"configurable": {"checkpoint_id": str(before)}} if before else None


def _shown(state: StateSnapshot) -> dict[str, Any]:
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


def _selected(shown: dict[str, Any], select: list[str] | None) -> dict[str, Any]:
    if not select:
        return shown
    selected = {name: shown[name] for name in select if name in shown}
    keys = [name.removeprefix("values.") for name in select if name.startswith("values.")]
    if keys and isinstance(shown["values"], dict):
        selected.setdefault("values", {key: shown["values"][key] for key in keys if key in shown["values"]})
    return selected


def _task(task: PregelTask) -> dict[str, Any]:
    inner = task.state
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": None if task.error is None else str(task.error),
        "interrupts": task.interrupts,
        "checkpoint": None if isinstance(inner, StateSnapshot) else wire.checkpoint_of(inner),
        "state": _shown(inner) if isinstance(inner, StateSnapshot) else None,
        "result": task.result,
    }
