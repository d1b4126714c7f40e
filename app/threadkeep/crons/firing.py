"""Starts the runs that are due, once each.

A firing is submitted first and crossed off afterwards, so a crash between the two can't lose it. Its
idempotency key makes a repeat, or another replica's try, meet the first run under the thread's lock.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from uuid import UUID, uuid4, uuid5

import structlog

from threadkeep.approvals.intake import Intake, Submission
from threadkeep.assistants.directory import Directory
from threadkeep.auth.access import Access
from threadkeep.auth.caller import Grant
from threadkeep.crons import records
from threadkeep.crons.records import Cron
from threadkeep.db.pool import Database, is_transient
from threadkeep.errors import RequestError
from threadkeep.runs.lifetime import new_thread, temporary
from threadkeep.runs.values import Idempotency
from threadkeep.settings.project import Project

log = structlog.get_logger(__name__)

_SECONDS_TO_SUBMIT = 30


class Firing:
    def __init__(
        self, db: Database, intake: Intake, directory: Directory, access: Access, project: Project
    ) -> None:
        self._db = db
        self._intake = intake
        self._directory = directory
        self._access = access
        self._project = project

    async def fire_due(self) -> None:
        """However many times a cron was missed while no worker ran, it fires once."""
        while due := await records.most_overdue(self._db):
            cron, now = due
            following, problem = None, None
            try:
                following = cron.due_after(now)
                async with asyncio.timeout(_SECONDS_TO_SUBMIT):
                    await self._submit(cron)
            # The project's auth handlers may raise anything, and one cron must not hold up the rest.
            except Exception as error:
                if is_transient(error):
                    raise
                expected = isinstance(error, RequestError)
                problem = (
                    str(error) if expected else f"{type(error).__name__}. The server's log has the cause."
                )
                log.warning(
                    "a cron's run was refused",
                    cron_id=str(cron.cron_id),
                    cause=problem,
                    exc_info=not expected,
                )
            await records.advance_if_unchanged(self._db, cron, following, problem)

    async def _submit(self, cron: Cron) -> None:
        """Asks what a request would ask, so that a cron may do no more than its user still may."""
        assert cron.next_run_date is not None
        caller, key = cron.caller, f"cron:{cron.cron_id}:{cron.next_run_date.timestamp():.0f}"
        grant: Callable[[str, str, dict[str, Any]], Awaitable[Grant]] = partial(self._access.grant, caller)

        async def may_read(assistant_id: UUID) -> Grant:
            return await grant("assistants", "read", {"assistant_id": assistant_id})

        assistant = await self._directory.resolve(self._db, str(cron.assistant_id), may_read)
        thread_id, new = cron.thread_id or uuid5(cron.cron_id, key), None
        if cron.thread_id is None:
            metadata = {"cron_id": str(cron.cron_id)}
            thread: dict[str, Any] = {"thread_id": thread_id, "metadata": metadata, "if_exists": "do_nothing"}
            await grant("threads", "create", thread)
            new = new_thread(self._project, thread_id, caller.name, thread["metadata"])
            new = temporary(new) if cron.on_run_completed == "delete" else new
        run: dict[str, Any] = {
            "thread_id": thread_id,
            "run_id": uuid4(),
            "assistant_id": assistant.assistant_id,
            "metadata": {**cron.metadata, "cron_id": str(cron.cron_id)},
            "kwargs": dict(cron.kwargs),
            "multitask_strategy": cron.multitask_strategy,
            "if_not_exists": "create" if new else "reject",
            "after_seconds": 0,
        }
        granted = await grant("threads", "create_run", run)
        await self._intake.submit(
            Submission(
                thread_id,
                caller,
                granted,
                run["kwargs"],
                assistant,
                metadata=run["metadata"],
                multitask_strategy=cron.multitask_strategy,
                create=new,
                idempotency=Idempotency(key, key),
                run_id=run["run_id"],
            )
        )
