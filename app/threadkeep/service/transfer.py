"""Copying, exporting and importing threads.

A copy and an import belong to whoever made them, and ask afresh what the original was waiting for.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, cast
from uuid import UUID, uuid4

from threadkeep.approvals.lifecycle import Approvals
from threadkeep.approvals.records import Approval, Asker, Question, closed_on, pending
from threadkeep.assistants.directory import Directory
from threadkeep.auth.authorization import require_admin
from threadkeep.auth.caller import Caller, name_of
from threadkeep.checkpoints.packing import Packed, StateReader
from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import Connection
from threadkeep.errors import Conflict, Invalid
from threadkeep.runs.records import Run, all_on
from threadkeep.runs.spec import RunSpec
from threadkeep.secrets import secret_arguments, secrets_in, without_secrets
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.threads import archive, records
from threadkeep.threads.archive import Archive, QuestionPart, ThreadPart
from threadkeep.threads.locking import Locked
from threadkeep.threads.records import Thread
from threadkeep.tools import ledger
from threadkeep.wire import Json

_CARRIED = ("graph_id", "graph_version", "checkpoint_id", "rest_status", "cut_short")


@dataclass(frozen=True)
class TransferService:
    access: ThreadAccess
    approvals: Approvals
    directory: Directory
    savers: Savers
    secrets: set[str]
    revives_any_class: bool

    async def copy(self, caller: Caller, source_id: UUID) -> Thread:
        grant = await self.access.grant(caller, "read", source_id)
        async with self._new_thread(caller, (await self.access.granted(source_id, grant)).metadata) as locked:
            conn, thread = locked.conn, locked.thread
            source = records.granted(await records.find(conn, source_id, lock=True), source_id, grant)
            source.require_no_active_run()
            self.access.require_may_copy(caller, source)
            await self.savers.in_transaction(conn).acopy_thread(str(source_id), str(thread.thread_id))
            await ledger.copy_entries(conn, source_id, thread.thread_id)
            thread.state = source.state
            if paused := source.paused_with:
                # Reading a thread must not be a way to act as its user, or with their keys.
                is_own = name_of(paused["acting_for"]) == caller.name
                kwargs = paused["kwargs"] if is_own else without_secrets(paused["kwargs"])
                thread.paused_with = {**paused, "kwargs": kwargs, "acting_for": caller.stored_user}
            await self._go_on_from(caller, locked, source, await _paused_on(conn, source_id))
        return thread

    async def export(self, caller: Caller, thread_id: UUID) -> Json:
        """For admins, since it shows private state. It has neither the server's secrets nor the user's."""
        require_admin(caller)
        async with self.access.locked(caller, "read", thread_id, idle_seconds=60) as locked:
            locked.thread.require_no_active_run()
            questions, rows = (
                await _paused_on(locked.conn, thread_id),
                await archive.read_rows(locked.conn, thread_id),
            )
            runs, closed = await all_on(locked.conn, thread_id), await closed_on(locked.conn, thread_id)
        thread, paused = locked.thread, locked.thread.paused_with
        shown = {name: getattr(thread, name) for name in ThreadPart.model_fields}
        shown["metadata"] = without_secrets(thread.metadata)
        if paused is not None:
            shown["paused_with"] = {
                "kwargs": without_secrets(_portable(paused["kwargs"])),
                "at_breakpoint": paused["at_breakpoint"],
            }
        for row in rows["checkpoints"]:
            row["metadata"] = without_secrets(row["metadata"])
        content = {
            "thread": shown,
            "questions": list(map(_as_part, questions)),
            **rows,
            "owner": thread.owner,
            "runs": [without_secrets(_settings_of(run)) for run in runs if run.answers is None],
            "closed_questions": list(map(_as_part, closed)),
        }
        given = [[run.spec.config, run.spec.context, run.metadata, run.acting_for] for run in runs]
        secrets = {*self.secrets, *secrets_in([paused, given], surely=True)}
        secrets.update(secret_arguments([one.value for one in [*questions, *closed] if one.guards_a_tool]))
        return await asyncio.to_thread(archive.sealed, content, secrets)

    async def import_(self, caller: Caller, document: Any) -> Thread:
        """For admins, since it writes checkpoints. Raises Conflict or Invalid."""
        require_admin(caller)
        exported = await asyncio.to_thread(archive.unsealed, document)
        self._require_importable(exported)
        source = exported.thread
        async with self._new_thread(
            caller, {**source.metadata, "imported_from": str(source.thread_id)}
        ) as locked:
            thread = locked.thread
            if source.state is not None:
                thread.state = cast(Packed, source.state.model_dump(exclude_unset=True))
            if source.graph_id is not None:
                # A stored assistant doesn't travel, but its settings are in the paused run's.
                assistant_id = str(self.directory.id_of(source.graph_id))
                thread.metadata = {**thread.metadata, "assistant_id": assistant_id}
            if source.paused_with is not None:
                thread.paused_with = {
                    "assistant_id": assistant_id,
                    "kwargs": _portable(source.paused_with.kwargs),
                    "acting_for": caller.stored_user,
                    "at_breakpoint": source.paused_with.at_breakpoint,
                }
            await archive.insert_rows(locked.conn, thread.thread_id, exported)
            await self._go_on_from(caller, locked, source, exported.questions)
            await self._require_readable(locked)
        return thread

    @asynccontextmanager
    async def _new_thread(self, caller: Caller, metadata: Json) -> AsyncIterator[Locked]:
        new, _ = await self.access.new(caller, uuid4(), metadata, "raise")
        async with self.access.locks.thread(new.thread_id, create=new, idle_seconds=60) as locked:
            yield locked

    async def _go_on_from(
        self,
        caller: Caller,
        locked: Locked,
        source: Thread | ThreadPart,
        questions: Iterable[Approval | QuestionPart],
    ) -> None:
        for name in _CARRIED:
            setattr(locked.thread, name, getattr(source, name))
        for old in questions:
            asker = Asker(locked.thread.thread_id, old.run_id, old.graph_id, old.checkpoint_id, caller.name)
            question = Question(
                old.interrupt_id, old.task_id, old.value, old.response_schema, place=old.place
            )
            await self.approvals.ask(locked, asker, question)

    def _require_importable(self, exported: Archive) -> None:
        if self.revives_any_class:
            raise Conflict(
                "This server revives any class that a checkpoint names, so an imported thread could run "
                "code. List your classes in checkpointer.serde.allowed_msgpack_modules, in place of `true`."
            )
        graph_id = exported.thread.graph_id
        if graph_id is not None and graph_id not in self.directory.graphs:
            raise Conflict(
                f'The thread ran on "{graph_id}", and this server hosts only: '
                f"{', '.join(self.directory.graphs)}. Add that agent or graph to the project file."
            )
        if graph_id is None and (exported.thread.paused_with or exported.questions):
            raise Invalid("This export is of a paused thread, but names no graph. Export it again.")

    async def _require_readable(self, locked: Locked) -> None:
        """A thread that can't be read would break every search that finds it."""
        thread = locked.thread
        place = {
            "thread_id": str(thread.thread_id),
            "checkpoint_ns": "",
            "checkpoint_id": thread.checkpoint_id,
        }
        try:
            head = await self.savers.in_transaction(locked.conn).aget_tuple({"configurable": place})
            if thread.state:
                await StateReader(lambda: nullcontext(locked.conn), thread.thread_id).unpack(thread.state)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise Invalid(
                f"This export's state can't be read ({type(error).__name__}). Export it again."
            ) from None
        if head is None and thread.checkpoint_id is not None:
            raise Invalid("This export lacks the thread's latest checkpoint. Export it again.")


async def _paused_on(conn: Connection, thread_id: UUID) -> list[Approval]:
    return [approval for approval in await pending(conn, [thread_id]) if not approval.live]


def _settings_of(run: Run) -> Json:
    return {
        "run_id": run.run_id,
        "config": run.spec.config,
        "context": run.spec.context,
        "user": run.created_by,
    }


def _as_part(question: Approval) -> Json:
    return {name: getattr(question, name) for name in QuestionPart.model_fields}


def _portable(kwargs: Json) -> Json:
    """A replay must not report to the original's webhook, whose URL is often a secret too."""
    return replace(RunSpec.from_stored(kwargs), webhook=None).stored()
