"""LangGraph's Postgres store on our connections, with its faults in paging and filtering mended."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
from langgraph.store.base import PutOp, Result, SearchOp, TTLConfig
from langgraph.store.postgres.aio import AsyncPostgresStore
from langgraph.store.postgres.base import BasePostgresStore, PostgresIndexConfig, _ensure_index_config
from psycopg.rows import DictRow

_Connect = Callable[[], AbstractAsyncContextManager[psycopg.AsyncConnection[DictRow]]]

_COMPARISONS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_EQUALITIES = {"$eq": "=", "$ne": "!="}
_DEEPEST = 32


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
        """The stock one compares numbers as text, so that 10 is less than 9, and knows no nested fields."""
        if not op.startswith("$"):
            return _nested([key], {op: value})
        if op in _COMPARISONS:
            return _compared([key], op, value)
        return super()._get_filter_condition(key, op, value)


def texts_to_embed(index: PostgresIndexConfig, value: dict[str, Any]) -> list[tuple[str, str]]:
    """What `put` would give the embedding model for this value, each with the name of its field."""
    store = BasePostgresStore[Any]()
    store.index_config = _ensure_index_config(index)[1]
    _, request = store._prepare_batch_PUT_queries([(0, PutOp(("any",), "any", value))])
    return [(field, text) for _, _, field, text in request[1]] if request else []


def _nested(path: list[str], wanted: Any) -> tuple[str, list[Any]]:
    """As the in-memory store matches: a mapping names some of the fields, and a missing field is null."""
    if len(path) > _DEEPEST:
        raise ValueError(f"A filter may be nested {_DEEPEST} levels deep.")
    if not isinstance(wanted, dict):
        return _compared(path, "$eq", wanted)
    parts = [
        _compared(path, name, item) if name.startswith("$") else _nested([*path, name], item)
        for name, item in wanted.items()
    ]
    if not wanted or not all(name.startswith("$") for name in wanted):
        parts.append((f"jsonb_typeof({_field(path)}) = 'object'", path))
    return " AND ".join(sql for sql, _ in parts), [param for _, params in parts for param in params]


def _compared(path: list[str], op: str, value: Any) -> tuple[str, list[Any]]:
    field = _field(path)
    if op in _EQUALITIES:
        return f"coalesce({field}, 'null') {_EQUALITIES[op]} %s::jsonb", [*path, json.dumps(value)]
    if op not in _COMPARISONS:
        raise ValueError(f"Unsupported operator: {op}")
    if type(value) not in (int, float):
        return f"{field} #>> '{{}}' {_COMPARISONS[op]} %s", [*path, str(value)]
    condition = f"jsonb_typeof({field}) = 'number' AND {field} {_COMPARISONS[op]} %s::jsonb"
    return condition, [*path, *path, json.dumps(value)]


def _field(path: list[str]) -> str:
    return f"(value{'->%s::text' * len(path)})"
