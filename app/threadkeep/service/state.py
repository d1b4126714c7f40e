"""Reading and editing a thread's state, as its graph sees it."""

import copy
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.constants import END, START
from langgraph.types import StateSnapshot, StateUpdate
from langgraph_sdk.runtime import AccessContext
from pydantic import ValidationError

from threadkeep.assistants.directory import Directory
from threadkeep.assistants.records import Assistant, used_by
from threadkeep.auth.caller import Caller
from threadkeep.checkpoints.saver import Saver
from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import Connection
from threadkeep.errors import Conflict, Invalid
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.records import last_assistant
from threadkeep.runs.spec import (
    CheckpointRef,
    RunSpec,
    Steering,
    as_command,
    no_checkpoint,
    paused_spec,
    spec_of,
)
from threadkeep.secrets import described, hide_in_this_context
from threadkeep.service import state_values
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.service.timeline import Timeline, timeline
from threadkeep.threads.locking import Locked
from threadkeep.threads.records import Thread
from threadkeep.upstream.pregel import Graph
from threadkeep.upstream.state_edits import EDITOR, end_what_follows, has_keys, with_editor
from threadkeep.wire import Json

_NO_STATE = StateSnapshot({}, (), {}, {}, None, None, (), ())
_FIRST_PAGE = 10
_LONGEST_PAGE = 100
_PAGE_BYTES = 32 * 2**20
# In an edit's metadata, the nodes that it stands for. No node's name can have the separator.
_EDITED_AS, _SEPARATOR = "edited_as", "|"


@dataclass(frozen=True)
class Edit:
    """As if the node `as_node` had returned `values`, or `command`. Without one, as if the last step had."""

    values: Any
    as_node: str | None
    command: Steering | None = None
    replace: bool = False
    """Each key gets exactly its value, past any reducer. An unknown key or a wrong type is refused."""


@dataclass(frozen=True)
class Edited:
    config: RunnableConfig
    """Of the last checkpoint that was added."""
    ignored_keys: list[str]


Steps = Sequence[Sequence[Edit]]


@dataclass(frozen=True)
class StateService:
    access: ThreadAccess
    directory: Directory
    savers: Savers
    runs: Runs

    async def read(
        self, caller: Caller, thread_id: UUID, at: CheckpointRef, *, subgraphs: bool = False
    ) -> StateSnapshot:
        thread, state = await self.access.readable(caller, thread_id), _NO_STATE
        if _graph_id(thread):
            async with self._graph(caller, thread, self.savers.reader(), at) as (graph, config):
                state = await graph.aget_state(config, subgraphs=subgraphs)
        if at.get("checkpoint_id") and state.created_at is None:
            raise no_checkpoint(thread_id, at)
        return state

    async def history(
        self,
        caller: Caller,
        thread_id: UUID,
        at: CheckpointRef,
        metadata: Json | None,
        before: str | None,
        limit: int,
    ) -> AsyncGenerator[StateSnapshot]:
        """Newest first. `before` is a checkpoint's id.

        LangGraph decodes all the checkpoints that it is asked for at once, so it is asked page by page.
        """
        thread, saver, size = await self.access.readable(caller, thread_id), self.savers.reader(), _FIRST_PAGE
        while limit > 0 and _graph_id(thread):
            size, decoded = min(size, limit), saver.bytes_decoded
            until: RunnableConfig | None = {"configurable": {"checkpoint_id": before}} if before else None
            async with self._graph(caller, thread, saver, at) as (graph, config):
                found = graph.aget_state_history(config, filter=metadata, before=until, limit=size)
                page = deque([one async for one in found])
            limit = limit - size if len(page) == size else 0
            bytes_each = (saver.bytes_decoded - decoded) // size + 1
            size = max(1, min(_LONGEST_PAGE, _PAGE_BYTES // bytes_each))
            while page:
                state = page.popleft()
                before = state.config["configurable"]["checkpoint_id"]
                yield _without_answered_interrupts(state) if before == thread.checkpoint_id else state

    async def timeline(self, caller: Caller, thread_id: UUID, start: str | None, limit: int) -> Timeline:
        return await timeline(partial(self.history, caller, thread_id, {}, None), start, limit)

    async def edit(self, caller: Caller, thread_id: UUID, at: CheckpointRef, edit: Edit) -> Edited:
        # The graph's reducers and routers run inside the transaction.
        async with self.access.locked(caller, "update", thread_id, idle_seconds=60, metadata={}) as locked:
            return await self.apply(caller, locked, at, [[edit]])

    async def apply(self, caller: Caller, locked: Locked, at: CheckpointRef, steps: Steps) -> Edited:
        """Add a checkpoint for each step, going on from `at`."""
        thread, saver = locked.thread, self.savers.in_transaction(locked.conn)
        thread.require_no_active_run()
        if not (graph_id := _graph_id(thread)):
            raise Conflict(
                f"Thread {thread.thread_id} has no graph yet. Run one, or set `graph_id` in its metadata."
            )
        await self.access.require_may_steer(caller, locked, graph_id, in_place=False)
        async with self._graph(caller, thread, saver, at, editing_in=locked.conn) as (graph, config):
            if at.get("checkpoint_id") and await saver.aget_tuple(config) is None:
                raise no_checkpoint(thread.thread_id, at)
            head: RunnableConfig = {"configurable": saver.configure({"thread_id": str(thread.thread_id)})}
            was_next = (await graph.aget_state(head)).next if thread.paused_with else ()
            # A subgraph has keys of its own.
            given = [] if at.get("checkpoint_ns") else [one.values for step in steps for one in step]
            try:
                stored_at = await _store(graph, saver, config, steps)
                if was_next and steps == [[Edit(None, END)]] and not at.get("checkpoint_ns"):
                    stored_at = await end_what_follows(graph, head) or stored_at
                if at.get("checkpoint_ns"):
                    # A Pydantic state is checked as its next node's input is made.
                    await graph.aget_state(_at(config, stored_at))
                state = await graph.aget_state(head)
                edited = {key for values in given if isinstance(values, dict) for key in values}
                state_values.require_fit(graph, edited, state.values)
            except (psycopg.Error, Invalid):
                raise
            except ValidationError as error:
                raise state_values.misfit(error) from None
            # A project's reducers may refuse a value with any exception.
            except Exception as error:
                raise Invalid(f"The graph refused the update: {described(error)}") from None
            ignored = [key for values in given for key in state_values.unknown_keys(graph, values)]
        forks = not at.get("checkpoint_ns") and at.get("checkpoint_id") not in (None, thread.checkpoint_id)
        same_node = len(was_next) == 1 and state.next == was_next and not forks
        await self.runs.state_was_edited(locked, saver, state, graph_id, caller, same_node=same_node)
        return Edited(stored_at, ignored)

    @asynccontextmanager
    async def _graph(
        self,
        caller: Caller,
        thread: Thread,
        saver: Saver,
        at: CheckpointRef,
        editing_in: Connection | None = None,
    ) -> AsyncIterator[tuple[Graph, RunnableConfig]]:
        hosted = self.directory.graph(str(_graph_id(thread)), thread.graph_version)
        place = {**at, "thread_id": str(thread.thread_id)}
        told = await self._factory_config(caller, thread, editing_in) if hosted.is_factory else {}
        told["configurable"] = {**told.get("configurable", {}), **place}
        access: AccessContext = "threads.read" if editing_in is None else "threads.update"
        async with self.directory.open(hosted, told, caller.user, access) as graph:
            if not at.get("checkpoint_ns"):
                yield graph, {"configurable": saver.configure({"checkpoint_ns": "", **place})}
                return
            # Given the saver through its config, a graph takes itself for the subgraph that is named.
            parent = copy.copy(graph)
            parent.checkpointer = saver
            yield parent, {"configurable": place}

    async def _factory_config(
        self, caller: Caller, thread: Thread, conn: Connection | None
    ) -> RunnableConfig:
        """With the settings of the paused run or else the thread's assistant: they may shape the graph."""
        graph_id = str(_graph_id(thread))
        assistant = await self._assistant_for(thread, graph_id, conn)
        names = {"thread_id": str(thread.thread_id), "graph_id": graph_id}
        names["assistant_id"] = str(assistant.assistant_id)
        spec = RunSpec().with_headers(caller.headers).over(spec_of(assistant))
        spec = spec.with_metadata(under={**assistant.inherited_metadata, **thread.metadata})
        if thread.paused_with:
            # Its own assistant only fills gaps, such as the secrets that a copied thread has lost.
            spec = paused_spec(thread).over(spec)
        hide_in_this_context(spec.config, spec.context, caller.stored_user)
        return spec.graph_config(names, caller.user)

    async def _assistant_for(self, thread: Thread, graph_id: str, conn: Connection | None) -> Assistant:
        found = await self._assistants({thread.thread_id: _named_assistant(thread)}, conn)
        # The metadata names the newest run's, which may be one that waits to run another graph.
        if not any(one.graph_id == graph_id for one in found.values()):
            async with self._connection(conn) as conn:
                last = await last_assistant(conn, thread.thread_id, graph_id)
                found = await self._assistants({thread.thread_id: str(last)}, conn)
        return next((one for one in found.values() if one.graph_id == graph_id), self.directory.own[graph_id])

    async def assistants_of(self, threads: Sequence[Thread]) -> dict[UUID, Assistant]:
        """The assistant that each thread ran on last, by thread, unless it is someone else's private one."""
        owners = {thread.thread_id: thread.owner for thread in threads}
        found = await self._assistants({one.thread_id: _named_assistant(one) for one in threads}, None)
        return {key: one for key, one in found.items() if one.shared or one.owner in (None, owners[key])}

    async def _assistants(self, named: Mapping[UUID, str], conn: Connection | None) -> dict[UUID, Assistant]:
        found, stored = {}, {}
        for thread_id, name in named.items():
            if name in self.directory.own:
                found[thread_id] = self.directory.own[name]
            else:
                with suppress(ValueError):
                    stored[thread_id] = UUID(name)
        if stored:
            async with self._connection(conn) as conn:
                found |= await used_by(conn, stored)
        return found

    def _connection(self, held: Connection | None) -> AbstractAsyncContextManager[Connection]:
        """Whoever holds one must not wait for a second, or a full pool would wait for itself."""
        return nullcontext(held) if held else self.access.db.connection()


def _named_assistant(thread: Thread) -> str:
    return str((thread.paused_with or thread.metadata).get("assistant_id"))


def _without_answered_interrupts(state: StateSnapshot) -> StateSnapshot:
    """Chat pages take their buttons from the newest state of the history, where LangGraph leaves them in."""
    tasks = tuple(task if task.result is None else task._replace(interrupts=()) for task in state.tasks)
    return state._replace(tasks=tasks, interrupts=tuple(one for task in tasks for one in task.interrupts))


async def _store(graph: Graph, saver: Saver, config: RunnableConfig, steps: Steps) -> RunnableConfig:
    """An edit that names no node stands for the whole step that led to the checkpoint.

    LangGraph would guess one node. It overlooks those that a `Send` started, forgets where a `Command` led,
    and gives up after parallel nodes.
    """
    edit, in_subgraph = (
        steps[0][0] if steps and steps[0] else None,
        config["configurable"].get("checkpoint_ns"),
    )
    if edit and edit.replace and in_subgraph:
        raise Invalid("`replace` doesn't work on a subgraph's state.")
    if edit is None or len(steps) > 1 or len(steps[0]) > 1 or in_subgraph:
        return await graph.abulk_update_state(
            config, [[_update(one, graph) for one in step] for step in steps]
        )
    values, as_node, _ = _update(edit, graph)
    ran = [as_node] if as_node else []
    saved = await saver.aget_tuple(config) if edit.replace or not as_node else None
    # By its id, or the values would include those of a paused step's finished tasks.
    state = await graph.aget_state(_at(config, saved.config)) if saved else _NO_STATE
    if edit.replace:
        values = state_values.replacements(graph, values, state.values)
    if saved and not as_node and has_keys(graph):
        ran = await _nodes_that_made(graph, config, state)
        if ran and graph.nodes.keys() >= {*ran} and START not in state.next:
            graph, as_node = with_editor(graph, ran, saved.checkpoint, state.tasks), EDITOR
    noted: RunnableConfig = {**config, "metadata": {_EDITED_AS: _SEPARATOR.join(ran)} if ran else {}}
    return await graph.aupdate_state(noted, values, as_node)


async def _nodes_that_made(graph: Graph, config: RunnableConfig, state: StateSnapshot) -> list[str]:
    """Empty where that isn't known."""
    metadata: Mapping[str, Any] = state.metadata or {}
    if metadata.get("source") == "update":
        return str(metadata[_EDITED_AS]).split(_SEPARATOR) if _EDITED_AS in metadata else []
    if metadata.get("source") == "input" or state.parent_config is None:
        return []
    parent = await graph.aget_state(_at(config, state.parent_config))
    # A replay starts with a copy of its checkpoint, as that one's child.
    if metadata.get("source") == "fork" and parent.next == state.next:
        return await _nodes_that_made(graph, config, parent)
    return list(dict.fromkeys(task.name for task in parent.tasks))


def _at(config: RunnableConfig, checkpoint: RunnableConfig) -> RunnableConfig:
    place = {"checkpoint_id": checkpoint["configurable"]["checkpoint_id"]}
    return {"configurable": {**config["configurable"], **place}}


def _update(edit: Edit, graph: Graph) -> StateUpdate:
    values: Any = edit.values if edit.command is None else as_command(edit.command, graph)
    return StateUpdate(values, edit.as_node)


def _graph_id(thread: Thread) -> str | None:
    named = thread.metadata.get("graph_id")
    return thread.graph_id or (named if isinstance(named, str) else None)
