"""How a thread, its runs and its approvals change: one change at a time, under the thread's row lock."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar
from uuid import UUID

import psycopg

from threadkeep.auth.caller import Grant
from threadkeep.db import rows
from threadkeep.db.hub import Hub
from threadkeep.db.pool import Connection, Database
from threadkeep.db.rows import Change, Rows
from threadkeep.errors import NotFound
from threadkeep.events.feed import Feed, topic
from threadkeep.queue.journal import Journal, JournalWriter
from threadkeep.tasks import Stragglers
from threadkeep.threads import records, writing
from threadkeep.threads.last_seen import LastSeen
from threadkeep.threads.records import NewThread, Thread

T = TypeVar("T")


@dataclass
class Locked:
    """A thread that nobody else changes meanwhile. Replaced fields of `thread` are stored at the end."""

    _conn: Connection | None
    thread: Thread
    feed: Feed
    is_new: bool = False
    """Whether this transaction created the thread."""
    repeats: bool = False
    """Whether the same work was offered to the journal before, where it may have been stored."""
    topics: set[str] = field(default_factory=set)
    """News for the other processes."""
    after_commit: list[Callable[[], None]] = field(default_factory=list)
    at_exit: ExitStack = field(default_factory=ExitStack)
    """Unwound last, whether or not the transaction commits."""

    @property
    def conn(self) -> Connection:
        """The transaction that holds the lock."""
        if self._conn is None:
            raise _NeedsLock
        return self._conn

    @property
    def is_draft(self) -> bool:
        return self._conn is None

    async def read(self, table: str, query: Callable[[Connection], Awaitable[T]]) -> T:
        return await query(self.conn)

    async def write(self, batch: Rows) -> bool:
        """False if a check of the batch fails. What its changes return is known at the latest on commit."""
        return await rows.write(self.conn, batch)

    def wake_readers(self) -> None:
        """Have whoever follows the thread, on any process, look at it again after the commit."""
        self.topics.add(topic(self.thread.thread_id))
        self.after_commit.append(partial(self.feed.poke, self.thread.thread_id))


class _NeedsLock(Exception):
    pass


@dataclass
class _Draft(Locked):
    """Holds no lock. Its writes are gathered, and count only if the thread's row hasn't changed by then."""

    db: Database = field(kw_only=True)
    gathered: Rows = field(default_factory=Rows)

    async def read(self, table: str, query: Callable[[Connection], Awaitable[T]]) -> T:
        self._require_unchanged(table)
        async with self.db.connection() as conn:
            return await query(conn)

    async def write(self, batch: Rows) -> bool:
        for change in batch.tables:
            if isinstance(change, Change):
                self._require_unchanged(change.table, but_by=change)
        self.gathered.extend(batch)
        return True

    def _require_unchanged(self, table: str, but_by: Change | None = None) -> None:
        """Nothing can see what has been gathered."""
        for change in self.gathered.tables:
            if isinstance(change, Change) and change.table == table and change is not but_by:
                raise _NeedsLock


@contextmanager
def _giving_way() -> Iterator[None]:
    """A draft may have seen an old row beside newer ones, so only an error under the lock counts."""
    try:
        yield
    except psycopg.OperationalError:
        raise
    except Exception:
        return


class Locks:
    def __init__(self, db: Database, hub: Hub, feed: Feed, journal: Journal) -> None:
        self._db = db
        self._hub = hub
        self._feed = feed
        self._journal = journal
        self._seen = LastSeen(hub)
        self._stragglers = Stragglers()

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
            async with self._db.transaction(idle_seconds=idle_seconds) as conn:
                created = await writing.insert_if_absent(conn, create) if create else None
                thread = created or records.granted(
                    await records.find(conn, thread_id, lock=True), thread_id, grant or Grant()
                )
                before = dict(vars(thread))
                locked = Locked(conn, thread, self._feed, created is not None, at_exit=at_exit)
                yield locked
                stored: list[writing.Seen] = []
                await locked.write(writing.saving(thread, before, stored.append))
            self._committed(locked, stored)

    async def change(
        self,
        thread_id: UUID,
        work: Callable[[Locked], Awaitable[T]],
        *,
        create: NewThread | None = None,
        after: JournalWriter | None = None,
    ) -> T:
        """As `thread`, but mostly in one round trip, and in a commit that it shares with others.

        `work` first runs on a draft, without the lock. If it needs `conn`, raises, or finds that the thread
        has changed, it runs again under the lock. `after` has rows that must not be stored any later.
        """
        seen, offered = self._seen.take(thread_id), None
        if seen is None and create is None:
            async with self._db.connection() as conn:
                seen = await writing.look_up(conn, thread_id)
        if seen is not None:
            with _giving_way(), ExitStack() as at_exit:
                before, stored = dict(vars(seen.thread)), list[writing.Seen]()
                draft = _Draft(None, seen.thread, self._feed, at_exit=at_exit, db=self._db)
                result = await work(draft)
                writing.require_as_seen(draft.gathered, seen)
                await draft.write(writing.saving(draft.thread, before, stored.append))
                committed = partial(self._committed, draft, stored)
                if await self._journal.offer(thread_id, draft.gathered, committed, after):
                    return result
                offered = draft
        try:
            if after is not None:
                await after.commit()
            async with self.thread(thread_id, create=create) as locked:
                locked.repeats = offered is not None
                return await work(locked)
        finally:
            # If only its commit's reply was lost, the others have yet to hear of it.
            if offered is not None:
                self._hub.tell(offered.topics)

    def expect_changed(self, thread_id: UUID) -> None:
        """Another process may have changed the thread without telling, so the next draft reads it afresh."""
        self._seen.take(thread_id)

    async def add(self, new: NewThread) -> Thread:
        """For an id that was made up just now. With any other, the journal might have to wait for a lock."""
        stored: list[writing.Seen] = []
        if await self._journal.offer(new.thread_id, writing.inserting(new, stored.append)):
            self._seen.keep(stored[0].copy())
            return stored[0].thread
        async with self.thread(new.thread_id, create=new) as locked:
            return locked.thread

    def _committed(self, locked: Locked, stored: list[writing.Seen]) -> None:
        for seen in stored:
            self._seen.keep(seen)
        self._hub.tell(locked.topics)
        for action in locked.after_commit:
            action()

    async def each(self, thread_ids: Iterable[UUID], work: Callable[[Locked], Awaitable[object]]) -> None:
        """For sweeps: do `work` on each thread that still exists.

        One that fails doesn't stop the rest. One that is slow, or stays locked, is left to finish by itself.
        """

        async def visit(thread_id: UUID) -> None:
            async with self._db.going_on_after("a sweep failed on one thread", thread_id=str(thread_id)):
                with suppress(NotFound):
                    async with self.thread(thread_id) as locked:
                        await work(locked)

        for thread_id in thread_ids:
            await self._stragglers.run(thread_id, partial(visit, thread_id))
