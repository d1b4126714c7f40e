"""Takes jobs, runs them side by side, takes over those of dead workers, and drains."""

import asyncio
import contextvars
from collections import Counter, deque
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import structlog

from threadkeep.auth.acting import Acting, acting
from threadkeep.auth.caller import Caller, user_of
from threadkeep.db.hub import Hub
from threadkeep.db.pool import until_available
from threadkeep.queue.jobs import Job
from threadkeep.queue.lease import Lease
from threadkeep.runs.attempts import Attempt
from threadkeep.runs.lifecycle import CANCEL_TOPIC
from threadkeep.runs.records import being_cancelled
from threadkeep.runs.statements import TASK, job_args
from threadkeep.telemetry import origin
from threadkeep.worker.chores import Chore
from threadkeep.worker.execution import Execution
from threadkeep.worker.executor import take_own_share
from threadkeep.worker.parts import WorkerParts

log = structlog.get_logger(__name__)

_ROUNDS_WHEN_IDLE = 5
_HEAD_START_SECONDS = 0.2
_LENT_AFTER_A_CALL_SECONDS = 1


class Worker:
    def __init__(self, parts: WorkerParts, hub: Hub, lease: Lease) -> None:
        self._parts = parts
        self._queue = parts.runs.dispatcher.queue
        self._lease = lease
        self._dispatcher = parts.runs.dispatcher
        self._outbox = parts.runs.outbox
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._executions: dict[int, Execution] = {}
        self._unaccounted: set[int] = set()
        self._failed: set[int] = set()
        self._given_up = deque[int](maxlen=10_000)
        self._calling = Counter[int]()
        self._reserved = 0
        self._draining = False
        self._rounds = 0
        # New jobs wake it. The timer is for delayed ones, and for a notification that went astray.
        self._fetch = Chore(self._take_jobs, every=3)
        self._cancels = Chore(self._stop_cancelled, every=1)
        self.chores = {
            "the search for new jobs": self._fetch,
            "the search for cancels": self._cancels,
            "the search for lost jobs": Chore(self._recover, every=lease.interval),
        }
        self._queue.on_new_job(self._fetch.wake)
        hub.on_topic(CANCEL_TOPIC, lambda _: self._cancels.wake())

    @property
    def _has_room(self) -> bool:
        taken = len(self._tasks) - len(self._calling) + self._reserved
        return not self._draining and taken < self._parts.settings.max_active_runs

    @contextmanager
    def _lending_place(self, job_id: int) -> Iterator[None]:
        """While a run calls the API it takes up no place, since it may be waiting for a run that needs one.

        A run that it starts gets that place at once. Failing that, one from the queue does.
        """
        loop = asyncio.get_running_loop()
        if job_id in self._tasks:
            if not self._has_room:
                loop.call_later(_HEAD_START_SECONDS, self._fetch.wake)
            self._calling[job_id] += 1
        try:
            yield
        finally:
            # A while longer, or a run that polls would never be seen to wait.
            loop.call_later(_LENT_AFTER_A_CALL_SECONDS, self._end_call, job_id)

    def _end_call(self, job_id: int) -> None:
        self._calling[job_id] -= 1
        if self._calling[job_id] <= 0:
            del self._calling[job_id]

    def reserve(self) -> int | None:
        if not self._has_room:
            return None
        self._reserved += 1
        return self._lease.worker_id

    def release(self) -> None:
        was_full = not self._has_room
        self._reserved -= 1
        if was_full:
            self._fetch.wake()

    def give_up(self) -> None:
        """For a process that can't be relied on: take no more work, and let others take over what it has."""
        self._draining = True
        self._lease.stop()

    def start(self, attempt: Attempt) -> None:
        # Word of its commit may come so late that the job has been offered again.
        if attempt.job_id not in self._given_up:
            self._spawn(attempt.job_id, self._execute(attempt))

    def check_for_cancels(self) -> None:
        self._cancels.wake()

    async def drain(self) -> None:
        """Take no more work. Runs get a while to finish, then to end their step, then are handed over."""
        self._draining = True
        seconds = self._parts.settings.drain_timeout
        await self._wait_for_tasks(seconds / 4)
        for execution in self._executions.values():
            execution.stop_after_this_step()
        await self._wait_for_tasks(seconds * 3 / 4)
        for execution in self._executions.values():
            execution.stop("hand over")
        await self._wait_for_tasks(5)
        # What is left is stuck, most likely on the database. Its lease will run out.
        for task in self._tasks.values():
            task.cancel()

    async def _wait_for_tasks(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._tasks:
                    await asyncio.wait(self._tasks.values())

    def _spawn(self, job_id: int, work: Coroutine[Any, Any, None]) -> None:
        # An empty context: a run must inherit nothing from the request or the run that dispatched it.
        task = self._tasks[job_id] = asyncio.create_task(work, context=contextvars.Context())
        task.add_done_callback(lambda _: self._forget(job_id))

    def _forget(self, job_id: int) -> None:
        was_full = not self._has_room
        task = self._tasks.pop(job_id)
        self._executions.pop(job_id, None)
        self._calling.pop(job_id, None)
        if not task.cancelled() and (error := task.exception()):
            log.error("a job failed, and will be tried again", job_id=job_id, exc_info=error)
            self._failed.add(job_id)
        if was_full:
            self._fetch.wake()

    async def _take_jobs(self) -> None:
        while (worker_id := self.reserve()) is not None:
            try:
                job = await self._queue.take(worker_id)
            finally:
                self._reserved -= 1
            if job is None:
                return
            self._spawn(job.id, self._begin(job) if job.task == TASK else self._outbox.deliver(job))

    async def _begin(self, job: Job) -> None:
        if attempt := await until_available(lambda: self._dispatcher.begin(job)):
            await self._execute(attempt)

    async def _execute(self, attempt: Attempt) -> None:
        run = attempt.run
        take_own_share()
        acting.set(Acting(Caller.of(user_of(run.acting_for)), partial(self._lending_place, attempt.job_id)))
        origin.api_url.set(run.origin and run.origin.get("api_url"))
        execution = self._executions[attempt.job_id] = Execution(self._parts, attempt)
        if not await execution.run():
            job = Job(attempt.job_id, TASK, job_args(run))
            await until_available(lambda: self._parts.runs.take_back(job, crashed=False))
            log.info("run handed over")

    async def _stop_cancelled(self) -> None:
        by_run = {execution.attempt.run.run_id: execution for execution in self._executions.values()}
        for run_id in await being_cancelled(self._parts.runs.db, by_run) if by_run else ():
            by_run[run_id].stop("cancel")

    async def _recover(self) -> None:
        """Offer again the jobs of dead workers, and those of ours that we aren't running."""
        running = dict(self._executions)
        self._rounds += 1
        must_look = running or self._unaccounted or self._rounds % _ROUNDS_WHEN_IDLE == 0
        ours = {job.id: job for job in await self._queue.taken_by(self._lease.worker_id)} if must_look else {}
        for job_id in running.keys() - ours.keys():
            running[job_id].stop("taken over")
        # The reply to a commit or a fetch can be lost. Twice in a row, so as not to catch one on its way.
        unaccounted = ours.keys() - self._tasks.keys()
        lost = [ours[job_id] for job_id in unaccounted & self._unaccounted]
        self._unaccounted = unaccounted
        self._given_up.extend(job.id for job in lost)
        if self._lease.steady and not self._draining:
            lost += [
                job for job in await self._queue.stalled(self._lease.seconds) if job.id not in self._tasks
            ]
        for job in lost:
            log.warning("recovering a job that lost its worker", job_id=job.id, run_id=job.args.get("run_id"))
            async with self._parts.runs.db.going_on_after("a job can't be recovered", job_id=job.id):
                if job.task == TASK:
                    # One of ours that we never heard of has not begun, so it mustn't count as a crash.
                    crashed = job.id not in ours or job.id in self._failed
                    await self._parts.runs.take_back(job, crashed=crashed)
                else:
                    await self._outbox.take_back(job)
                self._failed.discard(job.id)
