"""Stores runs, and gives a thread's next one a job. The runs behind it wait only in the `runs` table."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from threadkeep.approvals.lifecycle import Approvals
from threadkeep.checkpoints.messages import last_number_sql
from threadkeep.checkpoints.savers import Head
from threadkeep.db.pool import Database, fetch_one
from threadkeep.events.log import last_id_sql
from threadkeep.queue import jobs
from threadkeep.queue.jobs import Job, Queue
from threadkeep.runs import statements
from threadkeep.runs.attempts import Attempt, LocalWorker
from threadkeep.runs.records import COLUMNS, Run
from threadkeep.runs.spec import NewRun
from threadkeep.runs.statements import TASK, job_args
from threadkeep.telemetry.origin import current_origin
from threadkeep.threads.locking import Locked, Locks
from threadkeep.threads.records import Thread
from threadkeep.wire import as_plain


def run_of(job: Job) -> tuple[UUID, UUID]:
    """The ids of a job's thread and run."""
    return UUID(job.args["thread_id"]), UUID(job.args["run_id"])


@dataclass
class Dispatcher:
    db: Database
    queue: Queue
    locks: Locks
    approvals: Approvals
    local: LocalWorker | None = None

    async def add(self, locked: Locked, new: NewRun, graph_version: str) -> Run:
        """Store the run, and dispatch it if nothing is ahead of it. Only admission calls this."""
        thread, request = locked.thread, new.request
        is_held = thread.holds_messages and new.answers is None
        first = not (thread.has_unfinished_runs or request.after_seconds or is_held)
        run, is_empty = _pending(thread, new, graph_version), False

        def learn(has_no_checkpoint: bool) -> None:
            nonlocal is_empty
            is_empty = has_no_checkpoint

        worker_id = self._place(locked, run) if first else None
        await locked.write(statements.adding(run, request, worker_id, learn))
        if worker_id is not None:
            locked.after_commit.append(lambda: self._start(locked.thread, run, is_empty))
        if not first:
            thread.waiting_runs += 1
            await self.next(locked)
        return run

    async def next(self, locked: Locked) -> None:
        """Dispatch the thread's next run, if none is active: answers first, then the oldest that is due."""
        if locked.thread.active_run or not locked.thread.waiting_runs:
            return
        head = await fetch_one(
            locked.conn,
            f"""
            SELECT {COLUMNS} FROM runs
            WHERE thread_id = %s AND status = 'pending' AND job_id IS NULL
              AND (not_before IS NULL OR not_before <= clock_timestamp()) AND (answers IS NOT NULL OR NOT %s)
            ORDER BY answers IS NULL, position LIMIT 1
            """,
            [locked.thread.thread_id, locked.thread.holds_messages],
        )
        if head is None:
            return
        run = Run.from_row(head)
        worker_id = self._place(locked, run)
        await locked.write(statements.dispatching(run, worker_id))
        if worker_id is not None:
            locked.after_commit.append(lambda: self._start(locked.thread, run))
        locked.thread.waiting_runs -= 1
        if run.answers is None:
            await self.approvals.supersede(locked, run.created_by)

    async def again(self, locked: Locked, run: Run, *, crashed: bool) -> None:
        """Give the active run a new job. The caller has removed the old one."""
        job_id = await self.queue.add(locked.conn, TASK, job_args(run))
        locked.topics.add(jobs.NEW_JOB)
        await locked.conn.execute(
            "UPDATE runs SET job_id = %s, crashes = crashes + %s WHERE run_id = %s",
            [job_id, int(crashed), run.run_id],
        )

    async def begin(self, job: Job) -> Attempt | None:
        """Start on a job from the queue. None if the run has been cancelled or taken over since."""
        thread_id, run_id = run_of(job)
        self.locks.expect_changed(thread_id)
        row = await self.db.fetch_one(
            f"""
            UPDATE runs SET status = 'running', attempt = attempt + 1, updated_at = clock_timestamp()
            FROM threads WHERE threads.thread_id = runs.thread_id AND run_id = %s AND job_id = %s
            RETURNING {COLUMNS}, threads.checkpoint_id, threads.cut_short,
                greatest(events_after, {last_id_sql("runs.thread_id")}) AS event,
                {last_number_sql("runs.thread_id")} AS message
            """,
            [run_id, job.id],
        )
        if row is None:
            return None
        head = Head(row.pop("checkpoint_id"), row.pop("message"))
        last_event, cut_short = row.pop("event"), row.pop("cut_short")
        return Attempt(Run.from_row(row), job.id, last_event, head, cut_short)

    async def dispatch_due(self) -> None:
        """Dispatch the runs whose `after_seconds` have passed."""
        rows = await self.db.fetch_all(
            """
            SELECT DISTINCT thread_id FROM runs JOIN threads USING (thread_id)
            WHERE not_before <= now() AND active_run IS NULL AND NOT holds_messages LIMIT 500
            """
        )
        await self.locks.each([row["thread_id"] for row in rows], self.next)

    def _place(self, locked: Locked, run: Run) -> int | None:
        """Make it its thread's active run. Returns this process's worker if that has room, to start it."""
        locked.thread.active_run, run.events_after = run.run_id, locked.thread.last_event
        if self.local is None or (worker_id := self.local.reserve()) is None:
            locked.topics.add(jobs.NEW_JOB)
            return None
        locked.at_exit.callback(self.local.release)
        run.status, run.attempt = "running", 1
        return worker_id

    def _start(self, thread: Thread, run: Run, is_empty: bool = False) -> None:
        """After the commit, by when the run has its job."""
        assert self.local is not None and run.job_id is not None and run.messages_after is not None
        head = Head(thread.checkpoint_id, run.messages_after, is_empty)
        self.local.start(Attempt(run, run.job_id, thread.last_event, head, thread.cut_short))


def _pending(thread: Thread, new: NewRun, graph_version: str) -> Run:
    """The run as reading it back would give it. The database will set its times."""
    request, now = new.request, datetime.now(UTC)
    return Run(
        run_id=request.run_id,
        thread_id=thread.thread_id,
        owner=thread.owner,
        assistant_id=new.assistant_id,
        graph_id=new.graph_id,
        graph_version=graph_version,
        created_at=now,
        updated_at=now,
        status="pending",
        metadata=as_plain(request.metadata),
        multitask_strategy=request.multitask_strategy,
        attempt=0,
        cancel_reason=None,
        error=None,
        usage={},
        spec=request.spec,
        answers=as_plain(new.answers),
        created_by=new.created_by,
        acting_for=as_plain(new.acting_for),
        request_digest=request.idempotency.request_digest if request.idempotency else None,
        origin=current_origin(request.after_seconds),
        job_id=None,
        crashes=0,
        cancel_action=None,
        events_after=None,
        last_event=None,
        messages_after=None,
        output=None,
    )
