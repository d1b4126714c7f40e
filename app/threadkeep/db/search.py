"""Counts and pages the rows that a search matches, for any table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from psycopg.rows import DictRow

from threadkeep.db.pool import Database


@dataclass(frozen=True)
class Page:
    limit: int
    offset: int
    sort_by: str = "created_at"
    """A column, which must never be a caller's own text."""
    ascending: bool = False


@dataclass(frozen=True)
class Search:
    source: str
    """What follows FROM, with its WHERE clause."""
    params: Mapping[str, Any]

    async def count(self, db: Database) -> int:
        [row] = await db.fetch_all(f"SELECT count(*) FROM {self.source}", self.params)
        return int(row["count"])

    async def rows(self, db: Database, columns: str, page: Page, then_by: str) -> list[DictRow]:
        """`then_by` breaks ties, so that pages don't overlap."""
        order = f"{page.sort_by} {'ASC' if page.ascending else 'DESC'}, {then_by} LIMIT {page.limit:d}"
        query = f"SELECT {columns} FROM {self.source} ORDER BY {order} OFFSET {page.offset:d}"
        async with db.connection() as conn:
            # Not prepared: the best index depends on how common the values are.
            return await (await conn.execute(query, self.params, prepare=False, binary=True)).fetchall()
