"""LangGraph's Postgres saver, reading through our connections."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import psycopg
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from psycopg import AsyncCursor
from psycopg.rows import DictRow

CHECKPOINT_ROWS = AsyncPostgresSaver.SELECT_SQL
"""A query that lacks only its WHERE."""


def typed_blobs_sql(row: str) -> str:
    """A query for the `type` and `blob` of each channel and write in this row of CHECKPOINT_ROWS."""
    return " UNION ALL ".join(
        f"SELECT {row}.{column}[i][{place}] AS type, {row}.{column}[i][{place + 1}] AS blob "
        f"FROM generate_subscripts({row}.{column}, 1) AS i"
        for column, place in (("channel_values", 2), ("pending_writes", 3))
    )


_COUNTERS = "counters_since_delta_snapshot"


class StockSaver(AsyncPostgresSaver):
    def __init__(self, serde: SerializerProtocol) -> None:
        super().__init__(None, serde=serde)  # type: ignore[arg-type]

    def reading(self) -> AbstractAsyncContextManager[psycopg.AsyncConnection[DictRow]]:
        """A connection for one of the stock queries."""
        raise NotImplementedError

    @asynccontextmanager
    async def _cursor(self, *, pipeline: bool = False) -> AsyncIterator[AsyncCursor[DictRow]]:
        async with self.reading() as conn, conn.cursor(binary=True) as cursor:
            yield cursor

    async def tuple_from_row(self, row: DictRow) -> CheckpointTuple:
        """A row of CHECKPOINT_ROWS. The stock read knows where an old format kept its `Send`s."""
        saved = await self._load_checkpoint_tuple(row)
        is_old = row["checkpoint"]["v"] < 4 and row["parent_checkpoint_id"]
        return (is_old and await AsyncPostgresSaver.aget_tuple(self, saved.config)) or saved

    async def _load_checkpoint_tuple(self, value: DictRow) -> CheckpointTuple:
        """As the stock one, without its hop to a thread."""
        place = {"thread_id": value["thread_id"], "checkpoint_ns": value["checkpoint_ns"]}
        checkpoint = value["checkpoint"]
        inline = checkpoint.get("channel_values") or {}
        checkpoint["channel_values"] = inline | self._load_blobs(value["channel_values"])
        parent = value["parent_checkpoint_id"]
        # A caller's metadata can take this key, with a value on which LangGraph would fail every later run.
        if not isinstance(value["metadata"].get(_COUNTERS, {}), dict):
            del value["metadata"][_COUNTERS]
        return CheckpointTuple(
            {"configurable": {**place, "checkpoint_id": value["checkpoint_id"]}},
            checkpoint,
            value["metadata"],
            {"configurable": {**place, "checkpoint_id": parent}} if parent else None,
            self._load_writes(value["pending_writes"]),
        )
