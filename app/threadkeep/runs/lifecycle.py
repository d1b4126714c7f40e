"""Cancels, finishes, takes back and deletes runs. docs/architecture.md draws a run's states."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from uuid import UUID

from langgraph.types import StateSnapshot

from threadkeep.approvals.lifecycle import Approvals
from threadkeep.approvals.records import Asker, has_answered_task, pending_on, require_none_pending
from threadkeep.auth.caller import Caller
from threadkeep.checkpoints import tables
from threadkeep.checkpoints.packing import StateReader, with_interrupts, without_outline
from threadkeep.checkpoints.saver import Saver
from threadkeep.db.pool import Database, fetch_all
from threadkeep.db.rows import Rows
from threadkeep.errors import Conflict, NotFound, Superseded
from threadkeep.events import log as event_log
from threadkeep.events.feed import topic
from threadkeep.queue import jobs
from threadkeep.queue.jobs import Job
from threadkeep.queue.journal import JournalWriter
from threadkeep.runs import records, statements
from threadkeep.runs.attempts import Attempt, Outcome
from threadkeep.runs.dispatch import Dispatcher, run_of
from threadkeep.runs.records import COLUMNS, CancelAction, Run
from threadkeep.runs.statuses import UNFINISHED
from threadkeep.threads import records as thread_records
from threadkeep.threads.locking import Locked, Locks
from threadkeep.usage.totals import added_up
from threadkeep.webhooks.outbox import Outbox

CANCEL_TOPIC = "cancel"


@dataclass(frozen=True)
class Runs:
    db: Database
    locks: Locks
    dispatcher: Dispatcher
    approvals: Approvals
    outbox: Outbox

    async def cancel(
        self,
        locked: Locked,
        action: CancelAction,
        reason: str,
        run_ids: Sequence[UUID] | None = None,
        status: str | None = None,
    ) -> int:
        """End the thread's runs that haven't started, and have its worker end one that has.

        `run_ids` and `status` narrow it to some of them. Returns how many there were.
        """
        # Only what this statement returns can be trusted: a worker starts a run without the thread's lock.
        rows = await fetch_all(
            locked.conn,
            f"""
            UPDATE runs SET cancel_action = greatest(cancel_action, %(action)s),
                cancel_reason = coalesce(cancel_reason, %(reason)s)
            WHERE thread_id = %(thread)s AND {UNFINISHED} AND status = coalesce(%(status)s, status)
              AND (%(runs)s::uuid[] IS NULL OR run_id = ANY(%(runs)s::uuid[]))
            RETURNING {COLUMNS}
            """,
            {
                "action": action,
                "reason": reason,
                "thread": locked.thread.thread_id,
                "runs": run_ids,
                "status": status,
            },
        )
        for run in map(Run.from_row, rows):
            if run.status == "pending":
                await self._end_unstarted(locked, run)
            else:
                locked.topics.add(f"{CANCEL_TOPIC}:{run.run_id}")
                if self.dispatcher.local is not None:
                    locked.after_commit.append(self.dispatcher.local.check_for_cancels)
        # Only now, or it could pick one of those that are being cancelled.
        await self.dispatcher.next(locked)
        return len(rows)

    async def _end_unstarted(self, locked: Locked, run: Run) -> None:
        if run.job_id is None:
            locked.thread.waiting_runs -= 1
        else:
            await jobs.remove(locked.conn, run.job_id)
            locked.thread.active_run = None
        await self._ask_again(locked, run)
        await self._record(locked, run, Outcome("interrupted"), run.events_after)
        if run.cancel_action == "rollback":
            await locked.conn.execute("DELETE FROM runs WHERE run_id = %s", [run.run_id])

    async def finish_if_current(
        self, attempt: Attempt, outcome: Outcome, last_event: int, after: JournalWriter | None
    ) -> Run:
        """Record the outcome, with or after what the writer has gathered, and dispatch the thread's next run.

        Raises Superseded if another worker has taken the run over, or the thread is gone.
        """
        try:
            return await self.locks.change(
                attempt.run.thread_id,
                lambda locked: self._finish(locked, attempt, outcome, last_event),
                after=after,
            )
        except NotFound as error:
            raise Superseded(str(error)) from None

    async def take_back(self, job: Job, *, crashed: bool) -> None:
        """Fence off the job's worker, and offer the run to all workers. Does nothing if the job has ended."""
        thread_id, run_id = run_of(job)
        try:
            async with self.locks.thread(thread_id) as locked:
                if not await jobs.remove(locked.conn, job.id):
                    return
                run = await records.get(locked.conn, thread_id, run_id)
                await self.dispatcher.again(locked, run, crashed=crashed and run.status == "running")
        except NotFound:
            async with self.db.connection() as conn:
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
        await self.approvals.keep_past_deletion(locked)
        await tables.delete_thread(locked.conn, thread_id)
        await event_log.delete(locked.conn, thread_id)
        await thread_records.delete(locked.conn, thread_id)
        locked.wake_readers()

    async def state_was_edited(
        self,
        locked: Locked,
        saver: Saver,
        state: StateSnapshot,
        graph_id: str,
        by: Caller,
        *,
        same_node: bool,
    ) -> None:
        """Bring the thread's row up to the checkpoint that `saver` has just added.

        `same_node`: the one node that was to run next still is.
        """
        thread, paused = locked.thread, locked.thread.paused_with
        if paused and (asked := await pending_on(locked)):
            # The node starts afresh, so an answer would go to its first question. A tool's is asked anew.
            stands = len(asked) == 1 and not (
                asked[0].guards_a_tool or await has_answered_task(locked.conn, asked[0])
            )
            paused = {**paused, "edited_away": asked[0].approval_id if stands else None}
        if paused and "edited_away" in paused and not same_node:
            paused = {**paused, "edited_away": None}
        await self.approvals.supersede(locked, by.name)
        await saver.prepare_to_write(thread.thread_id)
        thread.state = saver.pack(thread.thread_id, state.values)
        await saver.sink.commit()
        thread.graph_id, thread.checkpoint_id = graph_id, state.config["configurable"]["checkpoint_id"]
        thread.rest_status, thread.cut_short = "interrupted" if state.next else "idle", True
        if state.next and paused:
            thread.paused_with = {**paused, "at_breakpoint": True}
        await self.dispatcher.next(locked)
        locked.wake_readers()

    async def _finish(self, locked: Locked, attempt: Attempt, outcome: Outcome, last_event: int) -> Run:
        thread, run, final = locked.thread, attempt.run, Rows()
        jobs.end_if_held(final, attempt.job_id, may_wait=not locked.is_draft)
        final.extend(outcome.rows)
        if outcome.events:
            event_log.add_batch(final, thread.thread_id, outcome.events)
        if locked.is_draft:
            statements.require_not_cancelled(final, run)
        if not await locked.write(final):
            raise Superseded(f"run {run.run_id} is no longer this worker's")
        if not locked.is_draft:
            run = await _with_any_cancel(locked, run, may_roll_back=outcome.may_roll_back)
        run = await self._record(locked, run, outcome, last_event)
        thread.active_run, thread.last_event = None, last_event
        if outcome.usage:
            thread.usage = added_up([thread.usage, outcome.usage])
        if run.cancel_action == "rollback":
            await self._roll_back(locked, run)
        else:
            await self._keep(locked, run, outcome)
        await self.dispatcher.next(locked)
        return run

    async def _record(self, locked: Locked, run: Run, outcome: Outcome, last_event: int | None) -> Run:
        output = outcome.state or locked.thread.state
        output = output and without_outline(output)
        if output and outcome.questions:
            output = with_interrupts(output, [question.as_interrupt() for question in outcome.questions])
        # A run that never opened its graph leaves the state that the one before it did.
        keys = (
            outcome.output_keys
            if outcome.state
            else await records.last_output_keys(locked.conn, run.thread_id)
        )
        if output and keys is not None:
            output = {**output, "output_keys": keys}
        public_kwargs = run.spec.public()
        run = replace(
            run,
            status="interrupted" if run.cancel_action == "rollback" else outcome.status,
            output=output,
            error=outcome.error,
            usage=outcome.usage,
            last_event=last_event,
            graph_version=outcome.graph_version or run.graph_version,
            cut_short=outcome.paused or outcome.status != "success" or run.spec.only_ends,
        )
        # The caller's secrets were needed only while the run could still execute.
        await locked.write(
            statements.ending(run, None if public_kwargs == run.spec.stored() else public_kwargs)
        )
        locked.topics.add(topic(run.thread_id))
        locked.after_commit.append(partial(locked.feed.publish, run.thread_id, outcome.events, run))
        if self.outbox.wants_runs(run.spec.webhook):
            values = output and await StateReader(lambda: nullcontext(locked.conn), run.thread_id).unpack(
                output
            )
            await self.outbox.tell_of_run(locked.conn, {**run.public(), "values": values}, run.spec.webhook)
            locked.topics.add(jobs.NEW_JOB)
        return run

    async def _keep(self, locked: Locked, run: Run, outcome: Outcome) -> None:
        thread = locked.thread
        if outcome.state is not None:
            thread.state, thread.checkpoint_id = outcome.state, outcome.checkpoint_id
            thread.graph_id, thread.graph_version = run.graph_id, run.graph_version
        thread.cut_short = run.cut_short
        if outcome.answer_refused:
            await self._ask_again(locked, run)
        still_asked = await self._close_what_is_no_longer_asked(locked, outcome)
        asker = Asker(thread.thread_id, run.run_id, run.graph_id, outcome.checkpoint_id, run.requester)
        waiting = (
            await records.unfinished(locked.conn, run.thread_id)
            if thread.waiting_runs and outcome.questions
            else []
        )
        for question in outcome.questions:
            # A graph asks again what has been answered meanwhile, by a run that has yet to start.
            if not any(question.interrupt_id in (other.answers or ()) for other in waiting):
                await self.approvals.ask(locked, asker, question)
        if outcome.paused or still_asked:
            thread.rest_status = "interrupted"
            thread.paused_with = {
                "assistant_id": str(run.assistant_id),
                "kwargs": run.spec.for_a_resume().stored(),
                "acting_for": run.acting_for,
                "at_breakpoint": outcome.paused and not outcome.questions,
                "task_id": str(run.task_id),
            }
        else:
            thread.rest_status = "error" if outcome.status in ("error", "timeout") else "idle"
            thread.paused_with = None

    async def _ask_again(self, locked: Locked, run: Run) -> None:
        if run.answers and locked.thread.paused_with is not None:
            await self.approvals.ask_again(locked, run.run_id)

    async def _close_what_is_no_longer_asked(self, locked: Locked, outcome: Outcome) -> bool:
        """Returns whether anything stays pending."""
        if outcome.status == "success" and locked.thread.paused_with is None and not outcome.asked_live:
            return False
        if locked.is_draft and outcome.status == "success" and not outcome.questions:
            # A graph that got to its end has nearly always had all its answers. That spares a read.
            require_none_pending(check := Rows(), locked.thread.thread_id)
            await locked.write(check)
            return False
        asked = {question.interrupt_id for question in outcome.questions}
        stays = False
        for approval in await pending_on(locked):
            # A run that stopped half-way may not have reached a question that its checkpoint still holds.
            unreached = outcome.status != "success" and approval.checkpoint_id == locked.thread.checkpoint_id
            if not approval.live and (approval.interrupt_id in asked or unreached):
                stays = True
            else:
                await self.approvals.close(locked, approval, "withdrawn")
        return stays

    async def _roll_back(self, locked: Locked, run: Run) -> None:
        assert run.messages_after is not None
        await tables.delete_last_run(locked.conn, run.thread_id, run.run_id, run.messages_after)
        await event_log.delete(locked.conn, run.thread_id, run.run_id)
        await locked.conn.execute("DELETE FROM runs WHERE run_id = %s", [run.run_id])
        pending = await pending_on(locked)
        for approval in pending:
            if approval.live:
                await self.approvals.close(locked, approval, "withdrawn")
        # An answer that was delivered isn't asked for again: what it allowed may have happened.
        if locked.thread.rest_status == "interrupted" and all(approval.live for approval in pending):
            locked.thread.rest_status, locked.thread.paused_with = "idle", None


async def _with_any_cancel(locked: Locked, run: Run, *, may_roll_back: bool) -> Run:
    [row] = await fetch_all(
        locked.conn,
        """
        UPDATE runs SET cancel_action =
            CASE WHEN cancel_action = 'rollback' AND NOT %s THEN 'interrupt' ELSE cancel_action END
        WHERE run_id = %s RETURNING cancel_action, cancel_reason
        """,
        [may_roll_back, run.run_id],
    )
    return replace(run, **row)
