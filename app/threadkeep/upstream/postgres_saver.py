"""LangGraph's Postgres saver, reading through our connections."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import psycopg
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from psycopg import AsyncCursor
from psycopg.rows import DictRow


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

    async def _load_checkpoint_tuple(self, value: DictRow) -> CheckpointTuple:
        """As the stock one, without its hop to a thread."""
        place = {"thread_id": value["thread_id"], "checkpoint_ns": value["checkpoint_ns"]}
        checkpoint = value["checkpoint"]
        inline = checkpoint.get("channel_values") or {}
        checkpoint["channel_values"] = inline | self._load_blobs(value["channel_values"])
        parent = value["parent_checkpoint_id"]
        return CheckpointTuple(
            {"configurable": {**place, "checkpoint_id": value["checkpoint_id"]}},
            checkpoint,
            value["metadata"],
            {"configurable": {**place, "checkpoint_id": parent}} if parent else None,
            self._load_writes(value["pending_writes"]),
        )
