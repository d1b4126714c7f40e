"""A new thread that goes on from where another one stands."""

from collections.abc import Iterable
from uuid import UUID

from threadkeep.assistants.directory import Directory
from threadkeep.auth.caller import Caller, Grant
from threadkeep.checkpoints.savers import Savers
from threadkeep.errors import Conflict, Forbidden
from threadkeep.runs.archive import QuestionPart
from threadkeep.runs.locking import Locked
from threadkeep.secrets import without_secrets
from threadkeep.threads import interrupts, records
from threadkeep.threads.interrupts import Approval, Asker, Question
from threadkeep.threads.records import PausedWith

# Without these, a guarded call that was half done would start again in the copy as if it never had.
_COPY_EFFECTS = """
    INSERT INTO effects
    SELECT copied.*
    FROM effects, jsonb_populate_record(effects, jsonb_build_object('thread_id', %s::uuid)) AS copied
    WHERE effects.thread_id = %s
"""


async def copy_into(
    locked: Locked,
    source_id: UUID,
    grant: Grant,
    by: Caller,
    directory: Directory,
    checkpoints: Savers,
    approval_seconds: float | None,
) -> None:
    """Fill the new thread `locked`. What the source is waiting for is asked afresh, on behalf of `by`."""
    conn, copy = locked.conn, locked.thread
    source = records.granted(await records.find(conn, source_id, lock=True), source_id, grant)
    if source.active_run:
        raise Conflict(f"Thread {source_id} is busy. Wait for its run, or cancel it.")
    hosted = directory.graphs.get(source.graph_id or "")
    if hosted and not hosted.steerable and not by.is_admin:
        # A copy is a replay by another name: each one would take the step that was approved once.
        raise Forbidden(f'Only an admin may copy a thread of "{hosted.name}", which is not steerable.')
    await checkpoints.in_transaction(conn).acopy_thread(str(source_id), str(copy.thread_id))
    await conn.execute(_COPY_EFFECTS, [copy.thread_id, source_id])
    copy.graph_id, copy.graph_version = source.graph_id, source.graph_version
    copy.state, copy.checkpoint_id = source.state, source.checkpoint_id
    copy.rest_status, copy.cut_short = source.rest_status, source.cut_short
    copy.paused_with = source.paused_with and _for_user(source.paused_with, by)
    pending = await interrupts.pending(conn, [source_id])
    await ask_afresh(locked, [one for one in pending if not one.live], by, approval_seconds)


async def ask_afresh(
    locked: Locked, questions: Iterable[Approval | QuestionPart], by: Caller, approval_seconds: float | None
) -> None:
    """Put another thread's questions on `locked`, on behalf of `by`."""
    for old in questions:
        asker = Asker(locked.thread.thread_id, old.run_id, old.graph_id, old.checkpoint_id, by.name)
        question = Question(old.interrupt_id, old.task_id, old.value, old.response_schema, place=old.place)
        await locked.announce(await interrupts.ask(locked.conn, asker, question, approval_seconds))


def _for_user(paused: PausedWith, by: Caller) -> PausedWith:
    """Reading a thread must not be a way to act as its user, or with their keys."""
    kwargs = paused["kwargs"]
    if (paused["acting_for"] or {}).get("identity") != by.name:
        kwargs = without_secrets(kwargs)
    return {**paused, "kwargs": kwargs, "acting_for": dict(by.user.dict()) if by.user else None}
