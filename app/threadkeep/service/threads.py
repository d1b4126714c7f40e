"""Creating, finding, changing and deleting threads."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID, uuid4

from threadkeep.approvals.records import Approval, pending
from threadkeep.auth.caller import Caller
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import StateReader
from threadkeep.db.pool import Database
from threadkeep.db.search import NO_PAGE, Page, Search
from threadkeep.errors import Conflict, NotFound
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.records import RunError, last_errors
from threadkeep.runs.retention import Retention
from threadkeep.service.state import StateService, Steps
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.threads import writing
from threadkeep.threads.records import NewThread, Thread, ThreadFilter
from threadkeep.wire import Json

Ttl = tuple[float, str]
"""Minutes after a thread's last change, and how it is then pruned."""


@dataclass(frozen=True)
class ThreadService:
    db: Database
    access: ThreadAccess
    state: StateService
    runs: Runs
    retention: Retention

    async def create(
        self,
        caller: Caller,
        wanted_id: UUID | None,
        metadata: Json,
        if_exists: str,
        ttl: Ttl | None,
        steps: Steps,
    ) -> Thread:
        """`steps` give it a history to start with."""
        thread_id = wanted_id or uuid4()
        new, grant = await self.access.new(caller, thread_id, metadata, if_exists)
        if ttl:
            new = replace(new, ttl_minutes=ttl[0], ttl_strategy=ttl[1])
        if not (wanted_id or steps):
            return await self.access.locks.add(new)
        if created := await self._create_if_absent(caller, new, steps):
            return created
        if if_exists == "raise":
            raise Conflict(f"Thread {thread_id} exists already.")
        return await self.access.granted(thread_id, grant)

    async def _create_if_absent(self, caller: Caller, new: NewThread, steps: Steps) -> Thread | None:
        if not steps:
            async with self.db.read_committed() as conn:
                return await writing.insert_if_absent(conn, new)
        await self.access.grant(caller, "update", new.thread_id, metadata={})
        async with self.access.locks.thread(new.thread_id, create=new, idle_seconds=60) as locked:
            if not locked.is_new:
                return None
            await self.state.apply(caller, locked, {}, steps)
        return locked.thread

    async def get(self, caller: Caller, thread_id: UUID) -> Thread:
        return await self.access.readable(caller, thread_id)

    async def search(self, caller: Caller, wanted: ThreadFilter, page: Page = NO_PAGE) -> Search[Thread]:
        asked = vars(wanted) | ({} if page is NO_PAGE else {"limit": page.limit, "offset": page.offset})
        return wanted.within(
            self.db, await self.access.authorizer.grant(caller, "threads", "search", **asked)
        )

    async def patch(self, caller: Caller, thread_id: UUID, metadata: Json, ttl: Ttl | None) -> Thread:
        async with self.access.locked(caller, "update", thread_id, metadata=metadata) as locked:
            thread = locked.thread
            thread.metadata = {**thread.metadata, **metadata}
            if ttl:
                thread.ttl_minutes, thread.ttl_strategy = ttl
        return thread

    async def delete(self, caller: Caller, thread_id: UUID) -> None:
        async with self.access.locked(caller, "delete", thread_id) as locked:
            await self.runs.delete_thread(locked)

    async def delete_matching(self, caller: Caller, metadata: Json) -> None:
        found, spared = await self.search(caller, ThreadFilter(metadata)), 0
        while threads := await found.page(Page(100, spared)):
            for thread in threads:
                try:
                    await self.delete(caller, thread.thread_id)
                except NotFound:
                    spared += await self.access.find(thread.thread_id) is not None

    async def prune(self, caller: Caller, thread_ids: Sequence[UUID], strategy: str) -> set[UUID]:
        """Returns those that were pruned."""
        # All are asked for first, so that a refusal comes before anything is deleted.
        grants = {one: await self.access.grant(caller, "delete", one) for one in thread_ids}
        pruned = set()
        for thread_id, grant in grants.items():
            with suppress(NotFound):
                async with self.access.locks.thread(thread_id, grant) as locked:
                    if await self.retention.prune_if_at_rest(locked, strategy):
                        pruned.add(thread_id)
        return pruned

    async def values_of(self, thread: Thread) -> Any:
        """The state of a thread that the caller was given, ready for `wire.dumps`."""
        try:
            return thread.state and await StateReader(self.db.connection, thread.thread_id).unpack(
                thread.state
            )
        except MessagesMissing:  # Deleted since it was found.
            return None

    async def errors_of(self, threads: Sequence[Thread]) -> dict[UUID, RunError]:
        """By thread, for those that the caller was given whose last run failed."""
        failed = [thread.thread_id for thread in threads if thread.status == "error"]
        return await last_errors(self.db, failed) if failed else {}

    async def pending_on(self, threads: Sequence[Thread]) -> list[Approval]:
        """What these threads, which the caller was given, are waiting for."""
        if not (waiting := [thread.thread_id for thread in threads if thread.status != "idle"]):
            return []
        async with self.db.connection() as conn:
            return await pending(conn, waiting)
