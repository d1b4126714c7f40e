"""Commits what all of a process's runs and requests have to store, with one statement for them all.

It is one statement so that a process that freezes while sending holds no lock. It never waits for a job's
row either: a run whose job is being deleted waits on another connection, and holds up no other run.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import structlog

from threadkeep.db.hub import Hub
from threadkeep.db.pool import Database, is_timeout, is_transient, until_available
from threadkeep.db.rows import Rows, write, write_each
from threadkeep.queue import jobs
from threadkeep.tasks import Tasks

log = structlog.get_logger(__name__)

_SLOW_WRITES_AT_ONCE = 2
CONNECTIONS = 1 + _SLOW_WRITES_AT_ONCE
# Its statements go by key, and are planned once: perhaps while the tables are so small that a scan would win.
SESSION = "SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan"
# The write may be the only record of a payment, so it gets longer than the database's own limits allow.
_SLOW_LIMITS = "SET LOCAL statement_timeout = '60s'; SET LOCAL lock_timeout = 0"

# How long rows that nobody waits for, such as tokens, gather before they cost a commit.
_LINGER_SECONDS = 0.025
# A model's tokens are about that far apart. With many streams they gather longer, to share rows and sends.
_MANY_STREAMS = 10
_MORE_LINGER_SECONDS = 0.05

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
        """Set once a write has timed out or met the fence. Its batches are then committed apart, in order."""

    def commit_soon(self, *, urgent: bool = False) -> None:
        if self._next is None:
            self._next = self._last = asyncio.Event()
        elif not urgent:
            return
        self._journal.schedule(self, urgent)

    def hurry(self) -> None:
        """Have all that was added go with the next commit."""
        if self.rows or self._next is not None:
            self.commit_soon(urgent=True)

    async def commit(self) -> None:
        """Return once all that was added is durable. Waits out an outage. Raises Superseded."""
        self.hurry()
        if self._last is not None:
            await self._last.wait()
        if self.failure is not None:
            raise self.failure

    def take(self) -> "_Batch":
        rows, self.rows = self.rows, Rows()
        done, self._next = self._next, None
        assert done is not None
        announce = self.seal(rows)
        if rows:
            jobs.require_held(rows, self.job_id, may_wait=False)
        return _Batch(self, rows, announce, done)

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

    def settle(self, is_written: bool, hub: Hub) -> None:
        if not is_written:
            # Its job is gone, or going. Only this run may wait to see which: deleting a thread can be slow.
            self.writer.slow_turn = asyncio.Lock()
        elif self.announce is not None:
            self.announce()
            hub.tell([self.writer.topic])


@dataclass(slots=True)
class _Offer:
    rows: Rows
    after: JournalWriter | None
    on_commit: Callable[[], None]
    taken: asyncio.Future[bool]

    @property
    def is_wanted(self) -> bool:
        return not (self.taken.done() or (self.after and (self.after.failure or self.after.slow_turn)))

    def settle(self, is_written: bool) -> None:
        # Even if whoever offered it has been cancelled meanwhile.
        if is_written:
            self.on_commit()
        if not self.taken.done():
            self.taken.set_result(is_written)


def _is_outage(error: BaseException) -> bool:
    return is_transient(error) and not is_timeout(error)


class Journal:
    def __init__(self, db: Database, hub: Hub) -> None:
        self._db = db
        self._hub = hub
        self._due: dict[JournalWriter, None] = {}
        self._offers: dict[Hashable, _Offer] = {}
        self._takes_offers = False
        self._wake = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._slow_writes = Tasks()
        self._slow_places = asyncio.Semaphore(_SLOW_WRITES_AT_ONCE)

    def schedule(self, writer: JournalWriter, urgent: bool) -> None:
        self._due[writer] = None
        if urgent:
            self._wake.set()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._lingered)

    def _lingered(self) -> None:
        if len(self._due) < _MANY_STREAMS:
            self._wake.set()
        else:
            self._timer = asyncio.get_running_loop().call_later(_MORE_LINGER_SECONDS, self._wake.set)

    async def offer(
        self,
        subject: Hashable,
        rows: Rows,
        on_commit: Callable[[], None] = lambda: None,
        after: JournalWriter | None = None,
    ) -> bool:
        """Try once to store the rows with the next commit, and with all that `after` has gathered.

        On false the caller must go another way: a check has failed, another offer is about the same subject,
        or the commit met an error. It may have gone through all the same, if only its reply was lost.
        """
        if not self._takes_offers or subject in self._offers:
            return False
        if after is not None:
            after.hurry()
        taken: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._offers[subject] = _Offer(rows, after, on_commit, taken)
        self._wake.set()
        return await taken

    async def commit_for_ever(self) -> None:
        try:
            while True:
                self._takes_offers = True
                await self._wake.wait()
                await self._commit_due()
        finally:
            self._turn_offers_away()
            await self._slow_writes.cancel()

    def _turn_offers_away(self) -> None:
        self._takes_offers = False
        while self._offers:
            self._offers.popitem()[1].settle(False)

    async def _commit_due(self) -> None:
        self._wake.clear()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        due, self._due = self._due, {}
        offers, self._offers = list(self._offers.values()), {}
        batches = [writer.take() for writer in due]
        wanted = [batch for batch in batches if batch.is_wanted and not batch.writer.slow_turn]
        try:
            is_done = await self._try_all(wanted, [offer for offer in offers if offer.is_wanted])
        finally:
            for offer in offers:
                offer.settle(False)
        if not is_done:
            # Runs wait for the database, but a request must hear of an outage.
            self._turn_offers_away()
            await self._insist(wanted)
        for batch in batches:
            if batch.writer.slow_turn:
                self._slow_writes.spawn(self._commit_apart(batch, batch.writer.slow_turn))
            else:
                batch.done.set()

    async def _try_all(self, batches: list[_Batch], offers: list[_Offer]) -> bool:
        try:
            written = await self._write([*batches, *offers])
        except Exception as error:
            log.debug("a commit failed, and its parts are tried again", error=str(error))
            return False
        for batch, is_written in zip(batches, written, strict=False):
            batch.settle(is_written, self._hub)
        for offer, is_written in zip(offers, written[len(batches) :], strict=True):
            offer.settle(is_written)
        return True

    async def _insist(self, batches: list[_Batch]) -> None:
        try:
            written = await until_available(lambda: self._write(batches), _is_outage)
        except Exception as error:
            if len(batches) > 1:
                # One run's bad or slow row must not fail the others.
                for batch in batches:
                    await self._insist([batch])
            elif is_timeout(error):
                log.warning("a run's write timed out, and goes on apart", job_id=batches[0].writer.job_id)
                batches[0].writer.slow_turn = asyncio.Lock()
            else:
                batches[0].writer.fail(error)
        else:
            for batch, is_written in zip(batches, written, strict=True):
                batch.settle(is_written, self._hub)

    async def _write(self, parts: Sequence[_Batch | _Offer]) -> list[bool]:
        if not parts:
            return []
        async with self._db.connection() as conn:
            return await write_each(conn, [part.rows for part in parts])

    async def _commit_apart(self, batch: _Batch, turn: asyncio.Lock) -> None:
        async def slowly() -> None:
            async with self._slow_places, self._db.transaction() as conn:
                await conn.execute(_SLOW_LIMITS, prepare=False)
                await jobs.hold(conn, batch.writer.job_id)
                is_written = await write(conn, batch.rows)
                assert is_written, "the fence is a batch's only check"

        async with turn:
            try:
                if batch.is_wanted:
                    await until_available(slowly, _is_outage)
                    batch.settle(True, self._hub)
            except Exception as error:
                batch.writer.fail(error)
            batch.done.set()
