"""Deletes what has outlived its time."""

from contextlib import suppress

from threadkeep.db.pool import Database
from threadkeep.errors import NotFound
from threadkeep.events import log
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.locking import Locks

_EVENT_BATCHES_AT_ONCE = 2000
_THREADS_AT_ONCE = 1000


class Retention:
    def __init__(self, db: Database, locks: Locks, runs: Runs, event_seconds: float) -> None:
        self._db = db
        self._locks = locks
        self._runs = runs
        self._event_seconds = event_seconds

    async def sweep(self) -> None:
        while (
            await log.expire(self._db, self._event_seconds, _EVENT_BATCHES_AT_ONCE) == _EVENT_BATCHES_AT_ONCE
        ):
            pass
        rows = await self._db.fetch_all(
            "SELECT thread_id, updated_at FROM threads WHERE expires_at <= now() AND status <> 'busy' "
            "ORDER BY expires_at LIMIT %s",
            [_THREADS_AT_ONCE],
        )
        for row in rows:
            with suppress(NotFound):
                async with self._locks.thread(row["thread_id"]) as locked:
                    # Any change since the search has started its time afresh.
                    if (
                        locked.thread.updated_at == row["updated_at"]
                        and locked.thread.ttl_strategy == "delete"
                    ):
                        await self._runs.delete_thread(locked)
