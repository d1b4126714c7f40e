"""Approvals across threads: what waits for a caller, and the record of the rest."""

from typing import Any
from uuid import UUID

from threadkeep.auth.caller import MAY_DECIDE, Caller, Grant
from threadkeep.db.pool import Connection, fetch_all, fetch_one
from threadkeep.threads.interrupts import COLUMNS, Approval


async def newest_first(
    conn: Connection, caller: Caller, grant: Grant, equal: dict[str, Any], limit: int, offset: int
) -> list[Approval]:
    """Those on the threads that the grant covers, and those that the caller's roles may decide.

    `equal` maps columns, which must not come from a caller, to the values that they must have.
    """
    params = {**equal, **caller.decider, "limit": limit, "offset": offset}
    conditions = [f"approvals.{column} = %({column})s" for column in equal]
    source = "approvals"
    if grant != Grant():
        source += " JOIN threads USING (thread_id)"
        conditions.append(f"({grant.sql(params, 'threads')} OR {MAY_DECIDE})")
    rows = await fetch_all(
        conn,
        f"""
        SELECT {COLUMNS} FROM {source} WHERE {" AND ".join(conditions) or "true"}
        ORDER BY approval_id DESC LIMIT %(limit)s OFFSET %(offset)s
        """,
        params,
    )
    return [Approval(**row) for row in rows]


async def waits_for(conn: Connection, caller: Caller, thread_id: UUID) -> bool:
    """Whether the thread has an approval pending that the caller's roles may decide."""
    query = f"SELECT 1 FROM approvals WHERE thread_id = %(thread)s AND status = 'pending' AND {MAY_DECIDE}"
    return await fetch_one(conn, query, {**caller.decider, "thread": thread_id}) is not None
