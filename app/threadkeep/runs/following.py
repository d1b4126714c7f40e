"""Follows a run, or all of a thread's runs: from memory when they run here, else from the event log."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

import orjson
import psycopg

from threadkeep import wire
from threadkeep.checkpoints.messages import MessagesMissing
from threadkeep.checkpoints.packing import Packed, StateReader
from threadkeep.db import codec
from threadkeep.db.pool import Database, until_available
from threadkeep.errors import Unavailable
from threadkeep.events import log
from threadkeep.events.feed import Watch
from threadkeep.events.log import Event
from threadkeep.runs import records
from threadkeep.runs.records import Run
from threadkeep.threads.records import is_paused_at

T = TypeVar("T")

_STOPPING = "This server is stopping. The run goes on; join it again."
_RUNS_AT_ONCE = 500


class Gap:
    """Events that the reader asked for have expired."""


@dataclass(frozen=True)
class Ended:
    run: Run | None
    """None if it has been deleted."""


def is_a_question(event: Event) -> bool:
    """Whether a running tool asks something with it. Only a run with the stream mode `custom` logs that."""
    return event.name == "custom" and event.data.startswith(b'{"type":"question"')


class RunFollower:
    """`watch` must be older than the reading of `run`, so that nothing falls between them."""

    def __init__(self, db: Database, watch: Watch, run: Run, *, is_new: bool = False) -> None:
        self.run = run
        """As it was when first read."""
        self.is_new = is_new
        """Whether the run was created after the watch, which has then heard of all its events."""
        self._db = db
        self._watch = watch
        self._latest: Run | None = run
        self._states = StateReader(db.connection, run.thread_id)

    async def wait(self) -> Run | None:
        """The finished run, or None if it has been deleted. Raises Unavailable when this process stops."""
        while self._latest is not None and not self._latest.finished:
            if self._watch.closed:
                raise Unavailable(_STOPPING)
            await self._watch.wait()
            self._watch.take()
            await self._refresh()
        return self._latest

    async def events(self, after: int) -> AsyncIterator[list[Event] | Gap | Ended]:
        """Everything past the id `after`, in order. Raises Unavailable when this process stops."""
        watch = self._watch
        watch.stale |= not self.is_new
        while True:
            must_read = await self._refresh()
            if self._latest is None:
                yield Ended(None)
                return
            run = self._latest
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
                    while page := await self._patiently(partial(self._read, run, after)):
                        if page[0].id != after + 1:
                            yield Gap()
                        after = page[-1].id
                        yield page
                    if (run.last_event or 0) > after:
                        yield Gap()
            if run.finished:
                yield Ended(run)
                return
            if watch.closed:
                raise Unavailable(_STOPPING)
            await watch.wait()

    async def events_and_silences(
        self, after: int, seconds: float
    ) -> AsyncGenerator[list[Event] | Gap | Ended, None]:
        """As `events`, with an empty list whenever nothing has come for so long. Close it when done."""
        items = self.events(after)
        while True:
            coming = asyncio.ensure_future(anext(items, None))
            try:
                while not (await asyncio.wait([coming], timeout=seconds))[0]:
                    yield []
            finally:
                coming.cancel()
            if (item := coming.result()) is None:
                return
            yield item

    async def data(self, event: Event) -> bytes | None:
        """The event's JSON, with the messages that it refers to. None if those have been pruned."""
        if event.unpack is not None:
            return event.unpack()
        if not event.packed:
            return event.data
        try:
            return wire.dumps(await self.unpack(orjson.loads(event.data)))
        except MessagesMissing:
            return None

    async def unpack(self, state: Packed) -> Any:
        """Raises MessagesMissing."""
        return await until_available(lambda: self._states.unpack(state))

    async def was_deleted(self) -> bool:
        return await until_available(self._find) is None

    async def left_thread_paused(self, ended: Run) -> bool:
        """A breakpoint leaves no trace in the run's record, only in the thread's."""
        return await until_available(lambda: is_paused_at(self._db, ended.thread_id, ended.last_event))

    async def _read(self, run: Run, after: int) -> list[Event]:
        if run.last_event is not None and after >= run.last_event:
            return []
        page = await log.read(self._db, run.thread_id, after, run.last_event)
        return [event for event in page if event.run_id == run.run_id]

    async def _refresh(self) -> bool:
        """Bring the run's record up to date. Returns whether the log may hold events that weren't offered."""
        watch = self._watch
        for run in watch.finished:
            if isinstance(run, Run) and run.run_id == self.run.run_id:
                # Readers on other processes find such a run gone, and those here must hear the same.
                self._latest = None if run.cancel_action == "rollback" else run
        watch.finished.clear()
        stale, watch.stale = watch.stale, False
        if stale and self._latest is not None and not self._latest.finished:
            self._latest = await self._patiently(self._find)
        return stale

    async def _find(self) -> Run | None:
        async with self._db.connection() as conn:
            return await records.find(conn, self.run.thread_id, self.run.run_id, brief=True)

    async def _patiently(self, read: Callable[[], Awaitable[T]]) -> T:
        """Keep the reader's connection through an outage of the database, unless this process is stopping."""

        async def once() -> T:
            try:
                return await read()
            except psycopg.OperationalError:
                if self._watch.closed:
                    raise Unavailable(_STOPPING) from None
                raise

        return await until_available(once)


@dataclass
class ThreadFollower:
    """`read_run` decides, run by run, whether the reader may go on. It gives None for a deleted run."""

    _db: Database
    _watch: Watch
    _thread_id: UUID
    _read_run: Callable[[UUID], Awaitable[Run | None]]
    _position = 0
    _untold: set[UUID] = field(default_factory=set)

    async def before_latest_run(self) -> int:
        """The id of the last event before those of the thread's latest run."""
        [row] = await self._db.fetch_all(
            "SELECT max(events_after) FROM runs WHERE thread_id = %s", [self._thread_id]
        )
        return row["max"] or 0

    async def runs(self, from_event: int) -> AsyncIterator[RunFollower | UUID | None]:
        """The runs with anything to tell from this event on, in the order of the log, and those to come.

        A deleted run is given as its id. None says that the reader has caught up, and comes again when
        the thread changes. Raises Unavailable when this process stops, and never ends otherwise.
        """
        watch = self._watch
        await until_available(partial(self._seek, from_event))
        while not watch.closed:
            watch.take()
            ready = await until_available(self._ready)
            for run_id in ready:
                run = await until_available(partial(self._read_run, run_id))
                yield run_id if run is None else RunFollower(self._db, watch, run)
                self._untold.discard(run_id)
            if not ready:
                yield None
                await watch.wait()
        raise Unavailable("This server is stopping. Runs go on; subscribe again.")

    async def _seek(self, event_id: int) -> None:
        """Find the runs that have anything to tell from this event on."""
        row = await self._db.fetch_one(
            """
            SELECT coalesce(max(position) FILTER (WHERE events_after IS NOT NULL), 0) AS position,
                array_agg(run_id) FILTER (
                    WHERE status IN ('pending', 'running')
                       OR last_event >= %(event)s::bigint AND last_event > events_after
                ) AS untold
            FROM runs WHERE thread_id = %(thread_id)s
            """,
            {"thread_id": self._thread_id, "event": event_id},
        )
        assert row is not None
        # The last run that was dispatched counts too: it may have been cancelled before its first event.
        self._position, self._untold = row["position"] - 1, set(row["untold"] or ())

    async def _ready(self) -> list[UUID]:
        """The runs that can be told now, in the order of the log."""
        rows = await self._db.fetch_all(
            """
            SELECT run_id, position, events_after, status IN ('pending', 'running') AS open FROM (
                (SELECT * FROM runs WHERE thread_id = %(thread_id)s AND position > %(position)s::bigint
                 ORDER BY position LIMIT %(limit)s::int)
                UNION ALL
                SELECT * FROM runs WHERE run_id = ANY(%(untold)s::uuid[]) AND position <= %(position)s::bigint
            ) AS runs ORDER BY position
            """,
            {
                "thread_id": self._thread_id,
                "position": self._position,
                "limit": _RUNS_AT_ONCE,
                "untold": codec.as_array(self._untold),
            },
        )
        deleted = self._untold - {row["run_id"] for row in rows}
        self._untold |= {row["run_id"] for row in rows}
        self._position = max([self._position, *(row["position"] for row in rows)])
        # A run that never started is told after those ahead of it: clients take any end for the end of all.
        places: dict[UUID, int] = {}
        place = 0
        for row in rows:
            if row["events_after"] is not None or not row["open"]:
                place = places[row["run_id"]] = place if row["events_after"] is None else row["events_after"]
        return [*deleted, *sorted(places, key=places.__getitem__)]
