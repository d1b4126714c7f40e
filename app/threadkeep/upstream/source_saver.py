"""LangGraph's Postgres saver as it is, on another program's database. It knows nothing of our tables."""

# ruff: noqa: TID251
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Self

import ormsgpack
import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import _create_msgpack_ext_hook
from langgraph.pregel._algo import task_path_str
from psycopg.rows import DictRow

from threadkeep.upstream.postgres_saver import CHECKPOINT_ROWS, StockSaver
from threadkeep.upstream.stored_steps import INTERRUPT, RESUME

__all__ = ["task_path_str"]

_Connection = psycopg.AsyncConnection[DictRow]
Widen = Callable[[Collection[tuple[str, ...]]], SerializerProtocol]
"""Gives the serializer for a graph whose schema names these classes."""

_BELOW = "thread_id = %(thread)s AND checkpoint_ns <> '' AND metadata->'parents'->>'' = %(head)s"
_EXCHANGES = f"""
    SELECT checkpoint_ns, channel, w.type, blob, EXISTS (
        SELECT FROM checkpoints later
        WHERE (later.thread_id, later.checkpoint_ns) = (w.thread_id, w.checkpoint_ns)
          AND later.checkpoint_id > w.checkpoint_id AND later.metadata->>'source' = 'loop'
    ) OR EXISTS (
        SELECT FROM checkpoint_writes result
        WHERE (result.thread_id, result.checkpoint_ns, result.checkpoint_id, result.task_id)
            = (w.thread_id, w.checkpoint_ns, w.checkpoint_id, w.task_id) AND result.idx >= 0
    ) AS is_over
    FROM checkpoints JOIN checkpoint_writes w USING (thread_id, checkpoint_ns, checkpoint_id)
    WHERE {_BELOW} AND channel IN ('{INTERRUPT}', '{RESUME}')
"""


@dataclass(frozen=True)
class Exchange:
    """The questions that a task of a subgraph has stored, or the answers that it has taken."""

    namespace: str
    channel: str
    value: Any
    is_over: bool
    """Whether the task has ended since."""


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

    async def exchanges_below(self) -> list[Exchange]:
        """In the subgraphs of the latest step, also those that a tool calls, which `aget_state` can't see."""
        return [
            Exchange(
                row["checkpoint_ns"],
                row["channel"],
                self.serde.loads_typed((row["type"], row["blob"])),
                row["is_over"],
            )
            for row in await self._rows_below(_EXCHANGES)
        ]

    async def heads_below(self) -> AsyncIterator[CheckpointTuple]:
        """The latest checkpoint of each of those subgraphs."""
        for row in await self._rows_below(f"SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE {_BELOW}"):
            if head := await self.aget_tuple(
                {"configurable": {"thread_id": self._latest["thread_id"], **row}}
            ):
                yield head

    async def _rows_below(self, query: str) -> list[DictRow]:
        params = {"thread": self._latest["thread_id"], "head": self._latest["checkpoint_id"]}
        return await (await self._given_cursor.execute(query, params)).fetchall()


class _Allowed:
    def __init__(self, allows: Callable[[str, str], bool]) -> None:
        self._allows = allows

    def __contains__(self, name: tuple[str, str]) -> bool:
        return self._allows(*name)


def stock_decoder(allows: Callable[[str, str], bool]) -> Callable[[bytes], Any]:
    """LangGraph's own decoder of msgpack, which calls only its safe types and what `allows` names."""
    hook = _create_msgpack_ext_hook(_Allowed(allows))  # type: ignore[arg-type]
    return lambda data: ormsgpack.unpackb(data, ext_hook=hook, option=ormsgpack.OPT_NON_STR_KEYS)
