"""Who may create, read, change or steer a thread."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from threadkeep.approvals import deciders
from threadkeep.approvals.records import pending_on, waits_for
from threadkeep.assistants.directory import Directory
from threadkeep.auth.authorization import Authorizer
from threadkeep.auth.caller import Caller, Grant
from threadkeep.db.pool import Database
from threadkeep.errors import Forbidden, Invalid
from threadkeep.runs.records import unfinished
from threadkeep.settings.project import ThreadTtl
from threadkeep.threads import records
from threadkeep.threads.locking import Locked, Locks
from threadkeep.threads.records import NewThread, Thread
from threadkeep.wire import Json


@dataclass(frozen=True)
class ThreadAccess:
    """Another user's thread gets NotFound, as one that doesn't exist does."""

    db: Database
    authorizer: Authorizer
    locks: Locks
    directory: Directory
    ttl: ThreadTtl | None

    async def new(
        self, caller: Caller, thread_id: UUID, metadata: Json, if_exists: str
    ) -> tuple[NewThread, Grant]:
        """A thread that the caller may create. The grant is for the case that it exists."""
        grant = await self.authorizer.grant(
            caller, "threads", "create", thread_id=thread_id, metadata=metadata, if_exists=if_exists
        )
        return NewThread(thread_id, caller.name, metadata).with_default_ttl(self.ttl), grant

    async def grant(self, caller: Caller, action: str, thread_id: UUID | None, /, **more: Any) -> Grant:
        return await self.authorizer.grant(caller, "threads", action, thread_id=thread_id, **more)

    async def find(self, thread_id: UUID) -> Thread | None:
        """With no check, so nothing of it may reach a caller."""
        async with self.db.connection() as conn:
            return await records.find(conn, thread_id)

    async def granted(self, thread_id: UUID, grant: Grant) -> Thread:
        return records.granted(await self.find(thread_id), thread_id, grant)

    async def readable(self, caller: Caller, thread_id: UUID) -> Thread:
        """The caller's own thread, or one that waits for their decision."""
        grant = await self.grant(caller, "read", thread_id)
        async with self.db.connection() as conn:
            thread = await records.find(conn, thread_id)
            if thread and (
                grant.allows(thread.owner, thread.metadata) or await waits_for(conn, caller, thread_id)
            ):
                return thread
        raise records.not_found(thread_id)

    @asynccontextmanager
    async def locked(
        self, caller: Caller, action: str, thread_id: UUID, /, idle_seconds: int = 5, **more: Any
    ) -> AsyncIterator[Locked]:
        grant = await self.grant(caller, action, thread_id, **more)
        async with self.locks.thread(thread_id, grant, idle_seconds=idle_seconds) as locked:
            yield locked

    def require_may_call(self, caller: Caller, graph_id: str) -> None:
        if not (self.directory.graph(graph_id).direct or caller.is_admin):
            raise Forbidden(
                f'Only an admin may call "{graph_id}" by its own name, as it has `direct: false`.'
            )

    def may_ever_steer(self, caller: Caller, graph_id: str) -> bool:
        return self.directory.graph(graph_id).steerable or caller.is_admin

    async def require_may_steer(
        self, caller: Caller, locked: Locked, graph_id: str, *, in_place: bool
    ) -> None:
        """Steering is moving a graph by hand: `update` or `goto`, an edit of its state, or a replay.

        A Command acts `in_place`, on the paused step. Edits and replays add a checkpoint, and so ask afresh.
        Raises Forbidden or Invalid.
        """
        if not self.may_ever_steer(caller, graph_id):
            raise Forbidden(
                f'Only an admin may use `update` or `goto` on "{graph_id}", edit it or replay it.'
            )
        waiting = await pending_on(locked) if locked.thread.paused_with else []
        if in_place and any(approval.guards_a_tool for approval in waiting):
            raise Invalid(
                "`update` and `goto` are refused while a tool call waits for approval, since they could "
                "change what runs. Answer with an edit, or send a new message."
            )
        if any(deciders.objection(caller, approval, owns_thread=True) for approval in waiting):
            raise Forbidden("This thread waits for someone else's decision, so you may not steer or edit it.")

    async def require_may_mix(self, caller: Caller, locked: Locked, graph_id: str) -> None:
        """Two graphs on one thread write each other's state, which is steering too. Raises Forbidden."""
        if fixed := self._unsteerable_for(caller):
            used = {graph_id, locked.thread.graph_id or graph_id}
            if locked.thread.has_unfinished_runs:
                used |= {run.graph_id for run in await unfinished(locked.conn, locked.thread.thread_id)}
            if len(used) > 1 and used & fixed:
                raise Forbidden(
                    f'"{min(used & fixed)}" shares a thread with no other graph. Use a new thread.'
                )

    def require_may_copy(self, caller: Caller, thread: Thread) -> None:
        """A copy is a replay by another name: each one would take the step that was approved once."""
        if thread.graph_id in self._unsteerable_for(caller):
            raise Forbidden(
                f'Only an admin may copy a thread of "{thread.graph_id}", which is not steerable.'
            )

    def _unsteerable_for(self, caller: Caller) -> set[str]:
        graphs = {} if caller.is_admin else self.directory.graphs
        return {name for name, hosted in graphs.items() if not hosted.steerable}
