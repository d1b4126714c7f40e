"""The checkpoint tables, and the SQL that copies, deletes and rolls back their rows."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from threadkeep.checkpoints import parts
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.db.rows import Table

_PLACE = {"thread_id": "text", "checkpoint_ns": "text"}

CHECKPOINTS = Table(
    "checkpoints",
    {
        **_PLACE,
        "checkpoint_id": "text",
        "parent_checkpoint_id": "text",
        "checkpoint": "jsonb",
        "metadata": "jsonb",
    },
    key=(*_PLACE, "checkpoint_id"),
    on_conflict="DO UPDATE SET checkpoint = EXCLUDED.checkpoint, metadata = EXCLUDED.metadata",
    replaces=lambda row: True,
)
BLOBS = Table(
    "checkpoint_blobs",
    {**_PLACE, "channel": "text", "version": "text", "type": "text"},
    key=(*_PLACE, "channel", "version"),
    blob_column="blob",
)
# A negative index marks a task's error, interrupt or answers, of which the latest counts.
WRITES = Table(
    "checkpoint_writes",
    {
        **_PLACE,
        "checkpoint_id": "text",
        "task_id": "text",
        "task_path": "text",
        "idx": "int",
        "channel": "text",
        "type": "text",
        "run_id": "uuid",
    },
    key=(*_PLACE, "checkpoint_id", "task_id", "idx"),
    blob_column="blob",
    on_conflict="""
        DO UPDATE SET channel = EXCLUDED.channel, type = EXCLUDED.type, blob = EXCLUDED.blob
        WHERE EXCLUDED.idx < 0
    """,
    replaces=lambda row: row["idx"] < 0,
)
STOPPED_TEXT_INDEX = 2**31 - 1
"""Marks the write that holds what a model had written when its run was stopped."""

_NAMES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_messages", "checkpoint_parts")


async def delete_thread(conn: Connection, thread_id: UUID | str) -> None:
    for name in _NAMES:
        await conn.execute(f"DELETE FROM {name} WHERE thread_id = %s", [str(thread_id)])


async def copy_thread(conn: Connection, source: str, target: str) -> None:
    params = {"source": str(source), "target": str(target)}
    for name in _NAMES:
        await conn.execute(
            f"""
            INSERT INTO {name} SELECT copied.*
            FROM {name} AS t,
                jsonb_populate_record(t, jsonb_build_object('thread_id', %(target)s::text)) copied
            WHERE t.thread_id = %(source)s
            """,
            params,
        )
    await conn.execute(
        """
        UPDATE checkpoints SET metadata = metadata || jsonb_build_object('thread_id', thread_id)
        WHERE thread_id = %(target)s AND metadata ? 'thread_id'
        """,
        params,
    )


async def delete_runs(conn: Connection, run_ids: Sequence[UUID | str], thread_id: UUID | None = None) -> None:
    """Remove what these runs added, but for messages and parts. Without a thread it reads all threads'."""
    within = "thread_id = %(thread)s" if thread_id else "true"
    rows = await fetch_all(
        conn,
        f"""
        WITH gone AS (
            DELETE FROM checkpoints WHERE {within} AND metadata->>'run_id' = ANY(%(runs)s::text[])
            RETURNING thread_id, checkpoint_ns, checkpoint_id
        ), writes AS (
            DELETE FROM checkpoint_writes WHERE {within} AND (
                run_id::text = ANY(%(runs)s::text[])
                OR (thread_id, checkpoint_ns, checkpoint_id) IN (TABLE gone)
            )
        )
        SELECT DISTINCT thread_id FROM gone
        """,
        {"runs": [str(run_id) for run_id in run_ids], "thread": str(thread_id)},
    )
    for one in [thread_id] if thread_id else [row["thread_id"] for row in rows]:
        await delete_unused_blobs(conn, one)


async def delete_last_run(conn: Connection, thread_id: UUID, run_id: UUID, messages_after: int) -> None:
    """Remove all that the thread's latest run added."""
    await delete_runs(conn, [run_id], thread_id)
    await conn.execute(
        "DELETE FROM checkpoint_messages WHERE thread_id = %s AND number > %s",
        [str(thread_id), messages_after],
    )
    await parts.delete_unused(conn, thread_id, added_by=run_id)


async def delete_unused_blobs(conn: Connection, thread_id: UUID | str) -> None:
    await conn.execute(
        """
        DELETE FROM checkpoint_blobs
        WHERE thread_id = %(thread)s AND (checkpoint_ns, channel, version) IN (
            SELECT checkpoint_ns, channel, version FROM checkpoint_blobs WHERE thread_id = %(thread)s
            EXCEPT
            SELECT checkpoint_ns, key, value FROM checkpoints, jsonb_each_text(checkpoint->'channel_versions')
            WHERE thread_id = %(thread)s
        )
        """,
        {"thread": str(thread_id)},
    )


async def has_checkpoint(conn: Connection, thread_id: UUID, checkpoint: Mapping[str, Any]) -> bool:
    found = await conn.execute(
        "SELECT FROM checkpoints WHERE thread_id = %s AND checkpoint_ns = %s AND checkpoint_id = %s",
        [str(thread_id), checkpoint.get("checkpoint_ns", ""), checkpoint["checkpoint_id"]],
    )
    return found.rowcount == 1


async def follows_step(conn: Connection, thread_id: UUID, checkpoint_id: str, step: str) -> bool:
    """Whether the root graph came to this checkpoint by way of running the step from that one to its end."""
    found = await conn.execute(
        """
        WITH RECURSIVE root AS NOT MATERIALIZED (
            SELECT checkpoint_id AS id, parent_checkpoint_id AS parent, metadata->>'source' AS source
            FROM checkpoints WHERE thread_id = %(thread)s AND checkpoint_ns = ''
        ), line AS (
            SELECT * FROM root WHERE id = %(id)s
            UNION ALL
            SELECT root.* FROM root JOIN line ON root.id = line.parent AND line.parent > %(step)s
        )
        SELECT FROM line WHERE parent = %(step)s AND source = 'loop'
        """,
        {"thread": str(thread_id), "id": checkpoint_id, "step": step},
    )
    return found.rowcount > 0


async def root_if_latest(conn: Connection, thread_id: UUID, checkpoint: Mapping[str, Any]) -> str | None:
    """The root graph's checkpoint under which a subgraph runs, if this is the subgraph's latest."""
    rows = await fetch_all(
        conn,
        """
        SELECT checkpoint_id, metadata->'parents'->>'' AS root FROM checkpoints
        WHERE thread_id = %s AND checkpoint_ns = %s ORDER BY checkpoint_id DESC LIMIT 1
        """,
        [str(thread_id), checkpoint["checkpoint_ns"]],
    )
    return next((row["root"] for row in rows if row["checkpoint_id"] == checkpoint["checkpoint_id"]), None)


async def delete_stopped_text(conn: Connection, thread_id: UUID, checkpoint_id: str) -> None:
    await conn.execute(
        """
        DELETE FROM checkpoint_writes
        WHERE thread_id = %s AND checkpoint_ns = '' AND checkpoint_id = %s AND idx = %s
        """,
        [str(thread_id), checkpoint_id, STOPPED_TEXT_INDEX],
    )


async def undo_last_write(conn: Connection, thread_id: UUID, run_id: UUID) -> bool:
    """Remove the run's writes on the latest checkpoint, else that checkpoint if it is the run's.

    Returns whether there was anything to remove.
    """
    latest = """
        thread_id = %(thread)s AND checkpoint_ns = '' AND checkpoint_id = (
            SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = %(thread)s AND checkpoint_ns = ''
        )
    """
    params = {"thread": str(thread_id), "run": str(run_id)}
    for table, writer in (("checkpoint_writes", "run_id::text"), ("checkpoints", "metadata->>'run_id'")):
        if (
            await conn.execute(f"DELETE FROM {table} WHERE {latest} AND {writer} = %(run)s", params)
        ).rowcount:
            return True
    return False
