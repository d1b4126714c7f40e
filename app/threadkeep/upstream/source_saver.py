"""LangGraph's Postgres saver as it is, on another program's database. It knows nothing of our tables."""

# ruff: noqa: TID251
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from typing import Any, Self

import ormsgpack
import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import RESUME
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import _create_msgpack_ext_hook
from langgraph.pregel._algo import task_path_str
from psycopg.rows import DictRow

from threadkeep.upstream.postgres_saver import CHECKPOINT_ROWS, StockSaver

__all__ = ["RESUME", "task_path_str"]

_Connection = psycopg.AsyncConnection[DictRow]
Widen = Callable[[Collection[tuple[str, ...]]], SerializerProtocol]
"""Gives the serializer for a graph whose schema names these classes."""


class _CursorWithoutPaths(psycopg.AsyncCursor[DictRow]):
    """For tables from before `task_path`, which the stock queries would need a migration for."""

    async def execute(self, query: Any, *args: Any, **kwargs: Any) -> Self:
        shim = "WITH checkpoint_writes AS NOT MATERIALIZED (SELECT *, '' AS task_path FROM checkpoint_writes)"
        return await super().execute(f"{shim} {query}", *args, **kwargs)


def cursor_on(conn: _Connection, *, has_task_paths: bool) -> psycopg.AsyncCursor[DictRow]:
    cursor = conn.cursor() if has_task_paths else _CursorWithoutPaths(conn)
    cursor.format = psycopg.pq.Format.BINARY
    return cursor


async def latest_rows(cursor: psycopg.AsyncCursor[DictRow], thread_ids: Sequence[str]) -> dict[str, DictRow]:
    """What the stock saver would fetch for each thread's latest checkpoint, in one round trip."""
    await cursor.execute(
        f"""
        SELECT head.* FROM unnest(%s::text[]) AS wanted (id), LATERAL (
            {CHECKPOINT_ROWS} WHERE thread_id = wanted.id AND checkpoint_ns = ''
            ORDER BY checkpoint_id DESC LIMIT 1
        ) AS head
        """,
        [thread_ids],
    )
    return {row["thread_id"]: row for row in await cursor.fetchall()}


class SourceSaver(StockSaver):
    """For one reading of one thread. `latest` is its row of `latest_rows`."""

    def __init__(self, cursor: psycopg.AsyncCursor[DictRow], latest: DictRow, serde: Widen) -> None:
        super().__init__(serde(()))
        self._given_cursor, self._latest, self._serde_for = cursor, latest, serde
        self._classes: frozenset[tuple[str, ...]] = frozenset()
        self.heads: dict[str, CheckpointTuple] = {}
        """By namespace, the latest checkpoints that it has been asked for."""

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        self._classes = self._classes.union(extra_allowlist)
        self.serde = self._serde_for(self._classes)
        return self

    @asynccontextmanager
    async def _cursor(self, *, pipeline: bool = False) -> AsyncIterator[psycopg.AsyncCursor[DictRow]]:
        yield self._given_cursor

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        given = config["configurable"]
        if given.get("checkpoint_id"):
            return await AsyncPostgresSaver.aget_tuple(self, config)
        namespace = given.get("checkpoint_ns", "")
        saved = await (
            AsyncPostgresSaver.aget_tuple(self, config) if namespace else self.tuple_from_row(self._latest)
        )
        if saved:
            self.heads[namespace] = saved
        return saved


class _Allowed:
    def __init__(self, allows: Callable[[str, str], bool]) -> None:
        self._allows = allows

    def __contains__(self, name: tuple[str, str]) -> bool:
        return self._allows(*name)


def stock_decoder(allows: Callable[[str, str], bool]) -> Callable[[bytes], Any]:
    """LangGraph's own decoder of msgpack, which calls only its safe types and what `allows` names."""
    hook = _create_msgpack_ext_hook(_Allowed(allows))  # type: ignore[arg-type]
    return lambda data: ormsgpack.unpackb(data, ext_hook=hook, option=ormsgpack.OPT_NON_STR_KEYS)
