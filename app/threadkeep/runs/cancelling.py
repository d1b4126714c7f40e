"""Cancelling many runs, on any number of threads."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from threadkeep.auth.caller import Grant
from threadkeep.db.pool import Database
from threadkeep.errors import NotFound
from threadkeep.runs import records
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.locking import Locks
from threadkeep.runs.records import CancelAction


@dataclass(frozen=True)
class Selection:
    grant: Grant
    statuses: Collection[str]
    thread_id: UUID | None
    run_ids: Collection[UUID] | None


async def cancel_all(db: Database, locks: Locks, runs: Runs, chosen: Selection, action: CancelAction) -> int:
    """Returns how many runs were cancelled."""
    params: dict[str, Any] = {**vars(chosen), "statuses": list(chosen.statuses)}
    rows = await db.fetch_all(
        f"""
        SELECT thread_id, array_agg(run_id) AS run_ids FROM runs JOIN threads USING (thread_id)
        WHERE runs.status IN ('pending', 'running') AND runs.status = ANY(%(statuses)s::text[])
          AND thread_id = coalesce(%(thread_id)s, thread_id) AND {chosen.grant.sql(params, "threads")}
          AND (%(run_ids)s::uuid[] IS NULL OR run_id = ANY(%(run_ids)s::uuid[]))
        GROUP BY thread_id
        """,
        params,
    )
    cancelled = 0
    for row in rows:
        with suppress(NotFound):
            async with locks.thread(row["thread_id"], chosen.grant) as locked:
                # Newest first, so that cancelling one doesn't start the next.
                for run in await records.unfinished(locked.conn, row["thread_id"]):
                    if run.run_id in row["run_ids"] and run.status in chosen.statuses:
                        await runs.cancel(locked, run, action, "requested")
                        cancelled += 1
    return cancelled
