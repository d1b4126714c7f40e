"""Deletes the events and threads that have outlived their time, or that a caller asks to have pruned."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from uuid import UUID

from threadkeep.approvals.records import pending_on, pending_sql
from threadkeep.checkpoints.savers import Savers
from threadkeep.events import log
from threadkeep.runs.lifecycle import Runs
from threadkeep.threads.locking import Locked

_EVENT_BATCHES_AT_ONCE = 2000
_EXPIRED = f"""
    SELECT thread_id, updated_at FROM threads
    WHERE expires_at <= now() AND status <> 'busy'
      AND (ttl_strategy = 'keep_latest' OR NOT EXISTS ({pending_sql("threads.thread_id")}))
    ORDER BY expires_at LIMIT %s OFFSET %s
"""


@dataclass(frozen=True)
class Retention:
    runs: Runs
    savers: Savers
    event_seconds: float
    threads_at_once: int

    async def sweep_events(self) -> None:
        while (
            await log.expire(self.runs.db, self.event_seconds, _EVENT_BATCHES_AT_ONCE)
            == _EVENT_BATCHES_AT_ONCE
        ):
            pass

    async def sweep_threads(self) -> None:
        spared = 0
        while rows := await self.runs.db.fetch_all(_EXPIRED, [self.threads_at_once, spared]):
            due = {row["thread_id"]: row["updated_at"] for row in rows}
            await self.runs.locks.each(list(due), partial(self._expire, due))
            spared += len(due)

    async def prune_if_at_rest(self, locked: Locked, strategy: str | None) -> bool:
        """Returns false for a thread that is busy, or whose deletion would take a pending approval along."""
        thread = locked.thread
        if thread.has_unfinished_runs:
            return False
        if strategy == "keep_latest":
            await self.savers.in_transaction(locked.conn).aprune([str(thread.thread_id)], keep=thread.state)
        elif await pending_on(locked):
            return False
        else:
            await self.runs.delete_thread(locked)
        return True

    async def _expire(self, due: dict[UUID, datetime], locked: Locked) -> None:
        """Takes the thread out of `due` if it is pruned."""
        thread = locked.thread
        # Any change since the search has started its time afresh, and the next one will again.
        if thread.updated_at == due[thread.thread_id] and await self.prune_if_at_rest(
            locked, thread.ttl_strategy
        ):
            await locked.conn.execute(
                "UPDATE threads SET expires_at = NULL WHERE thread_id = %s", [thread.thread_id]
            )
            del due[thread.thread_id]
