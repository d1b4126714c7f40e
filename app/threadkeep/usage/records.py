"""The `model_calls` table: a row for each call. It refers to nothing, so it outlives threads and runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from threadkeep.db.pool import Connection, Database, fetch_one
from threadkeep.db.rows import Table
from threadkeep.usage.totals import Usage, added_up
from threadkeep.wire import Json

CALLS = Table(
    "model_calls",
    {
        "run_id": "uuid",
        "call_id": "uuid",
        "attempt": "integer",
        "thread_id": "uuid",
        "spender": "text",
        "graph_id": "text",
        "model": "text",
        "input_tokens": "bigint",
        "output_tokens": "bigint",
        "total_tokens": "bigint",
        "cached_tokens": "bigint",
        "usd": "numeric",
        "estimated": "boolean",
    },
    key=("run_id", "call_id"),
)

Dimension = Literal["user", "agent", "model", "day"]
_COLUMN_OF: dict[Dimension, str] = {
    "user": "spender",
    "agent": "graph_id",
    "model": "model",
    "day": "(created_at AT TIME ZONE 'UTC')::date",
}
_SUMS = """
    sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
    sum(total_tokens)::bigint AS total_tokens, sum(cached_tokens)::bigint AS cached_tokens,
    CASE WHEN count(usd) = count(*) THEN sum(usd)::float8 END AS usd,
    coalesce(sum(usd), 0)::float8 AS priced_usd, count(*) - count(usd) AS unpriced_calls,
    count(*) FILTER (WHERE estimated) AS estimated_calls
"""
_IN_WINDOW = "spender = %(user)s AND created_at > now() - %(seconds)s * interval '1 second'"


@dataclass(frozen=True)
class UsageQuery:
    by: list[Dimension]
    since: datetime | None = None
    until: datetime | None = None
    user: str | None = None
    agent: str | None = None
    model: str | None = None


async def report(db: Database, query: UsageQuery) -> list[Json]:
    """The oldest day first, and the dearest first within a day."""
    conditions = {
        "created_at >= %(since)s": query.since,
        "created_at < %(until)s": query.until,
        "spender = %(user)s": query.user,
        "graph_id = %(agent)s": query.agent,
        "model = %(model)s": query.model,
    }
    where = " AND ".join(["true", *(one for one, given in conditions.items() if given is not None)])
    by = list(dict.fromkeys(query.by))
    places = ", ".join(str(place + 1) for place in range(len(by)))
    return await db.fetch_all(
        f"""
        SELECT {", ".join(f'{_COLUMN_OF[name]} AS "{name}"' for name in by)},
            count(DISTINCT run_id) AS runs, count(*) AS calls, {_SUMS}
        FROM model_calls WHERE {where}
        GROUP BY {places} ORDER BY {"day," if "day" in by else ""} priced_usd DESC, {places}
        """,
        vars(query),
    )


async def before_attempt(db: Database, run_id: UUID, attempt: int) -> Usage:
    query = f"SELECT {_SUMS} FROM model_calls WHERE run_id = %s AND attempt < %s HAVING count(*) > 0"
    return added_up(await db.fetch_all(query, [run_id, attempt]))


async def spent_elsewhere(db: Database, user: str, seconds: float, run_id: UUID, attempt: int) -> float:
    """By the user in the last `seconds`, other than in this attempt."""
    [row] = await db.fetch_all(
        f"""
        SELECT coalesce(sum(usd), 0)::float8 AS usd FROM model_calls
        WHERE {_IN_WINDOW} AND (run_id, attempt) <> (%(run)s, %(attempt)s)
        """,
        {"user": user, "seconds": seconds, "run": run_id, "attempt": attempt},
    )
    return float(row["usd"])


async def seconds_until_below(conn: Connection, user: str, usd: float, seconds: float) -> float | None:
    """When the user's spending in the last `seconds` will be less than `usd`. None if it is already."""
    params: dict[str, Any] = {"user": user, "usd": usd, "seconds": seconds}
    row = await fetch_one(
        conn,
        f"""
        SELECT extract(epoch FROM created_at - now())::float8 + %(seconds)s AS seconds
        FROM (
            SELECT created_at, sum(usd) OVER (ORDER BY created_at DESC) AS from_then_on
            FROM model_calls WHERE {_IN_WINDOW}
        ) AS calls
        WHERE from_then_on >= %(usd)s::numeric ORDER BY created_at DESC LIMIT 1
        """,
        params,
    )
    return float(row["seconds"]) if row else None
