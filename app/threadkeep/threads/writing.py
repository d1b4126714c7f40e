"""The statements that write a thread's row, and the version by which a draft knows that it is unchanged."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Self
from uuid import UUID

from threadkeep.db import codec, rows
from threadkeep.db.pool import Connection, fetch_one
from threadkeep.db.rows import Change, Check, Row, Rows
from threadkeep.threads.records import COLUMNS, NewThread, Thread
from threadkeep.wire import Json, as_plain

# With the time, since a transaction's id can be given again after a failover.
_VERSION = "concat(threads.xmin, ' ', extract(epoch FROM threads.updated_at))"
_PLAIN = {
    "active_run": "uuid",
    "waiting_runs": "int",
    "holds_messages": "boolean",
    "rest_status": "text",
    "cut_short": "boolean",
    "graph_id": "text",
    "graph_version": "text",
    "checkpoint_id": "text",
    "last_event": "bigint",
    "ttl_minutes": "float8",
    "ttl_strategy": "text",
}
_JSON = {"metadata": "jsonb", "usage": "jsonb", "state": "json", "paused_with": "json"}
_TIMES = ("created_at", "updated_at", "state_updated_at")
_SEEN = f"""
    {_VERSION} AS version, octet_length(concat(threads.metadata, threads.state, threads.paused_with)) AS size
"""
EXPIRY = "now() + given.ttl_minutes * interval '1 minute'"

_AS_SEEN = Check(
    "thread_as_seen",
    {"thread_id": "uuid", "version": "text"},
    key=("thread_id",),
    holds=f"""EXISTS (
        SELECT FROM threads WHERE threads.thread_id = given.thread_id AND {_VERSION} = given.version
        FOR NO KEY UPDATE SKIP LOCKED
    )""",
)
_INSERT = Change(
    "new_thread",
    {"thread_id": "uuid", "owner": "text", "metadata": "jsonb", "temporary": "boolean"}
    | {"ttl_minutes": "float8", "ttl_strategy": "text"},
    key=("thread_id",),
    table="threads",
    sql=f"""new_thread AS (
        INSERT INTO threads (
            thread_id, owner, metadata, temporary, ttl_minutes, ttl_strategy, expires_at,
            created_at, updated_at
        )
        SELECT thread_id, owner, metadata, temporary, ttl_minutes, ttl_strategy, {EXPIRY},
            statement_timestamp(), statement_timestamp()
        FROM {{given}} AS given ON CONFLICT DO NOTHING RETURNING {COLUMNS}, {_SEEN}
    )""",
)
# A JSON column comes as text, which alone can hold U+0000, and as null if it is to stay as it is.
_SET = [f"{name} = given.{name}" for name in _PLAIN] + [
    f"{name} = CASE WHEN given.{name} IS NULL THEN threads.{name} "
    f"ELSE nullif(given.{name}, 'null')::{kind} END"
    for name, kind in _JSON.items()
]
_SAVE = Change(
    "saved_thread",
    {"thread_id": "uuid", **_PLAIN, **dict.fromkeys(_JSON, "text"), "changed": "bool", "moved": "bool"},
    key=("thread_id",),
    table="threads",
    sql=f"""saved_thread AS (
        UPDATE threads SET {", ".join(_SET)},
            updated_at = CASE WHEN changed THEN statement_timestamp() ELSE updated_at END,
            state_updated_at = CASE WHEN moved THEN statement_timestamp() ELSE state_updated_at END,
            expires_at = CASE WHEN changed THEN {EXPIRY} ELSE expires_at END
        FROM {{given}} AS given
        WHERE threads.thread_id = given.thread_id
          AND threads.thread_id = ANY(ARRAY(SELECT thread_id FROM {{given}}))
        RETURNING threads.thread_id, updated_at, state_updated_at, {_SEEN}
    )""",
)


@dataclass(frozen=True)
class Seen:
    """A thread's row at one moment."""

    thread: Thread
    version: str
    size: int

    def copy(self) -> Self:
        """It shares nothing with a graph or a caller, and holds what reading the row would give."""
        fields = vars(self.thread)
        plain = as_plain({name: fields[name] for name in _JSON})
        return type(self)(Thread(**fields | plain), self.version, self.size)


async def look_up(conn: Connection, thread_id: UUID) -> Seen | None:
    query = f"SELECT {COLUMNS}, {_VERSION} AS version FROM threads WHERE thread_id = %s"
    if row := await fetch_one(conn, query, [thread_id]):
        version = row.pop("version")
        return Seen(Thread(**row), version, 0)
    return None


def require_as_seen(batch: Rows, seen: Seen) -> None:
    """Takes the thread's lock too, unless that would mean waiting."""
    batch.add(_AS_SEEN, {"thread_id": seen.thread.thread_id, "version": seen.version})


def inserting(new: NewThread, then: Callable[[Seen], None]) -> Rows:
    """`then` isn't called if the thread exists."""

    def inserted(row: Row) -> None:
        version, size = row.pop("version"), row.pop("size")
        row |= {name: datetime.fromisoformat(row[name]) for name in _TIMES}
        row |= {"thread_id": new.thread_id, "ttl_minutes": new.ttl_minutes and float(new.ttl_minutes)}
        then(Seen(Thread(**row), version, size))

    batch = Rows()
    batch.change(_INSERT, vars(new), inserted)
    return batch


async def insert_if_absent(conn: Connection, new: NewThread) -> Thread | None:
    inserted: list[Seen] = []
    await rows.write(conn, inserting(new, inserted.append))
    return inserted[0].thread if inserted else None


def saving(thread: Thread, before: Json, then: Callable[[Seen], None]) -> Rows:
    """Stores the fields that were replaced since `before = dict(vars(thread))`.

    The row gets a new version even if none was, since the thread's runs or approvals may have changed.
    """
    fields = vars(thread)
    changed = {name for name, value in fields.items() if value is not before[name]}
    row = {name: fields[name] for name in ("thread_id", *_PLAIN)}
    row |= {name: codec.as_text(fields[name]) for name in changed & _JSON.keys()}
    # Nodes may finish beside one that pauses, which adds no checkpoint.
    moved = thread.checkpoint_id != before["checkpoint_id"] or (
        "state" in row and row["state"] != codec.as_text(before["state"])
    )

    def saved(returned: Row) -> None:
        thread.updated_at = datetime.fromisoformat(returned["updated_at"])
        thread.state_updated_at = datetime.fromisoformat(returned["state_updated_at"])
        then(Seen(thread, returned["version"], returned["size"]).copy())

    batch = Rows()
    batch.change(_SAVE, {**row, "changed": bool(changed), "moved": moved}, saved)
    return batch
