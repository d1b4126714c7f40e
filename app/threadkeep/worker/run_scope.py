"""What code inside a graph gets from the server while an attempt runs it. See `graphs.scope`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar
from uuid import uuid4

import psycopg

from threadkeep.approvals.records import Approval, Asker, Question, latest
from threadkeep.auth.caller import user_of
from threadkeep.checkpoints.run_saver import RunSaver
from threadkeep.db.pool import Connection, until_available
from threadkeep.errors import NotFound, Superseded
from threadkeep.events.feed import Watch
from threadkeep.queue import jobs
from threadkeep.runs.attempts import Attempt
from threadkeep.secrets import without_secrets
from threadkeep.worker.parts import WorkerParts
from threadkeep.worker.streaming import Streamer

T = TypeVar("T")


class AttemptScope:
    def __init__(self, parts: WorkerParts, attempt: Attempt, saver: RunSaver, streamer: Streamer) -> None:
        self._parts = parts
        self._attempt = attempt
        self._saver = saver
        self.sink = saver.sink
        self._streamer = streamer
        self.thread_id = attempt.run.thread_id
        self.run_id = attempt.run.run_id
        self.user = user_of(attempt.run.acting_for)
        self.requester = attempt.run.requester
        self.has_asked = False

    @cached_property
    def setting(self) -> Any:
        run = self._attempt.run
        metadata = (run.spec.config or {}).get("metadata", {})
        return [run.graph_id, self.requester, without_secrets(run.spec.settings), without_secrets(metadata)]

    def stores(self, namespace: str) -> bool:
        return namespace in self._saver.namespaces

    def is_fresh(self, checkpoint_id: str) -> bool:
        return self._attempt.run.spec.input is not None and checkpoint_id in self._saver.added

    async def fenced(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        async def once() -> T:
            async with self._parts.runs.db.transaction() as conn:
                await jobs.hold(conn, self._attempt.job_id)
                return await work(conn)

        # An effect is known by its step's checkpoint, which must therefore outlast any crash that it does.
        await self.sink.commit()
        return await until_available(once)

    async def read(self, query: Callable[[Connection], Awaitable[T]]) -> T:
        async def once() -> T:
            async with self._parts.runs.db.connection() as conn:
                return await query(conn)

        await self.sink.commit()
        return await until_available(once)

    async def ask(self, question: Any, response_schema: dict[str, Any] | None, seconds: float) -> Any:
        self.has_asked = True
        asked = Question(uuid4().hex, "", question, response_schema, live=True, seconds=seconds)
        watch = self._parts.feed.watch(self.thread_id)
        await until_available(lambda: self._record(asked))
        shown = {"interrupt_id": asked.interrupt_id, "value": question, "response_schema": response_schema}
        # `is_a_question` knows it by its first key.
        self._streamer.add((), "custom", {"type": "question", **shown})
        try:
            return await self._answer(asked, watch, asyncio.get_running_loop().time() + seconds)
        except asyncio.CancelledError:
            # The run's end would withdraw it too, but the run may go on for long without this tool.
            with suppress(psycopg.Error, NotFound):
                await self._settle(asked, withdraw=True)
            raise

    async def _answer(self, asked: Question, watch: Watch, deadline: float) -> Any:
        while True:
            left = deadline - asyncio.get_running_loop().time()
            await watch.wait(max(left, 0.05))
            watch.take()
            if watch.stale:
                watch.stale = False
                approval = await until_available(lambda: self._settle(asked))
                if approval.status == "decided":
                    return approval.decision
                if approval.status != "pending" or approval.overdue:
                    raise TimeoutError("nobody answered the question in time")

    async def _record(self, question: Question) -> None:
        run = self._attempt.run
        asker = Asker(run.thread_id, run.run_id, run.graph_id, None, run.requester)
        try:
            async with self._parts.runs.locks.thread(self.thread_id) as locked:
                await jobs.hold(locked.conn, self._attempt.job_id)
                await self._parts.runs.approvals.ask(locked, asker, question)
        except NotFound as error:
            raise Superseded(str(error)) from None

    async def _settle(self, question: Question, *, withdraw: bool = False) -> Approval:
        async with self._parts.runs.locks.thread(self.thread_id) as locked:
            approval = await latest(locked.conn, self.thread_id, question.interrupt_id)
            assert approval is not None
            if approval.overdue or withdraw:
                await self._parts.runs.approvals.close(
                    locked, approval, "expired" if approval.overdue else "withdrawn"
                )
            return approval
