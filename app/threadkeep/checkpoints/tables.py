"""The checkpoint tables, and what is done to them wholesale."""

from uuid import UUID

from threadkeep.db.pool import Connection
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

_NAMES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_messages")


async def delete_thread(conn: Connection, thread_id: UUID | str) -> None:
    for name in _NAMES:
        await conn.execute(f"DELETE FROM {name} WHERE thread_id = %s", [str(thread_id)])


async def delete_last_run(conn: Connection, thread_id: UUID, run_id: UUID, messages_after: int) -> None:
    """Remove what the thread's latest run added."""
    params = {"thread": str(thread_id), "run": str(run_id), "after": messages_after}
    await conn.execute(
        """
        WITH gone AS (
            DELETE FROM checkpoints WHERE thread_id = %(thread)s AND metadata->>'run_id' = %(run)s
            RETURNING checkpoint_ns, checkpoint_id
        )
        DELETE FROM checkpoint_writes
        WHERE thread_id = %(thread)s
          AND (run_id::text = %(run)s OR (checkpoint_ns, checkpoint_id) IN (SELECT * FROM gone))
        """,
        params,
    )
    await _delete_unused_blobs(conn, thread_id)
    await conn.execute(
        "DELETE FROM checkpoint_messages WHERE thread_id = %(thread)s AND number > %(after)s", params
    )


async def _delete_unused_blobs(conn: Connection, thread_id: UUID | str) -> None:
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
