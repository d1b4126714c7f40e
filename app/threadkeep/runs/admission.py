"""The one gate that every run passes before it is stored: a message, an answer, a cron's or an expiry's."""

from dataclasses import dataclass, replace
from uuid import UUID

from langgraph.types import StateSnapshot

from threadkeep.assistants.directory import Directory
from threadkeep.auth.caller import user_of
from threadkeep.checkpoints import tables
from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import fetch_all
from threadkeep.errors import Conflict, TooManyRequests
from threadkeep.graphs.versions import majors_differ, version_for
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.records import Run
from threadkeep.runs.spec import NewRun, no_checkpoint
from threadkeep.runs.statuses import UNFINISHED
from threadkeep.secrets import hide_in_this_context
from threadkeep.settings.access import SpendLimit
from threadkeep.threads.locking import Locked
from threadkeep.threads.records import Thread
from threadkeep.usage.cap import require_below_cap


@dataclass(frozen=True)
class Admission:
    runs: Runs
    directory: Directory
    savers: Savers
    max_waiting_runs: int
    runs_per_user: int | None
    spend_limit: SpendLimit | None

    async def admit(self, locked: Locked, new: NewRun) -> Run:
        """Store the run, and dispatch it if its thread is free. Whether its caller may ask for it is settled.

        Raises NotFound, Conflict or TooManyRequests.
        """
        new = _in_its_task(locked.thread, new)
        thread, request = locked.thread, new.request
        last_version = thread.graph_version if thread.graph_id == new.graph_id else None
        version = version_for(self.directory.graph(new.graph_id), thread.thread_id, last_version)
        await self._require_starting_point(locked, new, version)
        if new.answers is None and (limit := self.spend_limit) and (user := new.created_by):
            await locked.read("model_calls", lambda conn: require_below_cap(conn, limit, user))
        if thread.has_unfinished_runs:
            if request.multitask_strategy == "reject":
                raise Conflict(f"Thread {thread.thread_id} is busy with another run.")
            if request.multitask_strategy != "enqueue":
                await self.runs.cancel(locked, request.multitask_strategy, "superseded")
            if thread.waiting_runs >= self.max_waiting_runs and not new.answers:
                raise TooManyRequests(f"{thread.waiting_runs} runs are waiting on this thread already.")
        if new.answers is None:
            await self._require_room_for(locked, new.created_by)
            if not (request.after_seconds or (thread.holds_messages and request.spec.input is not None)):
                await self.runs.approvals.supersede(locked, new.created_by)
        names = {"graph_id": new.graph_id, "assistant_id": str(new.assistant_id)}
        if not names.items() <= thread.metadata.items():
            thread.metadata = {**thread.metadata, **names}
        return await self.runs.dispatcher.add(locked, new, version)

    async def _require_room_for(self, locked: Locked, user: str | None) -> None:
        if self.runs_per_user is None or user is None:
            return
        # Without the lock, requests that arrive together on different threads would all pass.
        await locked.conn.execute("SELECT pg_advisory_xact_lock(1, hashtext(%s))", [user])
        [row] = await fetch_all(
            locked.conn, f"SELECT count(*) FROM runs WHERE created_by = %s AND {UNFINISHED}", [user]
        )
        if row["count"] >= self.runs_per_user:
            raise TooManyRequests(f"You have {row['count']} runs waiting or running, which is your limit.")

    async def _require_starting_point(self, locked: Locked, new: NewRun, version: str) -> None:
        """The checkpoint that the run names must exist, and a paused thread must fit the hosted version."""
        thread, spec = locked.thread, new.request.spec
        if (
            spec.checkpoint
            and "checkpoint_id" in spec.checkpoint
            and spec.replays(thread)
            and not await tables.has_checkpoint(locked.conn, thread.thread_id, spec.checkpoint)
        ):
            raise no_checkpoint(thread.thread_id, spec.checkpoint)
        continues = new.answers is not None or (spec.input is None and not (spec.command or spec.checkpoint))
        paused_in = thread.graph_version if thread.paused_with and continues else None
        # Left to itself, LangGraph would drop the paused task and report success.
        if (
            paused_in
            and paused_in != version
            and (majors_differ(paused_in, version) or not await self._still_asks(locked, new, version))
        ):
            raise Conflict(
                f'This thread paused in version {paused_in} of "{thread.graph_id}", and version '
                f"{version} can't continue it. Host the old version under `versions`, or send a new message.",
                paused_version=paused_in,
                hosted_version=version,
            )

    async def _still_asks(self, locked: Locked, new: NewRun, version: str) -> bool:
        hosted, place = (
            self.directory.graph(new.graph_id, version),
            {"thread_id": str(locked.thread.thread_id)},
        )
        saver = self.savers.in_transaction(locked.conn)
        spec, user = new.request.spec, user_of(new.acting_for)
        names = {**place, "graph_id": new.graph_id, "assistant_id": str(new.assistant_id)}
        hide_in_this_context(spec.config, spec.context, new.acting_for)
        async with self.directory.open(hosted, spec.graph_config(names, user), user, "threads.read") as graph:
            state = await graph.aget_state({"configurable": saver.configure(place)}, subgraphs=True)
        return _has_tasks(state) and set(new.answers or ()) <= {one.id for one in state.interrupts}


def _in_its_task(thread: Thread, new: NewRun) -> NewRun:
    """A run that brings no input to a paused thread goes on with the task that paused. Raises Conflict."""
    request, paused = new.request, thread.paused_with
    task_id = UUID(paused["task_id"]) if paused and "task_id" in paused else None
    if request.continues and not (paused and task_id in (None, request.continues)):
        raise Conflict(f"Task {request.continues} is no longer paused.")
    starts_anew = request.spec.input is not None or request.spec.replays(thread) or request.after_seconds
    if task_id is None or (new.answers is None and starts_anew):
        return new
    return replace(new, request=replace(request, continues=task_id))


def _has_tasks(state: StateSnapshot) -> bool:
    inner = [task.state for task in state.tasks if task.interrupts and isinstance(task.state, StateSnapshot)]
    return bool(state.tasks) and all(_has_tasks(one) for one in inner if one.created_at)
