"""Reading a run as it happens: from memory when it runs here, else from the log."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from uuid import UUID

import orjson
import psycopg

from threadkeep import wire
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import StateReader
from threadkeep.db.pool import Database, is_transient, until_available
from threadkeep.errors import Unavailable
from threadkeep.events import log
from threadkeep.events.feed import Watch
from threadkeep.events.log import Event
from threadkeep.runs import records
from threadkeep.runs.records import Run

# A notification can be lost without its connection noticing. This bounds the harm.
RECHECK_SECONDS = 20


@dataclass(frozen=True)
class Gap:
    """Events that the reader asked for can't be had."""

    reason: str


@dataclass(frozen=True)
class Ended:
    run: Run | None
    """None if it has been deleted."""


class RunFollower:
    """`watch` must be older than the reading of `run`, so that nothing falls between them."""

    def __init__(self, db: Database, watch: Watch, run: Run) -> None:
        self._db = db
        self._watch = watch
        self._thread_id = run.thread_id
        self._run_id = run.run_id
        self._run: Run | None = run

    async def wait(self) -> Run | None:
        """The finished run, or None if it has been deleted. Raises Unavailable when this process stops."""
        while self._run is not None and not self._run.finished:
            if self._watch.closed:
                raise Unavailable("This server is stopping. The run goes on; join it again.")
            await self._watch.wait(RECHECK_SECONDS)
            self._watch.take()
            await self._refresh()
        return self._run

    async def events(self, after: int, *, catch_up: bool) -> AsyncIterator[list[Event] | Gap | Ended]:
        """Everything past the id `after`, in order. It stops without `Ended` when this process does.

        `catch_up` is false only for a run that was created after the watch.
        """
        watch = self._watch
        watch.stale |= catch_up
        while True:
            must_read = await self._refresh()
            if self._run is None:
                yield Ended(None)
                return
            run = self._run
            offered = [event for event in watch.take() if event.run_id == run.run_id]
            if offered and run.events_after is None:
                watch.poke()
            elif run.events_after is not None:
                after = max(after, run.events_after)
                fresh = [event for event in offered if event.id > after]
                if fresh and fresh[0].id == after + 1 and fresh[-1].id == after + len(fresh):
                    after = fresh[-1].id
                    yield fresh
                elif fresh:
                    must_read = True
                if must_read or (run.last_event or 0) > after:
                    try:
                        while page := await self._read(run, after):
                            if page[0].id != after + 1:
                                yield Gap("expired")
                            after = page[-1].id
                            yield page
                    except psycopg.Error as error:
                        await self._back_off(error)
                        continue
                    if (run.last_event or 0) > after:
                        yield Gap("expired")
            if run.finished:
                yield Ended(run)
                return
            if watch.closed:
                return
            await watch.wait(RECHECK_SECONDS)

    async def _read(self, run: Run, after: int) -> list[Event]:
        if run.last_event is not None and after >= run.last_event:
            return []
        page = await log.read(self._db, run.thread_id, after, run.last_event)
        return [event for event in page if event.run_id == run.run_id]

    async def _refresh(self) -> bool:
        """Bring the run's record up to date. Returns whether the log may hold events that weren't offered."""
        watch = self._watch
        for run in watch.finished:
            if isinstance(run, Run) and run.run_id == self._run_id:
                self._run = run
        watch.finished.clear()
        stale, watch.stale = watch.stale, False
        if stale and self._run is not None and not self._run.finished:
            try:
                async with self._db.connection() as conn:
                    self._run = await records.find(conn, self._thread_id, self._run_id, brief=True)
            except psycopg.Error as error:
                await self._back_off(error)
                return False
        return stale

    async def _back_off(self, error: psycopg.Error) -> None:
        """Keep the reader's connection through an outage of the database."""
        if not is_transient(error):
            raise error
        if self._watch.closed:
            raise Unavailable("This server is stopping. The run goes on; join it again.")
        await asyncio.sleep(0.5)
        self._watch.poke()


class EventRenderer:
    """Gives packed events their messages back."""

    def __init__(self, db: Database, thread_id: UUID) -> None:
        self._states = StateReader(db.connection, thread_id)

    async def data(self, event: Event) -> bytes | None:
        """None if the messages have been pruned."""
        if event.unpack is not None:
            return event.unpack()
        if not event.packed:
            return event.data
        try:
            return wire.dumps(await until_available(lambda: self._states.unpack(orjson.loads(event.data))))
        except MessagesMissing:
            return None
