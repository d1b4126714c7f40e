"""Our checkpointer. It reads with the stock saver's queries, and writes the same tables in batches."""

from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from typing import Any, Self
from uuid import UUID

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_serializable_checkpoint_metadata,
)

from threadkeep.checkpoints import tables
from threadkeep.checkpoints.messages import MessageTable, Spans, last_number_sql
from threadkeep.checkpoints.packing import Packed, all_spans, pack, unpack
from threadkeep.db import codec
from threadkeep.db.pool import Connect, Connection, fetch_one
from threadkeep.db.rows import Rows, Sink
from threadkeep.errors import UnstorableState
from threadkeep.secrets import without_secrets
from threadkeep.upstream.postgres_saver import StockSaver
from threadkeep.upstream.pregel import CONFIG_KEY_CHECKPOINTER, is_delta_snapshot

_PACKED = "packed"


class _Unresolved:
    """A packed value whose messages have yet to be read."""

    def __init__(self, packed: Packed) -> None:
        self.packed = packed


class _Serializer:
    """The stock loaders are synchronous, so they get placeholders, which `_resolve` then fills."""

    def __init__(self, plain: codec.Serializer) -> None:
        self.plain = plain

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self.plain.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] == _PACKED:
            return _Unresolved(self.plain.loads_typed(("msgpack", data[1])))
        return self.plain.loads_typed(data)


@lru_cache(maxsize=256)
def _allowing(serde: codec.Serializer, types: frozenset[tuple[str, ...]]) -> codec.Serializer:
    return serde.also_listing(types)


class Saver(StockSaver):
    """For one request or one run. Without a sink it only reads."""

    def __init__(self, connect: Connect, serde: codec.Serializer, sink: Sink | None = None) -> None:
        self._serializer = _Serializer(serde)
        super().__init__(self._serializer)
        self._connect = connect
        self._sink = sink
        self._run_id: UUID | None = None
        self._messages: dict[str, MessageTable] = {}

    def configure(self, configurable: Mapping[str, Any]) -> dict[str, Any]:
        """A `configurable` that makes any graph use this saver, without a copy of the graph."""
        return {**configurable, CONFIG_KEY_CHECKPOINTER: self}

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        self._serializer.plain = _allowing(self._serializer.plain, frozenset(extra_allowlist))
        return self

    @property
    def sink(self) -> Sink:
        assert self._sink is not None, "this saver only reads"
        return self._sink

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[Connection]:
        await self._settle()
        async with self._connect() as conn:
            yield conn

    async def _settle(self) -> None:
        """Let a read see what has been written."""
        if self._sink is not None:
            await self._sink.commit()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await super().aget_tuple(config)
        return saved and await self._resolve_tuple(saved)

    async def alist(self, config: RunnableConfig | None, **filters: Any) -> AsyncIterator[CheckpointTuple]:
        # The stock listing keeps its connection while it yields, and resolving needs one too.
        for saved in [saved async for saved in super().alist(config, **filters)]:
            yield await self._resolve_tuple(saved)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        histories = await super().aget_delta_channel_history(config=config, channels=channels)
        for history in histories.values():
            history["writes"] = await self._resolve_writes(config, history["writes"])
            if "seed" in history:
                [history["seed"]] = await self._resolve(config, [history["seed"]])
        return histories

    async def _resolve_tuple(self, saved: CheckpointTuple) -> CheckpointTuple:
        values = saved.checkpoint["channel_values"]
        values.update(
            zip(list(values), await self._resolve(saved.config, list(values.values())), strict=True)
        )
        return saved._replace(
            pending_writes=await self._resolve_writes(saved.config, saved.pending_writes or [])
        )

    async def _resolve_writes(
        self, config: RunnableConfig, writes: list[tuple[str, str, Any]]
    ) -> list[tuple[str, str, Any]]:
        values = await self._resolve(config, [write[2] for write in writes])
        return [(task, channel, value) for (task, channel, _), value in zip(writes, values, strict=True)]

    async def _resolve(self, config: RunnableConfig, values: list[Any]) -> list[Any]:
        table, serde = self.messages(config["configurable"]["thread_id"]), self._serializer.plain
        spans = [span for value in values if type(value) is _Unresolved for span in all_spans(value.packed)]
        if missing := table.lacks(spans):
            async with self._connect() as conn:
                await table.fetch(conn, missing, serde)
        return [
            unpack(value.packed, lambda spans: table.load(spans, serde))
            if type(value) is _Unresolved
            else value
            for value in values
        ]

    def messages(self, thread_id: object) -> MessageTable:
        key = str(thread_id)
        if key not in self._messages:
            self._messages[key] = MessageTable(key)
        return self._messages[key]

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await self.prepare_to_write(config["configurable"]["thread_id"])
        given = config["configurable"]
        place = {"thread_id": str(given["thread_id"]), "checkpoint_ns": given.get("checkpoint_ns", "")}
        inline, rows = {}, Rows()
        for channel, value in checkpoint["channel_values"].items():
            if codec.fits_jsonb(value):
                inline[channel] = value
                continue
            if is_delta_snapshot(value):
                inline[channel] = True
            if channel in new_versions:
                kind, blob = self._dump(place["thread_id"], channel, value)
                row = {**place, "channel": channel, "version": str(new_versions[channel]), "type": kind}
                rows.add(tables.BLOBS, row, blob)
        # The stock saver copies every plain value of the config into the metadata, API keys included.
        public: RunnableConfig = {
            "configurable": without_secrets(given),
            "metadata": without_secrets(config.get("metadata") or {}),
        }
        stored_at = {**place, "checkpoint_id": checkpoint["id"]}
        rows.add(
            tables.CHECKPOINTS,
            {
                **stored_at,
                "parent_checkpoint_id": given.get("checkpoint_id"),
                "checkpoint": codec.as_nested({**checkpoint, "channel_values": inline}),
                "metadata": codec.as_nested(get_serializable_checkpoint_metadata(public, metadata)),
            },
        )
        self.sink.rows.extend(rows)
        await self._checkpoint_added(place["checkpoint_ns"], checkpoint, metadata)
        return {"configurable": stored_at}

    async def _checkpoint_added(
        self, namespace: str, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> None:
        await self.sink.commit()

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self.prepare_to_write(config["configurable"]["thread_id"])
        self.sink.rows.extend(self._write_rows(config, writes, task_id, task_path))
        await self.sink.commit()

    async def prepare_to_write(self, thread_id: object) -> None:
        table = self.messages(thread_id)
        if table.last_number is None:
            async with self._connect() as conn:
                row = await fetch_one(conn, f"SELECT {last_number_sql('%s')} AS last", [table.thread_id])
            if row is not None and table.last_number is None:
                table.last_number = row["last"]

    def pack(self, thread_id: object, value: Any, name: str = "messages") -> Packed:
        """Take the value's messages out, and add rows for those that aren't stored yet."""
        table, serde = self.messages(thread_id), self._serializer.plain

        def store(key: str, messages: list[BaseMessage]) -> Spans:
            with _naming(key or name):
                return table.store(messages, serde, self.sink.rows)

        return pack(value, store)

    def _dump(self, thread_id: str, channel: str, value: Any) -> tuple[str, bytes]:
        packed = self.pack(thread_id, value, channel)
        with _naming(channel):
            if packed["spans"]:
                return _PACKED, self.serde.dumps_typed(packed)[1]
            return self.serde.dumps_typed(value)

    def _write_rows(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Rows:
        given = config["configurable"]
        task = {
            "thread_id": str(given["thread_id"]),
            "checkpoint_ns": given.get("checkpoint_ns", ""),
            "checkpoint_id": given["checkpoint_id"],
            "task_id": task_id,
            "task_path": task_path,
            "run_id": self._run_id,
        }
        rows = Rows()
        for index, (channel, value) in enumerate(writes):
            kind, blob = self._dump(task["thread_id"], channel, value)
            row = {**task, "idx": WRITES_IDX_MAP.get(channel, index), "channel": channel, "type": kind}
            rows.add(tables.WRITES, row, blob)
        return rows


@contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RecursionError) as error:
        raise UnstorableState(f'The value of "{field}" can\'t be stored: {error}') from error
