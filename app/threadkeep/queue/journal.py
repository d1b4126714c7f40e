"""Commits what all of a process's runs have to store in one statement, which the fence guards."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from threadkeep.db import codec
from threadkeep.db.hub import CHANNEL, Hub
from threadkeep.db.pool import Connection, Database, fetch_all, is_timeout, is_transient, until_available
from threadkeep.db.rows import Rows, compose
from threadkeep.errors import Superseded
from threadkeep.queue.jobs import HELD_JOBS
from threadkeep.tasks import Tasks

log = structlog.get_logger(__name__)

_SLOW_WRITES_AT_ONCE = 2
CONNECTIONS = 1 + _SLOW_WRITES_AT_ONCE
# The write may be the only record of a payment, so it gets longer than the database's own limits allow.
_SLOW_LIMITS = "SET LOCAL statement_timeout = '60s'; SET LOCAL lock_timeout = 0"

# How long rows that nobody waits for, such as tokens, gather before they cost a commit.
_LINGER_SECONDS = 0.025

Sealer = Callable[[Rows], Callable[[], None] | None]
"""Adds last-moment rows to a batch, and returns what to do once they are stored."""


class JournalWriter:
    """Gathers one job's rows for the journal. After a failure it stores no more, so there are no holes."""

    def __init__(self, journal: "Journal", job_id: int, topic: str, on_failure: Callable[[], None]) -> None:
        self._journal = journal
        self._on_failure = on_failure
        self._next: asyncio.Event | None = None
        self._last: asyncio.Event | None = None
        self.job_id = job_id
        self.topic = topic
        self.rows = Rows()
        self.seal: Sealer = lambda rows: None
        self.failure: Exception | None = None
        self.slow_turn: asyncio.Lock | None = None
        """Set once a write has timed out. From then on its batches are committed apart, and in order."""

    def commit_soon(self, *, urgent: bool = False) -> None:
        if self._next is None:
            self._next = self._last = asyncio.Event()
        elif not urgent:
            return
        self._journal.schedule(self, urgent)

    async def commit(self) -> None:
        """Return once all that was added is durable. Waits out an outage. Raises Superseded."""
        if self.rows or self._next is not None:
            self.commit_soon(urgent=True)
        if self._last is not None:
            await self._last.wait()
        if self.failure is not None:
            raise self.failure

    def take(self) -> "_Batch":
        rows, self.rows = self.rows, Rows()
        done, self._next = self._next, None
        assert done is not None
        return _Batch(self, rows, self.seal(rows), done)

    def fail(self, error: Exception) -> None:
        if self.failure is None:
            self.failure = error
            self._on_failure()


@dataclass(slots=True)
class _Batch:
    writer: JournalWriter
    rows: Rows
    announce: Callable[[], None] | None
    done: asyncio.Event

    @property
    def is_wanted(self) -> bool:
        return bool(self.rows) and self.writer.failure is None

    def settle(self, held_jobs: set[int]) -> None:
        if self.writer.job_id not in held_jobs:
            self.writer.fail(Superseded(f"job {self.writer.job_id} is no longer this worker's"))
        elif self.announce is not None:
            self.announce()


def _is_outage(error: BaseException) -> bool:
    return is_transient(error) and not is_timeout(error)


class Journal:
    def __init__(self, db: Database, hub: Hub) -> None:
        self._db = db
        self._hub = hub
        self._due: dict[JournalWriter, None] = {}
        self._wake = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._slow_writes = Tasks()
        self._slow_places = asyncio.Semaphore(_SLOW_WRITES_AT_ONCE)

    def schedule(self, writer: JournalWriter, urgent: bool) -> None:
        self._due[writer] = None
        if urgent:
            self._wake.set()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._wake.set)

    async def commit_for_ever(self) -> None:
        try:
            while True:
                await self._wake.wait()
                await self._commit_due()
        finally:
            await self._slow_writes.cancel()

    async def _commit_due(self) -> None:
        self._wake.clear()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        due, self._due = self._due, {}
        parts = [writer.take() for writer in due]
        await self._commit([part for part in parts if part.is_wanted and not part.writer.slow_turn])
        for part in parts:
            if part.writer.slow_turn:
                self._slow_writes.spawn(self._commit_apart(part, part.writer.slow_turn))
            else:
                part.done.set()

    async def _commit(self, parts: list[_Batch]) -> None:
        async def insert() -> set[int]:
            async with self._db.connection() as conn:
                return await self._insert(conn, parts)

        if not parts:
            return
        try:
            held = await until_available(insert, _is_outage)
        except Exception as error:
            if len(parts) > 1:
                # One run's bad or slow row must not fail the others.
                for part in parts:
                    await self._commit([part])
            elif is_timeout(error):
                log.warning("a run's write timed out, and goes on apart", job_id=parts[0].writer.job_id)
                parts[0].writer.slow_turn = asyncio.Lock()
            else:
                parts[0].writer.fail(error)
        else:
            for part in parts:
                part.settle(held)

    async def _commit_apart(self, part: _Batch, turn: asyncio.Lock) -> None:
        async def insert() -> set[int]:
            async with self._slow_places, self._db.transaction() as conn:
                await conn.execute(_SLOW_LIMITS, prepare=False)
                return await self._insert(conn, [part])

        async with turn:
            try:
                if part.is_wanted:
                    part.settle(await until_available(insert, _is_outage))
            except Exception as error:
                part.writer.fail(error)
            part.done.set()

    async def _insert(self, conn: Connection, parts: list[_Batch]) -> set[int]:
        inserts, params = compose(
            [(part.writer.job_id, part.rows) for part in parts], "tag = ANY(ARRAY(SELECT id FROM held))"
        )
        params["jobs"] = codec.as_array([part.writer.job_id for part in parts])
        params["news"] = "\n".join(self._hub.payloads(part.writer.topic for part in parts if part.announce))
        rows = await fetch_all(
            conn,
            f"""
            WITH held AS MATERIALIZED ({HELD_JOBS}), {inserts}
            SELECT id, (
                SELECT count(pg_notify('{CHANNEL}', payload))
                FROM unnest(string_to_array(%(news)s, E'\\n')) AS payload
            )
            FROM held
            """,
            params,
        )
        return {row["id"] for row in rows}
