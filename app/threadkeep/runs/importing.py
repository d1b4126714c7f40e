"""A new thread from an exported one."""

from contextlib import nullcontext
from typing import Any

import psycopg

from threadkeep.assistants.directory import Directory
from threadkeep.auth.caller import Caller
from threadkeep.checkpoints.packing import StateReader
from threadkeep.checkpoints.savers import Savers
from threadkeep.db import codec
from threadkeep.errors import Conflict, Invalid
from threadkeep.runs.archive import TABLES, Archive
from threadkeep.runs.copying import ask_afresh
from threadkeep.runs.locking import Locked
from threadkeep.settings.project import Project


def check_importable(archive: Archive, project: Project, directory: Directory) -> None:
    """Raises Conflict or Invalid."""
    if project.checkpointer.serde.allowed_msgpack_modules is True:
        raise Conflict(
            "This server revives any class that a checkpoint names, so an imported thread could run code. "
            "List your classes in checkpointer.serde.allowed_msgpack_modules, in place of `true`."
        )
    graph_id = archive.thread.graph_id
    if graph_id is not None and graph_id not in directory.graphs:
        raise Conflict(
            f'The thread ran on "{graph_id}", and this server hosts only: {", ".join(directory.graphs)}. '
            "Add that agent or graph to the project file."
        )
    if graph_id is None and (archive.thread.paused_with or archive.questions):
        raise Invalid("This export is of a paused thread, but names no graph. Export it again.")


async def import_into(
    locked: Locked,
    archive: Archive,
    by: Caller,
    directory: Directory,
    checkpoints: Savers,
    approval_seconds: float | None,
) -> None:
    """Fill the new thread `locked`. As in a copy, what was pending is asked afresh, on behalf of `by`."""
    thread, source = locked.thread, archive.thread
    thread.graph_id, thread.graph_version = source.graph_id, source.graph_version
    thread.checkpoint_id = source.checkpoint_id
    thread.rest_status, thread.cut_short = source.rest_status, source.cut_short
    if source.state is not None:
        thread.state = {"rest": source.state.rest, "spans": source.state.spans}
    if source.graph_id is not None:
        # A stored assistant doesn't travel, but its settings are in the paused run's.
        assistant_id = str(directory.id_of(source.graph_id))
        thread.metadata = {**thread.metadata, "assistant_id": assistant_id}
    if source.paused_with is not None:
        thread.paused_with = {
            "assistant_id": assistant_id,
            "kwargs": {name: value for name, value in source.paused_with.kwargs.items() if name != "webhook"},
            "acting_for": dict(by.user.dict()) if by.user else None,
            "at_breakpoint": source.paused_with.at_breakpoint,
        }
    await _insert_rows(locked, archive)
    await _check_readable(locked, checkpoints)
    await ask_afresh(locked, archive.questions, by, approval_seconds)


async def _insert_rows(locked: Locked, archive: Archive) -> None:
    thread_id = str(locked.thread.thread_id)
    for checkpoint in archive.checkpoints:
        if "thread_id" in checkpoint.metadata:
            checkpoint.metadata["thread_id"] = thread_id
    for table, model in TABLES.items():
        columns = ", ".join(model.model_fields)
        try:
            async with (
                locked.conn.cursor() as cursor,
                cursor.copy(f"COPY {table} (thread_id, {columns}) FROM STDIN") as copy,
            ):
                for row in getattr(archive, table):
                    await copy.write_row([thread_id, *map(_as_column, vars(row).values())])
        except psycopg.IntegrityError:
            raise Invalid(f"This export has one row twice in {table}. Export it again.") from None


def _as_column(value: Any) -> Any:
    return codec.as_jsonb(value) if isinstance(value, dict) else value


async def _check_readable(locked: Locked, checkpoints: Savers) -> None:
    """A thread that can't be read would break every search that finds it."""
    thread = locked.thread
    place = {"thread_id": str(thread.thread_id), "checkpoint_ns": "", "checkpoint_id": thread.checkpoint_id}
    try:
        head = await checkpoints.in_transaction(locked.conn).aget_tuple({"configurable": place})
        if thread.state:
            await StateReader(lambda: nullcontext(locked.conn), thread.thread_id).unpack(thread.state)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise Invalid(
            f"This export's state can't be read ({type(error).__name__}). Export it again."
        ) from None
    if head is None and thread.checkpoint_id is not None:
        raise Invalid("This export lacks the thread's latest checkpoint. Export it again.")
