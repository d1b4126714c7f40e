"""Deletes what has outlived its time, or what a caller asks to have pruned."""

from contextlib import suppress

from threadkeep.checkpoints.packing import all_spans
from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import Database
from threadkeep.errors import NotFound
from threadkeep.events import log
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.locking import Locked, Locks
from threadkeep.settings.project import ThreadTtl

_EVENT_BATCHES_AT_ONCE = 2000
_EXPIRED = """
    SELECT thread_id, updated_at FROM threads
    WHERE expires_at <= now() AND status <> 'busy' AND (ttl_strategy = 'keep_latest' OR NOT EXISTS (
        SELECT FROM approvals WHERE approvals.thread_id = threads.thread_id AND approvals.status = 'pending'
    ))
    ORDER BY expires_at LIMIT %s
"""


class Retention:
    def __init__(
        self,
        db: Database,
        locks: Locks,
        runs: Runs,
        checkpoints: Savers,
        event_seconds: float,
        ttl: ThreadTtl,
    ) -> None:
        self._db = db
        self._locks = locks
        self._runs = runs
        self._checkpoints = checkpoints
        self._event_seconds = event_seconds
        self._threads_at_once = ttl.sweep_limit

    async def sweep(self) -> None:
        while (
            await log.expire(self._db, self._event_seconds, _EVENT_BATCHES_AT_ONCE) == _EVENT_BATCHES_AT_ONCE
        ):
            pass
        while await self._expire_threads() == self._threads_at_once:
            pass

    async def prune_if_at_rest(self, locked: Locked, strategy: str | None) -> bool:
        """Returns false for a thread that is busy, or whose deletion would take a pending approval along."""
        thread = locked.thread
        if thread.status == "busy":
            return False
        if strategy == "keep_latest":
            await self._checkpoints.in_transaction(locked.conn).aprune(
                [str(thread.thread_id)], keep_messages=all_spans(thread.state) if thread.state else None
            )
        elif await locked.pending_approvals():
            return False
        else:
            await self._runs.delete_thread(locked)
        return True

    async def _expire_threads(self) -> int:
        pruned = 0
        for row in await self._db.fetch_all(_EXPIRED, [self._threads_at_once]):
            with suppress(NotFound):
                async with self._locks.thread(row["thread_id"]) as locked:
                    # Any change since the search has started its time afresh, and the next one will again.
                    if locked.thread.updated_at == row["updated_at"] and await self.prune_if_at_rest(
                        locked, locked.thread.ttl_strategy
                    ):
                        query = "UPDATE threads SET expires_at = NULL WHERE thread_id = %s"
                        await locked.conn.execute(query, [row["thread_id"]])
                        pruned += 1
        return pruned
