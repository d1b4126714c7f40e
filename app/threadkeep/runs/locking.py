"""A transaction that holds one thread's lock."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from threadkeep.auth.caller import Grant
from threadkeep.db.hub import CHANNEL, Hub
from threadkeep.db.pool import Connection, Database
from threadkeep.threads import interrupts, records
from threadkeep.threads.interrupts import Approval, ApprovalStatus
from threadkeep.threads.records import NewThread, Thread
from threadkeep.webhooks.outbox import Outbox


@dataclass
class Locked:
    """Fields of `thread` that are replaced get stored at the end."""

    conn: Connection
    thread: Thread
    outbox: Outbox
    is_new: bool = False
    """Whether this transaction created the thread."""
    topics: set[str] = field(default_factory=set)
    """News for the other processes."""
    after_commit: list[Callable[[], None]] = field(default_factory=list)

    async def pending_approvals(self) -> list[Approval]:
        return await interrupts.pending(self.conn, [self.thread.thread_id])

    async def close_approval(self, approval: Approval, status: ApprovalStatus, **details: Any) -> None:
        await self.announce(await interrupts.close_if_pending(self.conn, approval, status, **details))

    async def announce(self, approval: Approval | None) -> None:
        if approval is not None:
            await self.outbox.tell_of_approval(self.conn, approval.public())

    async def supersede_approvals(self, by: str | None) -> None:
        """Close what the thread has paused on, because it is moving on without an answer."""
        if self.thread.paused_with is not None:
            for approval in await self.pending_approvals():
                if not approval.live:
                    await self.close_approval(approval, "superseded", by=by)
            self.thread.rest_status, self.thread.paused_with = "idle", None


class Locks:
    def __init__(self, db: Database, hub: Hub, outbox: Outbox) -> None:
        self._db = db
        self._hub = hub
        self._outbox = outbox

    @asynccontextmanager
    async def thread(
        self,
        thread_id: UUID,
        grant: Grant | None = None,
        *,
        create: NewThread | None = None,
        idle_seconds: int = 5,
    ) -> AsyncIterator[Locked]:
        """Raises NotFound. Without a grant it is the server that acts."""
        async with self._db.transaction(idle_seconds=idle_seconds) as conn:
            thread = await records.insert_if_absent(conn, create) if create else None
            is_new = thread is not None
            if thread is None:
                thread = records.granted(
                    await records.find(conn, thread_id, lock=True), thread_id, grant or Grant()
                )
            before = dict(vars(thread))
            locked = Locked(conn, thread, self._outbox, is_new)
            yield locked
            await records.save(conn, thread, before)
            for payload in self._hub.payloads(locked.topics):
                await conn.execute("SELECT pg_notify(%s, %s)", [CHANNEL, payload])
        for action in locked.after_commit:
            action()
