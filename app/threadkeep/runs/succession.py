"""A thread's runs in the order of their events."""

from dataclasses import dataclass
from uuid import UUID

from threadkeep.db.pool import Database
from threadkeep.runs import records
from threadkeep.runs.records import Run


@dataclass
class Place:
    """How far a reader of a whole thread has come."""

    event: int
    past_end: bool
    """Whether it also knows that a run ended with that event, if one did."""


async def next_run(db: Database, thread_id: UUID, place: Place) -> Run | None:
    """The first run that has started, and of which the reader hasn't seen everything."""
    async with db.connection() as conn:
        cursor = await conn.execute(
            """
            SELECT run_id FROM runs
            WHERE thread_id = %s AND (status = 'running' OR (last_event > events_after AND last_event >= %s))
            ORDER BY events_after LIMIT 1
            """,
            [thread_id, place.event + place.past_end],
        )
        row = await cursor.fetchone()
        return await records.find(conn, thread_id, row["run_id"], brief=True) if row else None
