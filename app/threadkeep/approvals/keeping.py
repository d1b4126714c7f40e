"""Keeps decisions on the record after their thread is deleted, and erases them."""

from uuid import UUID

from threadkeep.db.pool import Connection, Database
from threadkeep.errors import Conflict, NotFound


async def keep_decisions(conn: Connection, thread_id: UUID, seconds: float) -> None:
    """Call it before the thread is deleted, which takes its other approvals along."""
    await conn.execute(
        """
        UPDATE approvals
        SET deleted_thread_id = thread_id, thread_id = NULL, kept_until = now() + %s * interval '1 second'
        WHERE thread_id = %s AND status = 'decided'
        """,
        [seconds, thread_id],
    )


async def sweep(db: Database) -> None:
    await db.purge("approvals", "kept_until <= now()")


async def erase(db: Database, approval_id: int) -> None:
    """Raises NotFound, or Conflict while its thread exists: a call may still rest on it."""
    if await db.execute("DELETE FROM approvals WHERE approval_id = %s AND thread_id IS NULL", [approval_id]):
        return
    if row := await db.fetch_one("SELECT thread_id FROM approvals WHERE approval_id = %s", [approval_id]):
        raise Conflict(f"Approval {approval_id} belongs to thread {row['thread_id']}. Delete that first.")
    raise NotFound(f"Approval {approval_id} was not found.")


async def erase_many(db: Database, thread_id: UUID | None, requested_by: str | None) -> int:
    """Of those whose thread is deleted, the ones that meet each condition given. Returns how many."""
    return await db.execute(
        """
        DELETE FROM approvals WHERE kept_until IS NOT NULL
          AND deleted_thread_id = coalesce(%s, deleted_thread_id)
          AND requested_by IS NOT DISTINCT FROM coalesce(%s, requested_by)
        """,
        [thread_id, requested_by],
    )
