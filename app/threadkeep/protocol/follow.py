"""A thread's runs, one after another, for as long as someone listens."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from uuid import UUID

from threadkeep.db.pool import Database, until_available
from threadkeep.errors import Unavailable
from threadkeep.events.feed import Feed
from threadkeep.protocol import telling
from threadkeep.protocol.notices import STRIDE, Notice, seq_through
from threadkeep.runs.follow import RECHECK_SECONDS, Ended, EventRenderer, Gap, RunFollower
from threadkeep.runs.records import Run

_RUNS_AT_ONCE = 500


async def before_latest_run(db: Database, thread_id: UUID) -> int:
    """The `since` of a subscription that gives none. Clients subscribe only after they have started a run."""
    row = await db.fetch_one("SELECT max(events_after) FROM runs WHERE thread_id = %s", [thread_id])
    return seq_through((row and row["max"]) or 0)


class ThreadFollower:
    """`read_run` decides, run by run, whether the listener may listen. It gives None for a deleted run."""

    def __init__(
        self,
        db: Database,
        feed: Feed,
        thread_id: UUID,
        read_run: Callable[[UUID], Awaitable[Run | None]],
        cancelled_as: telling.Cancelled,
    ) -> None:
        self._db = db
        self._watch = feed.watch(thread_id)
        self._thread_id = thread_id
        self._read_run = read_run
        self._cancelled_as = cancelled_as
        self._position = 0
        self._untold: set[UUID] = set()

    async def notices(self, since: int) -> AsyncIterator[list[Notice] | Gap]:
        """Raises Unavailable when this process stops, and never ends otherwise."""
        watch = self._watch
        await until_available(partial(self._seek, since // STRIDE))
        while not watch.closed:
            watch.take()
            ready = await until_available(self._ready)
            for run_id in ready:
                async for item in self._run(run_id, since):
                    yield item
                self._untold.discard(run_id)
            if not ready:
                await watch.wait(RECHECK_SECONDS)
        raise _stopping()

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
                "untold": "{" + ",".join(map(str, self._untold)) + "}",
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

    async def _run(self, run_id: UUID, since: int) -> AsyncIterator[list[Notice] | Gap]:
        def fresh(notices: Iterable[Notice]) -> list[Notice]:
            return [notice for notice in notices if notice.seq is None or notice.seq > since]

        run = await until_available(partial(self._read_run, run_id))
        if run is None:
            yield list(telling.of_deletion(run_id, self._cancelled_as))
            return
        renderer = EventRenderer(self._db, self._thread_id)
        # An attempt's first event makes two notices, and `since` may lie between them.
        after = (since - 1) // STRIDE
        async for item in RunFollower(self._db, self._watch, run).events(after, catch_up=True):
            if isinstance(item, Gap):
                yield item
            elif not isinstance(item, Ended):
                yield fresh(telling.of_events(run, renderer, item))
            elif item.run is None or item.run.cancel_action == "rollback":
                yield list(telling.of_deletion(run_id, self._cancelled_as))
                return
            else:
                paused = item.run.status == "success" and await until_available(
                    partial(self._paused, item.run)
                )
                yield fresh(telling.of_end(item.run, self._cancelled_as, at_breakpoint=paused))
                return
        raise _stopping()

    async def _paused(self, run: Run) -> bool:
        """A breakpoint leaves no trace in the run's record, only in the thread's."""
        query = "SELECT FROM threads WHERE thread_id = %s AND last_event = %s AND paused_with IS NOT NULL"
        return await self._db.execute(query, [self._thread_id, run.last_event]) > 0


def _stopping() -> Unavailable:
    return Unavailable("This server is stopping. Runs go on; subscribe again.")
