"""The `events` table. Ids count up within a thread, without holes; one row holds a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database
from threadkeep.db.rows import Rows, Table

_TABLE = Table(
    "events",
    {"thread_id": "uuid", "last_id": "bigint", "first_id": "bigint", "run_id": "uuid"},
    key=("thread_id", "last_id"),
    blob_column="batch",
)
_BATCHES_PER_READ = 16


@dataclass(slots=True)
class Event:
    id: int
    run_id: UUID
    name: str
    data: bytes
    """JSON."""
    packed: bool = False
    """Whether `data` is a packed state, which refers to the thread's stored messages and parts."""
    unpack: Callable[[], bytes] | None = None
    """On the process that wrote a packed event: its whole JSON, without a read."""
    held_bytes: int = 0
    """What `unpack` keeps in memory."""


def add_batch(rows: Rows, thread_id: UUID, events: list[Event]) -> None:
    """A batch is zlib-compressed lines of `name TAB packed TAB data`."""
    text = b"\n".join([b"%b\t%d\t%b" % (event.name.encode(), event.packed, event.data) for event in events])
    row = {
        "thread_id": thread_id,
        "last_id": events[-1].id,
        "first_id": events[0].id,
        "run_id": events[0].run_id,
    }
    rows.add(_TABLE, row, codec.compress(text))


async def read(db: Database, thread_id: UUID, after: int, until: int | None = None) -> list[Event]:
    """The next page of events. It starts later than `after + 1` only if events have expired."""
    rows = await db.fetch_all(
        """
        SELECT first_id, run_id, batch FROM events
        WHERE thread_id = %s AND last_id > %s::bigint AND last_id <= %s::bigint
        ORDER BY last_id LIMIT %s::int
        """,
        [thread_id, after, 2**63 - 1 if until is None else until, _BATCHES_PER_READ],
    )
    events: list[Event] = []
    for row in rows:
        if events and row["first_id"] != events[-1].id + 1:
            break
        for event_id, line in enumerate(codec.decompress(row["batch"]).split(b"\n"), row["first_id"]):
            if event_id > after:
                name, packed, data = line.split(b"\t", 2)
                events.append(Event(event_id, row["run_id"], name.decode(), data, packed == b"1"))
    return events


def last_id_sql(thread_id: str) -> str:
    """SQL for the id of a thread's last stored event, given SQL for the thread's id."""
    return f"(SELECT max(last_id) FROM events WHERE events.thread_id = {thread_id})"


async def delete(conn: Connection, thread_id: UUID, run_id: UUID | None = None) -> None:
    await conn.execute(
        "DELETE FROM events WHERE thread_id = %s AND run_id = coalesce(%s, run_id)", [thread_id, run_id]
    )


async def expire(db: Database, seconds: float, limit: int) -> int:
    """Delete old batches, except those of threads that are running: their next id depends on them."""
    return await db.execute(
        """
        DELETE FROM events WHERE (thread_id, last_id) IN (
            SELECT thread_id, last_id FROM events JOIN threads USING (thread_id)
            WHERE events.created_at < now() - make_interval(secs => %s)
              AND active_run IS DISTINCT FROM run_id
            ORDER BY events.created_at LIMIT %s FOR UPDATE OF events SKIP LOCKED
        )
        """,
        [seconds, limit],
    )
