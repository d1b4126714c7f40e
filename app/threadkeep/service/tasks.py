"""Reading, following and cancelling tasks, which are chains of runs, and naming where their changes go."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from langgraph.constants import END

from threadkeep.auth.caller import Caller
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import StateReader, only_output
from threadkeep.db.pool import Connection, Database, until_available
from threadkeep.errors import Conflict, Forbidden, NotFound, Refused, Unavailable
from threadkeep.events.log import Event
from threadkeep.runs import chains
from threadkeep.runs.chains import Task, TaskFilter
from threadkeep.runs.following import RunFollower, is_a_question
from threadkeep.runs.pushing import Pushes, PushTarget
from threadkeep.runs.records import Run
from threadkeep.runs.spec import RunRequest, RunSpec
from threadkeep.service.runs import RunService
from threadkeep.service.thread_access import ThreadAccess

# A running tool's question is an event only for a run that has the stream mode `custom`.
_SILENT_SECONDS = 5
_NOT_THEIRS = (NotFound, Forbidden, Refused)


@dataclass(frozen=True)
class TaskService:
    db: Database
    access: ThreadAccess
    runs: RunService
    pushes: Pushes

    async def get(self, caller: Caller, task_id: UUID, submitted: Run | None = None) -> Task:
        """With only what the caller may read of it, and the run that `submit` has just given them."""
        async with self._snapshot() as conn:
            task = await chains.find(conn, task_id)
        if task is not None:
            with suppress(*_NOT_THEIRS):
                await self._require_own(caller, task, "read")
                return task
            given = submitted and submitted.run_id
            runs = [run for run in task.runs if run.is_answer_of(caller.name) or run.run_id == given]
            with suppress(*_NOT_THEIRS):
                await self.access.readable(caller, task.thread_id)
                # An approver reads the thread while it waits for them, but not the decisions of others.
                runs = [run if run in runs else replace(run, answers=None) for run in task.runs]
            if runs:
                shown = {run.run_id for run in runs}
                return replace(
                    task, runs=runs, approvals=[one for one in task.questions if one.run_id in shown]
                )
        raise NotFound(f"Task {task_id} was not found.")

    async def newest_first(
        self, caller: Caller, wanted: TaskFilter, limit: int, before: tuple[datetime, UUID] | None
    ) -> tuple[list[Task], int]:
        """A page of the tasks on the caller's threads, and how many there are on all pages."""
        grant = await self.access.authorizer.grant(
            caller, "threads", "search", metadata={}, limit=limit, offset=0
        )
        async with self._snapshot() as conn:
            return await wanted.newest_first(conn, grant, limit, before)

    async def output(self, task: Task) -> Any:
        """Of a task that `get` gave: what the graph returned. None unless it has, or once that is pruned."""
        run = task.runs[-1]
        if task.state == "completed" and run.output is not None and not run.cut_short:
            with suppress(MessagesMissing):
                return await StateReader(self.db.connection, task.thread_id).unpack(only_output(run.output))
        return None

    async def follow(
        self, caller: Caller, task_id: UUID, thread_id: UUID, submitted: Run | None = None
    ) -> AsyncIterator[Task | list[Event]]:
        """The task as it is and whenever it may have changed, and the events of its runs in between.

        Ends once the task is over. Raises NotFound, or Unavailable when this process stops.
        """
        watch = self.runs.feed.watch(thread_id)

        async def read() -> Task:
            return await until_available(lambda: self.get(caller, task_id, submitted))

        while True:
            yield (task := await read())
            if task.is_over:
                return
            if run := next((run for run in task.runs if not run.finished), None):
                following = RunFollower(self.db, watch, run).events_and_silences(-1, _SILENT_SECONDS)
                async with aclosing(following):
                    async for events in following:
                        if not isinstance(events, list):
                            continue
                        if not events or task.state != "working" or any(map(is_a_question, events)):
                            yield (task := await read())
                        yield events
            elif watch.closed:
                raise Unavailable("This server is stopping. The task goes on; subscribe to it again.")
            else:
                await watch.wait()
                watch.take()

    async def cancel(self, caller: Caller, task: Task) -> Task:
        """Stop its runs, and close what it is paused on. Raises Conflict if it is over, or Forbidden."""
        if task.is_over:
            raise Conflict(f"Task {task.task_id} is {task.state} already.")
        await self._require_own(caller, task, "update", action="interrupt", metadata={})
        # The newest first, or the end of one would start the next.
        for run in reversed(task.runs):
            if not run.finished:
                with suppress(Conflict):
                    await (await self.runs.cancel(caller, task.thread_id, run.run_id, "interrupt")).wait()
        task = await self.get(caller, task.task_id)
        if task.state == "input_required":
            ending = RunRequest(RunSpec(command={"goto": END}), str(task.assistant_id))
            request = replace(ending, continues=task.task_id, multitask_strategy="reject")
            await (await self.runs.submit(caller, task.thread_id, request)).wait()
            task = await self.get(caller, task.task_id)
        if task.state != "canceled":
            raise Conflict(f"Task {task.task_id} wasn't cancelled in time, and is {task.state}.")
        return task

    @property
    def can_push(self) -> bool:
        return self.pushes.outbox.takes_own_urls

    def allowed(self, target: PushTarget) -> PushTarget:
        """Raises Invalid unless the project file lists its destination."""
        return replace(target, url=str(self.pushes.outbox.checked(target.url, "url")))

    async def push_to(self, caller: Caller, task: Task, target: PushTarget) -> None:
        await self._require_own(caller, task, "update", metadata={})
        await self.pushes.put(task.task_id, self.allowed(target))

    async def push_targets(self, caller: Caller, task: Task) -> list[PushTarget]:
        await self._require_own(caller, task, "read")
        return await self.pushes.targets(task.task_id)

    async def stop_pushing(self, caller: Caller, task: Task, target_id: str) -> None:
        await self._require_own(caller, task, "update", metadata={})
        await self.pushes.delete(task.task_id, target_id)

    @asynccontextmanager
    async def _snapshot(self) -> AsyncIterator[Connection]:
        async with self.db.connection() as conn, conn.transaction():
            await conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield conn

    async def _require_own(self, caller: Caller, task: Task, verb: str, /, **more: Any) -> None:
        await self.access.granted(
            task.thread_id, await self.access.grant(caller, verb, task.thread_id, **more)
        )
