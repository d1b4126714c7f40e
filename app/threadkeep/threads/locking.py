"""The transaction in which a thread, its runs and its approvals change. It holds the thread's row lock."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from threadkeep.auth.caller import Grant
from threadkeep.db.hub import CHANNEL, Hub
from threadkeep.db.pool import Connection, Database
from threadkeep.errors import NotFound
from threadkeep.events.feed import Feed, topic
from threadkeep.tasks import Stragglers
from threadkeep.threads import records
from threadkeep.threads.records import NewThread, Thread


@dataclass
class Locked:
    """A thread whose lock is held. Fields of `thread` that are replaced get stored at the end."""

    conn: Connection
    thread: Thread
    feed: Feed
    is_new: bool
    """Whether this transaction created the thread."""
    topics: set[str] = field(default_factory=set)
    """News for the other processes."""
    after_commit: list[Callable[[], None]] = field(default_factory=list)
    at_exit: ExitStack = field(default_factory=ExitStack)
    """Unwound last, whether or not the transaction commits."""

    def wake_readers(self) -> None:
        """Have whoever follows the thread, on any process, look at it again after the commit."""
        self.topics.add(topic(self.thread.thread_id))
        self.after_commit.append(partial(self.feed.poke, self.thread.thread_id))


@dataclass(frozen=True)
class Locks:
    db: Database
    hub: Hub
    feed: Feed
    _stragglers: Stragglers = field(default_factory=Stragglers, init=False)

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
        with ExitStack() as at_exit:
            async with self.db.transaction(idle_seconds=idle_seconds) as conn:
                created = await records.insert_if_absent(conn, create) if create else None
                thread = created or records.granted(
                    await records.find(conn, thread_id, lock=True), thread_id, grant or Grant()
                )
                before = dict(vars(thread))
                locked = Locked(conn, thread, self.feed, created is not None, at_exit=at_exit)
                yield locked
                await records.save(conn, thread, before)
                for payload in self.hub.payloads(locked.topics):
                    await conn.execute("SELECT pg_notify(%s, %s)", [CHANNEL, payload])
            for action in locked.after_commit:
                action()

    async def each(self, thread_ids: Iterable[UUID], work: Callable[[Locked], Awaitable[object]]) -> None:
        """For sweeps: do `work` on each thread that still exists.

        One that fails doesn't stop the rest. One that is slow, or stays locked, is left to finish by itself.
        """

        async def visit(thread_id: UUID) -> None:
            async with self.db.going_on_after("a sweep failed on one thread", thread_id=str(thread_id)):
                with suppress(NotFound):
                    async with self.thread(thread_id) as locked:
                        await work(locked)

        for thread_id in thread_ids:
            await self._stragglers.run(thread_id, partial(visit, thread_id))
