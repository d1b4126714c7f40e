"""A run's changes of status. docs/architecture.md draws them."""

from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from uuid import UUID

from langgraph.types import StateSnapshot

from threadkeep.auth.caller import Caller
from threadkeep.checkpoints import tables
from threadkeep.checkpoints.packing import StateReader, with_interrupts
from threadkeep.checkpoints.saver import Saver
from threadkeep.db import codec, rows
from threadkeep.db.pool import Database, fetch_one
from threadkeep.errors import Conflict, NotFound, Superseded, TooManyRequests
from threadkeep.events import log as event_log
from threadkeep.events.feed import Feed, topic
from threadkeep.queue import jobs
from threadkeep.queue.jobs import Job
from threadkeep.runs import records
from threadkeep.runs.dispatch import Dispatcher, run_of
from threadkeep.runs.locking import Locked, Locks
from threadkeep.runs.records import CancelAction, Run
from threadkeep.runs.values import Attempt, NewRun, Outcome
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.threads import interrupts
from threadkeep.threads.interrupts import Asker

CANCEL_TOPIC = "cancel"

_NOT_FOR_A_RESUME = ("input", "command", "checkpoint")


class Runs:
    def __init__(
        self,
        db: Database,
        locks: Locks,
        dispatcher: Dispatcher,
        feed: Feed,
        settings: Settings,
        project: Project,
    ) -> None:
        self._db = db
        self._locks = locks
        self._dispatcher = dispatcher
        self._feed = feed
        self._settings = settings
        self._approval_seconds = project.approvals.expires_after
        self._runs_per_user = project.auth.limits.active_runs if project.auth else None

    async def create(self, locked: Locked, new: NewRun) -> Run:
        """Accept a run. Raises Conflict or TooManyRequests."""
        thread = locked.thread
        if thread.status == "busy":
            if new.multitask_strategy == "reject":
                raise Conflict(f"Thread {thread.thread_id} is busy with another run.")
            if new.multitask_strategy != "enqueue":
                for run in await records.unfinished(locked.conn, thread.thread_id):
                    await self.cancel(locked, run, new.multitask_strategy, "superseded")
            if thread.waiting_runs >= self._settings.max_waiting_runs:
                raise TooManyRequests(f"{thread.waiting_runs} runs are waiting on this thread already.")
        if new.answers is None:
            await self._check_users_limit(locked, new.created_by)
            if not new.after_seconds:
                await locked.supersede_approvals(new.created_by)
        names = {"graph_id": new.graph_id, "assistant_id": str(new.assistant_id)}
        if not names.items() <= thread.metadata.items():
            thread.metadata = {**thread.metadata, **names}
        return await self._dispatcher.add(locked, new)

    async def _check_users_limit(self, locked: Locked, user: str | None) -> None:
        if self._runs_per_user is None or user is None:
            return
        # Without the lock, requests that arrive together on different threads would all pass.
        await locked.conn.execute("SELECT pg_advisory_xact_lock(1, hashtext(%s))", [user])
        query = "SELECT count(*) FROM runs WHERE created_by = %s AND status IN ('pending', 'running')"
        row = await fetch_one(locked.conn, query, [user])
        if row is not None and row["count"] >= self._runs_per_user:
            raise TooManyRequests(f"You have {row['count']} runs waiting or running, which is your limit.")

    async def cancel(self, locked: Locked, run: Run, action: CancelAction, reason: str) -> None:
        """End a run that hasn't started, or ask the worker of one that has."""
        if run.finished:
            raise Conflict(f"Run {run.run_id} has already finished, with status {run.status}.")
        row = await fetch_one(
            locked.conn,
            """
            UPDATE runs
            SET cancel_action = greatest(cancel_action, %s), cancel_reason = coalesce(cancel_reason, %s)
            WHERE run_id = %s RETURNING status, cancel_action
            """,
            [action, reason, run.run_id],
        )
        assert row is not None
        # Read again under the row's lock: a worker starts a run without the thread's.
        if row["status"] == "running":
            locked.topics.add(f"{CANCEL_TOPIC}:{run.run_id}")
            if self._dispatcher.local is not None:
                locked.after_commit.append(self._dispatcher.local.check_for_cancels)
            return
        thread = locked.thread
        if run.job_id is None:
            thread.waiting_runs -= 1
        else:
            await jobs.remove(locked.conn, run.job_id)
            thread.active_run = None
        await self._ask_again(locked, run)
        run = await self._record(locked, run, Outcome("interrupted"), run.events_after)
        if action == "rollback":
            await locked.conn.execute("DELETE FROM runs WHERE run_id = %s", [run.run_id])
        await self._dispatcher.next(locked)

    async def finish_if_current(self, attempt: Attempt, outcome: Outcome, last_event: int) -> Run:
        """Record the outcome and dispatch the thread's next run.

        Raises Superseded if another worker has taken the run over, or the thread is gone.
        """
        try:
            async with self._locks.thread(attempt.run.thread_id) as locked:
                if not await jobs.remove(locked.conn, attempt.job_id):
                    raise Superseded(f"run {attempt.run.run_id} is no longer this worker's")
                return await self._finish(locked, attempt.run, outcome, last_event)
        except NotFound as error:
            raise Superseded(str(error)) from None

    async def take_back(self, job: Job, *, crashed: bool) -> None:
        """Fence off the job's worker, and offer the run to all workers. Does nothing if the job has ended."""
        thread_id, run_id = run_of(job)
        try:
            async with self._locks.thread(thread_id) as locked:
                if not await jobs.remove(locked.conn, job.id):
                    return
                run = await records.get(locked.conn, thread_id, run_id)
                await self._dispatcher.again(locked, run, crashed=crashed and run.status == "running")
        except NotFound:
            async with self._db.connection() as conn:
                await jobs.remove(conn, job.id)

    async def delete(self, locked: Locked, run: Run) -> None:
        if not run.finished:
            raise Conflict(f"Run {run.run_id} hasn't finished. Cancel it first.")
        await event_log.delete(locked.conn, run.thread_id, run.run_id)
        await locked.conn.execute("DELETE FROM runs WHERE run_id = %s", [run.run_id])

    async def delete_thread(self, locked: Locked) -> None:
        thread_id = locked.thread.thread_id
        # The job goes first: after that its worker can add no row behind our back.
        for run in await records.unfinished(locked.conn, thread_id):
            if run.job_id is not None:
                await jobs.remove(locked.conn, run.job_id)
        await tables.delete_thread(locked.conn, thread_id)
        await event_log.delete(locked.conn, thread_id)
        await locked.conn.execute("DELETE FROM threads WHERE thread_id = %s", [thread_id])
        locked.topics.add(topic(thread_id))
        locked.after_commit.append(partial(self._feed.poke, thread_id))

    async def state_was_edited(
        self, locked: Locked, saver: Saver, state: StateSnapshot, graph_id: str, by: Caller
    ) -> None:
        """Bring the thread's row up to the checkpoint that `saver` has just added."""
        thread, paused = locked.thread, locked.thread.paused_with
        await locked.supersede_approvals(by.name)
        await saver.prepare_to_write(thread.thread_id)
        thread.state = saver.pack(thread.thread_id, state.values)
        await saver.sink.commit()
        thread.graph_id, thread.checkpoint_id = graph_id, state.config["configurable"]["checkpoint_id"]
        thread.rest_status, thread.cut_short = "interrupted" if state.next else "idle", True
        if state.next and paused:
            thread.paused_with = {**paused, "at_breakpoint": True}

    async def dispatch_due(self) -> None:
        """Dispatch the runs whose `after_seconds` have passed."""
        for thread_id in await self._dispatcher.threads_with_due_runs():
            with suppress(NotFound):
                async with self._locks.thread(thread_id) as locked:
                    await self._dispatcher.next(locked)

    async def cancels_among(self, run_ids: list[UUID]) -> list[UUID]:
        found = await self._db.fetch_all(
            "SELECT run_id FROM runs WHERE run_id = ANY(%s::uuid[]) AND cancel_action IS NOT NULL",
            [codec.as_array(run_ids)],
        )
        return [row["run_id"] for row in found]

    async def _finish(self, locked: Locked, run: Run, outcome: Outcome, last_event: int) -> Run:
        thread = locked.thread
        final = rows.Rows()
        final.extend(outcome.rows)
        if outcome.events:
            event_log.add_batch(final, thread.thread_id, outcome.events)
        await rows.insert(locked.conn, final)
        run = await self._record(locked, run, outcome, last_event)
        thread.active_run, thread.last_event = None, last_event
        if outcome.usage:
            thread.usage = dict(Counter(thread.usage) + Counter(outcome.usage))
        if run.cancel_action == "rollback":
            await self._roll_back(locked, run)
        else:
            await self._keep(locked, run, outcome)
        await self._dispatcher.next(locked)
        return run

    async def _record(self, locked: Locked, run: Run, outcome: Outcome, last_event: int | None) -> Run:
        output = outcome.state or locked.thread.state
        if output and outcome.questions:
            output = with_interrupts(output, [question.as_interrupt() for question in outcome.questions])
        public_kwargs = run.public_kwargs()
        row = await fetch_one(
            locked.conn,
            """
            UPDATE runs
            SET status = CASE cancel_action WHEN 'rollback' THEN 'interrupted' ELSE %(status)s END,
                output = %(output)s, error = %(error)s, usage = %(usage)s, last_event = %(last_event)s,
                graph_version = coalesce(%(version)s, graph_version), kwargs = coalesce(%(kwargs)s, kwargs),
                job_id = NULL, not_before = NULL, acting_for = NULL, updated_at = clock_timestamp()
            WHERE run_id = %(run_id)s
            RETURNING status, graph_version, cancel_action, cancel_reason, updated_at
            """,
            {
                "status": outcome.status,
                "output": codec.as_json(output),
                "error": codec.as_json(outcome.error),
                "usage": codec.as_jsonb(outcome.usage),
                "last_event": last_event,
                "version": outcome.graph_version,
                # The caller's secrets were needed only while the run could still execute.
                "kwargs": None if public_kwargs == run.kwargs else codec.as_json(public_kwargs),
                "run_id": run.run_id,
            },
        )
        assert row is not None
        run = replace(
            run, **row, output=output, error=outcome.error, usage=outcome.usage, last_event=last_event
        )
        locked.topics.add(topic(run.thread_id))
        locked.after_commit.append(partial(self._feed.publish, run.thread_id, outcome.events, run))
        if locked.outbox.wants_runs(run.kwargs.get("webhook")):
            values = output and await StateReader(lambda: nullcontext(locked.conn), run.thread_id).unpack(
                output
            )
            await locked.outbox.tell_of_run(
                locked.conn, {**run.public(), "values": values}, run.kwargs.get("webhook")
            )
        return run

    async def _keep(self, locked: Locked, run: Run, outcome: Outcome) -> None:
        thread = locked.thread
        if outcome.state is not None:
            thread.state, thread.checkpoint_id = outcome.state, outcome.checkpoint_id
            thread.graph_id, thread.graph_version = run.graph_id, run.graph_version
        thread.cut_short = outcome.paused or outcome.status != "success"
        if outcome.answer_refused:
            await self._ask_again(locked, run)
        still_asked = await self._close_what_is_no_longer_asked(locked, outcome)
        asker = Asker(thread.thread_id, run.run_id, run.graph_id, outcome.checkpoint_id, run.requester)
        for question in outcome.questions:
            await locked.announce(await interrupts.ask(locked.conn, asker, question, self._approval_seconds))
        if outcome.paused or still_asked:
            thread.rest_status = "interrupted"
            thread.paused_with = {
                "assistant_id": str(run.assistant_id),
                "kwargs": {
                    name: value for name, value in run.kwargs.items() if name not in _NOT_FOR_A_RESUME
                },
                "acting_for": run.acting_for,
                "at_breakpoint": outcome.paused and not outcome.questions,
            }
        else:
            thread.rest_status = "error" if outcome.status in ("error", "timeout") else "idle"
            thread.paused_with = None

    async def _ask_again(self, locked: Locked, run: Run) -> None:
        if run.answers and locked.thread.paused_with is not None:
            for approval in await interrupts.ask_again(locked.conn, run.thread_id, run.run_id):
                await locked.announce(approval)

    async def _close_what_is_no_longer_asked(self, locked: Locked, outcome: Outcome) -> bool:
        """Returns whether anything stays pending."""
        if outcome.status == "success" and locked.thread.paused_with is None and not outcome.asked_live:
            return False
        asked = {question.interrupt_id for question in outcome.questions}
        stays = False
        for approval in await locked.pending_approvals():
            # A run that stopped half-way may not have reached a question that its checkpoint still holds.
            unreached = outcome.status != "success" and approval.checkpoint_id == locked.thread.checkpoint_id
            if not approval.live and (approval.interrupt_id in asked or unreached):
                stays = True
            else:
                await locked.close_approval(approval, "withdrawn")
        return stays

    async def _roll_back(self, locked: Locked, run: Run) -> None:
        assert run.messages_after is not None
        await tables.delete_last_run(locked.conn, run.thread_id, run.run_id, run.messages_after)
        await event_log.delete(locked.conn, run.thread_id, run.run_id)
        await locked.conn.execute("DELETE FROM runs WHERE run_id = %s", [run.run_id])
        pending = await locked.pending_approvals()
        for approval in pending:
            if approval.live:
                await locked.close_approval(approval, "withdrawn")
        # An answer that was delivered isn't asked for again: what it allowed may have happened.
        if locked.thread.rest_status == "interrupted" and all(approval.live for approval in pending):
            locked.thread.rest_status, locked.thread.paused_with = "idle", None
