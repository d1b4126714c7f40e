"""Finding threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from threadkeep.auth.caller import Grant
from threadkeep.db import codec
from threadkeep.db.pool import Database
from threadkeep.threads.records import COLUMNS, Thread, ThreadStatus

SortKey = Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"]

# jsonb can't hold U+0000, and one thread that has it must not fail everybody's search.
_VALUES = r"replace(state::text, '\u0000', '\ufffd')::jsonb -> 'rest'"


@dataclass(frozen=True)
class Filter:
    grant: Grant
    metadata: dict[str, Any] | None = None
    values: dict[str, Any] | None = None
    status: ThreadStatus | None = None
    ids: Sequence[UUID] | None = None

    def sql(self, params: dict[str, Any]) -> str:
        params.update(
            metadata=codec.as_jsonb(self.metadata),
            values=codec.as_jsonb(self.values),
            status=self.status,
            ids=self.ids,
        )
        conditions = {
            "NOT temporary": True,
            self.grant.sql(params, "threads"): True,
            "metadata @> %(metadata)s": self.metadata,
            f"{_VALUES} @> %(values)s": self.values,
            "status = %(status)s": self.status,
            "thread_id = ANY(%(ids)s::uuid[])": self.ids is not None,
        }
        return " AND ".join(condition for condition, wanted in conditions.items() if wanted)


async def search(
    db: Database, where: Filter, sort_by: SortKey, ascending: bool, limit: int, offset: int
) -> list[Thread]:
    params: dict[str, Any] = {"limit": limit, "offset": offset}
    direction = "ASC" if ascending else "DESC"
    column = sort_by.removeprefix("state_")
    order = ", ".join(f"{name} {direction}" for name in dict.fromkeys([column, "created_at", "thread_id"]))
    query = f"""
        SELECT {COLUMNS} FROM threads WHERE {where.sql(params)}
        ORDER BY {order} LIMIT %(limit)s OFFSET %(offset)s
    """
    async with db.connection() as conn:
        # Not prepared: the best index depends on how common the values are.
        cursor = await conn.execute(query, params, prepare=False, binary=True)
        return [Thread(**row) for row in await cursor.fetchall()]


async def ids(db: Database, where: Filter) -> list[UUID]:
    params: dict[str, Any] = {}
    rows = await db.fetch_all(f"SELECT thread_id FROM threads WHERE {where.sql(params)}", params)
    return [row["thread_id"] for row in rows]


async def count(db: Database, where: Filter) -> int:
    params: dict[str, Any] = {}
    [row] = await db.fetch_all(f"SELECT count(*) FROM threads WHERE {where.sql(params)}", params)
    return int(row["count"])
