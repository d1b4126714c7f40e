"""Counts and pages the rows that a search matches, for any table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from psycopg.rows import DictRow

from threadkeep.db.pool import Database

T = TypeVar("T")


@dataclass(frozen=True)
class Page:
    limit: int
    offset: int
    sort_by: str = "created_at"
    """A column, which must never be a caller's own text."""
    ascending: bool = False


NO_PAGE = Page(0, 0)
"""Of a search that is only counted."""


@dataclass(frozen=True)
class Search(Generic[T]):
    """A search whose conditions are settled, those of access included."""

    db: Database
    source: str
    """What follows FROM, with its WHERE clause."""
    params: Mapping[str, Any]
    record: Callable[[DictRow], T]
    then_by: str
    """Columns that break ties, so that pages don't overlap."""
    columns: str = "*"

    async def count(self) -> int:
        [row] = await self.db.fetch_all(f"SELECT count(*) FROM {self.source}", self.params)
        return int(row["count"])

    async def page(self, page: Page) -> list[T]:
        order = f"{page.sort_by} {'ASC' if page.ascending else 'DESC'}, {self.then_by} LIMIT {page.limit:d}"
        query = f"SELECT {self.columns} FROM {self.source} ORDER BY {order} OFFSET {page.offset:d}"
        async with self.db.connection() as conn:
            # Not prepared: the best index depends on how common the values are.
            rows = await (await conn.execute(query, self.params, prepare=False, binary=True)).fetchall()
        return [self.record(row) for row in rows]
