"""LangGraph's Postgres store on our connections, with two of its faults mended."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
from langgraph.store.base import Result, SearchOp, TTLConfig
from langgraph.store.postgres.aio import AsyncPostgresStore
from langgraph.store.postgres.base import PostgresIndexConfig
from psycopg.rows import DictRow

_Connect = Callable[[], AbstractAsyncContextManager[psycopg.AsyncConnection[DictRow]]]

_COMPARISONS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}


@dataclass
class _LateCursor:
    """Takes its connection at the first query. The stock store holds one while it waits for embeddings."""

    _stack: AsyncExitStack
    _connect: _Connect
    _conn: psycopg.AsyncConnection[DictRow] | None = None

    async def execute(self, query: str, params: Any) -> None:
        if self._conn is None:
            self._conn = await self._stack.enter_async_context(self._connect())
        # Not prepared: only a plan that sees the namespace can use the index on it.
        self._result = await self._conn.execute(query, params, binary=True, prepare=False)

    async def fetchall(self) -> list[DictRow]:
        return await self._result.fetchall()


class StockStore(AsyncPostgresStore):
    """Use only `abatch`. The rest share one queue, where a slow or bad request harms its neighbours."""

    def __init__(
        self, pool: Any, connect: _Connect, ttl: TTLConfig, index: PostgresIndexConfig | None
    ) -> None:
        super().__init__(pool, index=index, ttl=ttl)
        self._connect = connect

    def _ensure_task(self) -> None:
        """Nothing is queued, so no task has to serve the queue."""

    @asynccontextmanager
    async def _cursor(self, *, pipeline: bool = False) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            yield _LateCursor(stack, self._connect)

    async def _batch_search_ops(
        self, search_ops: Sequence[tuple[int, SearchOp]], results: list[Result], cur: Any
    ) -> None:
        """The stock search by meaning takes too few candidates to reach any but the first pages."""
        skipped = {place: op.offset if op.query else 0 for place, op in search_ops}
        widened = [
            (place, op._replace(limit=op.limit + skipped[place], offset=op.offset - skipped[place]))
            for place, op in search_ops
        ]
        await super()._batch_search_ops(widened, results, cur)
        for place, count in skipped.items():
            if isinstance(found := results[place], list):
                del found[:count]

    def _get_filter_condition(self, key: str, op: str, value: Any) -> tuple[str, list[Any]]:
        """The stock one compares numbers as text, so that 10 is less than 9."""
        if op not in _COMPARISONS or type(value) not in (int, float):
            return super()._get_filter_condition(key, op, value)
        condition = f"jsonb_typeof(value->%s) = 'number' AND value->%s {_COMPARISONS[op]} %s::jsonb"
        return condition, [key, key, json.dumps(value)]
