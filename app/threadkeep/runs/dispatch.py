"""Stores runs, and gives a thread's next one a job. The runs behind it wait only in the `runs` table."""

from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from threadkeep.approvals.lifecycle import Approvals
from threadkeep.checkpoints.messages import last_number_sql
from threadkeep.checkpoints.savers import Head
from threadkeep.db import codec
from threadkeep.db.pool import Database, fetch_one
from threadkeep.events.log import last_id_sql
from threadkeep.queue import jobs
from threadkeep.queue.jobs import Job, Queue
from threadkeep.runs.attempts import Attempt, LocalWorker
from threadkeep.runs.records import BRIEF, COLUMNS, Run
from threadkeep.runs.spec import NewRun
from threadkeep.telemetry.origin import current_origin
from threadkeep.threads.locking import Locked, Locks

TASK = "run"

_INSERT = f"""
    INSERT INTO runs (
        run_id, thread_id, assistant_id, graph_id, graph_version, metadata, kwargs, answers,
        multitask_strategy, created_by, acting_for, idempotency_key, request_digest, not_before,
        origin, owner, status, attempt, job_id, events_after, messages_after
    ) VALUES (
        %(run_id)s, %(thread_id)s, %(assistant_id)s, %(graph_id)s, %(graph_version)s, %(metadata)s,
        %(kwargs)s, %(answers)s, %(multitask_strategy)s, %(created_by)s, %(acting_for)s,
        %(key)s, %(digest)s, clock_timestamp() + %(delay)s::float8 * interval '1 second',
        %(origin)s, %(owner)s, %(status)s, %(attempt)s, %(job_id)s::bigint, %(events_after)s::bigint,
        {last_number_sql("%(thread_id)s")}
    )
    RETURNING {BRIEF},
        NOT EXISTS (SELECT FROM checkpoints WHERE thread_id = %(thread_id)s::text) AS is_empty
"""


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
        params = {
            **vars(request),
            **vars(new),
            "thread_id": thread.thread_id,
            "owner": thread.owner,
            "graph_version": graph_version,
            "metadata": codec.as_jsonb(request.metadata),
            "kwargs": codec.as_json(request.spec.stored()),
            "answers": codec.as_json(new.answers),
            "acting_for": codec.as_json(new.acting_for),
            "key": request.idempotency and request.idempotency.key,
            "digest": request.idempotency and request.idempotency.request_digest,
            "delay": request.after_seconds or None,
            "origin": codec.as_json(current_origin(request.after_seconds)),
            **(await self._job_for(locked, request.run_id, new.created_by) if first else _WAITING),
        }
        row = await fetch_one(locked.conn, _INSERT, params)
        assert row is not None
        is_empty = row.pop("is_empty")
        run = Run(**row, spec=request.spec)
        if first:
            self._activate(locked, run, is_empty=is_empty)
        else:
            thread.waiting_runs += 1
            await self.next(locked)
        return run

    async def next(self, locked: Locked) -> None:
        """Dispatch the thread's next run, if none is active: answers first, then the oldest that is due."""
        if locked.thread.active_run or not locked.thread.waiting_runs:
            return
        head = await fetch_one(
            locked.conn,
            """
            SELECT run_id, created_by FROM runs
            WHERE thread_id = %s AND status = 'pending' AND job_id IS NULL
              AND (not_before IS NULL OR not_before <= clock_timestamp()) AND (answers IS NOT NULL OR NOT %s)
            ORDER BY answers IS NULL, position LIMIT 1
            """,
            [locked.thread.thread_id, locked.thread.holds_messages],
        )
        if head is None:
            return
        row = await fetch_one(
            locked.conn,
            f"""
            UPDATE runs SET status = %(status)s, attempt = %(attempt)s, job_id = %(job_id)s,
                not_before = NULL, events_after = %(events_after)s,
                messages_after = {last_number_sql("runs.thread_id")}, updated_at = clock_timestamp()
            WHERE run_id = %(run_id)s RETURNING {COLUMNS}
            """,
            {**head, **await self._job_for(locked, head["run_id"], head["created_by"])},
        )
        assert row is not None
        run = Run.from_row(row)
        locked.thread.waiting_runs -= 1
        if run.answers is None:
            await self.approvals.supersede(locked, run.created_by)
        self._activate(locked, run)

    async def again(self, locked: Locked, run: Run, *, crashed: bool) -> None:
        """Give the active run a new job. The caller has removed the old one."""
        job_id = await self.queue.add(locked.conn, TASK, job_args(run.thread_id, run.run_id, run.created_by))
        await locked.conn.execute(
            "UPDATE runs SET job_id = %s, crashes = crashes + %s WHERE run_id = %s",
            [job_id, int(crashed), run.run_id],
        )

    async def begin(self, job: Job) -> Attempt | None:
        """Start on a job from the queue. None if the run has been cancelled or taken over since."""
        row = await self.db.fetch_one(
            f"""
            UPDATE runs SET status = 'running', attempt = attempt + 1, updated_at = clock_timestamp()
            FROM threads WHERE threads.thread_id = runs.thread_id AND run_id = %s AND job_id = %s
            RETURNING {COLUMNS}, threads.checkpoint_id, threads.cut_short,
                greatest(events_after, {last_id_sql("runs.thread_id")}) AS event,
                {last_number_sql("runs.thread_id")} AS message
            """,
            [run_of(job)[1], job.id],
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

    async def _job_for(self, locked: Locked, run_id: UUID, user: str | None) -> dict[str, Any]:
        """The run's columns once it has a job: this process's own if it has room, else one for any worker."""
        args = job_args(locked.thread.thread_id, run_id, user)
        known = {"events_after": locked.thread.last_event}
        if self.local is None or (worker_id := self.local.reserve()) is None:
            return {**_WAITING, **known, "job_id": await self.queue.add(locked.conn, TASK, args)}
        locked.at_exit.callback(self.local.release)
        job_id = await jobs.add_taken(locked.conn, TASK, args, worker_id)
        return {**known, "status": "running", "attempt": 1, "job_id": job_id}

    def _activate(self, locked: Locked, run: Run, *, is_empty: bool = False) -> None:
        thread = locked.thread
        thread.active_run = run.run_id
        if run.status == "running":
            assert self.local is not None and run.job_id is not None and run.messages_after is not None
            attempt = Attempt(
                run,
                run.job_id,
                thread.last_event,
                Head(thread.checkpoint_id, run.messages_after, is_empty),
                thread.cut_short,
            )
            locked.after_commit.append(partial(self.local.start, attempt))


_WAITING = {"status": "pending", "attempt": 0, "job_id": None, "events_after": None}


def job_args(thread_id: UUID, run_id: UUID, user: str | None = None) -> dict[str, str | None]:
    """The queue is fair between the values of `user`."""
    return {"thread_id": str(thread_id), "run_id": str(run_id), "user": user}
