"""Our checkpointer. It reads with the stock saver's queries, and writes the same tables in batches.

The stock writes won't do: ours must pass the fence, join the journal's commit and use the message table.
"""

from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from typing import Any, Self, cast
from uuid import UUID

import orjson
import ormsgpack
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_serializable_checkpoint_metadata,
)
from psycopg.rows import DictRow

from threadkeep.checkpoints import reading, tables
from threadkeep.checkpoints.messages import MessageTable, Spans, last_number_sql
from threadkeep.checkpoints.packing import (
    Packed,
    all_spans,
    outline_of,
    pack,
    spans_after_id,
    take_out_large,
    unpack,
)
from threadkeep.checkpoints.parts import LARGE, PARTED, HeldParts, id_in
from threadkeep.db import codec
from threadkeep.db.pool import Connect, Connection, fetch_one
from threadkeep.db.rows import Rows, Sink
from threadkeep.errors import UnstorableState
from threadkeep.secrets import without_secrets
from threadkeep.upstream.postgres_saver import StockSaver
from threadkeep.upstream.pregel import CONFIG_KEY_CHECKPOINTER, is_delta_snapshot

_PACKED = "packed"


class _Unresolved:
    """A value whose messages or parts have yet to be read."""

    def __init__(self, packed: Packed, part_id: str | None = None) -> None:
        self.packed = packed
        self.part_id = part_id
        """Of the part that holds the packed value's `rest`."""


class _Serializer:
    """The stock loaders are synchronous, so they get placeholders, which `_resolve` then fills."""

    def __init__(self, plain: codec.Serializer) -> None:
        self.plain = plain
        self.bytes_decoded = 0

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self.plain.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] == _PACKED:
            return _Unresolved(self.plain.loads_typed(("msgpack", data[1])))
        if data[0] == PARTED:
            return _Unresolved({"rest": None, "spans": spans_after_id(data[1])}, id_in(data[1]))
        self.bytes_decoded += len(data[1] or b"")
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
        self._spans: dict[tuple[str, str, str], Spans] = {}
        """By thread, namespace and channel: the messages of the value that was last read or written."""

    def configure(self, configurable: Mapping[str, Any]) -> dict[str, Any]:
        """A `configurable` that makes any graph use this saver, without a copy of the graph."""
        return {**configurable, CONFIG_KEY_CHECKPOINTER: self}

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        self._serializer.plain = _allowing(self._serializer.plain, frozenset(extra_allowlist))
        return self

    @property
    def bytes_decoded(self) -> int:
        """Of the values that it has read. Messages don't count, since checkpoints share them."""
        return self._serializer.bytes_decoded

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
        given = config["configurable"]
        table, checkpoint_id = self.messages(given["thread_id"]), get_checkpoint_id(config)
        held = table.parts.held()
        # Whoever has read the thread's messages once has most of them.
        after = (table.last_number or reading.ALL_MESSAGES) if len(table) else 0
        params = reading.params(table.thread_id, given.get("checkpoint_ns", ""), after, held.ids())
        async with self.reading() as conn, conn.cursor(binary=True) as cursor:
            await cursor.execute(
                reading.BY_ID if checkpoint_id else reading.LATEST, {**params, "checkpoint": checkpoint_id}
            )
            row = await cursor.fetchone()
        return None if row is None else await self.tuple_of(row, held)

    async def tuple_of(self, row: DictRow, held: HeldParts | None = None) -> CheckpointTuple:
        """Decode a row of `reading.LATEST`, which was fetched in binary. What it lacks is read now."""
        thread_id, namespace = row["thread_id"], row["checkpoint_ns"]
        table = self.messages(thread_id)
        held = held or table.parts.held()
        table.take(row, held, self._serializer.plain)
        saved = await self.tuple_from_row(row)
        for channel, value in saved.checkpoint["channel_values"].items():
            spans = all_spans(value.packed) if type(value) is _Unresolved else []
            self._spans[thread_id, namespace, channel] = spans
        return await self._resolve_tuple(saved, held)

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

    async def _resolve_tuple(self, saved: CheckpointTuple, held: HeldParts | None = None) -> CheckpointTuple:
        cast(dict[str, Any], saved.checkpoint).pop(reading.SPANS_KEY, None)
        values = saved.checkpoint["channel_values"]
        values.update(
            zip(list(values), await self._resolve(saved.config, list(values.values()), held), strict=True)
        )
        return saved._replace(
            pending_writes=await self._resolve_writes(saved.config, saved.pending_writes or [], held)
        )

    async def _resolve_writes(
        self, config: RunnableConfig, writes: list[tuple[str, str, Any]], held: HeldParts | None = None
    ) -> list[tuple[str, str, Any]]:
        values = await self._resolve(config, [write[2] for write in writes], held)
        return [(task, channel, value) for (task, channel, _), value in zip(writes, values, strict=True)]

    async def _resolve(
        self, config: RunnableConfig, values: list[Any], held: HeldParts | None = None
    ) -> list[Any]:
        if not (unresolved := [value for value in values if type(value) is _Unresolved]):
            return values
        table, serde = self.messages(config["configurable"]["thread_id"]), self._serializer.plain
        spans = [span for value in unresolved for span in all_spans(value.packed)]
        ids = {value.part_id for value in unresolved if value.part_id}
        found = await table.fetch(self._connect, spans, ids, serde, held)
        for value in unresolved:
            if value.part_id:
                value.packed["rest"] = self._serializer.loads_typed(("msgpack", found[value.part_id]))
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
        inline, rows, versions = {}, Rows(), checkpoint["channel_versions"]
        spans: Spans = []
        for channel, value in checkpoint["channel_values"].items():
            # An earlier release kept such text in the checkpoint, so even an old version may lack its blob.
            is_long_text = type(value) is str and len(value) >= LARGE and channel in versions
            if not is_long_text and codec.fits_jsonb(value):
                inline[channel] = value
                continue
            if is_delta_snapshot(value):
                inline[channel] = True
            key = place["thread_id"], place["checkpoint_ns"], channel
            if channel in new_versions or is_long_text:
                kind, blob, self._spans[key] = self._dump(place["thread_id"], channel, value)
                version = str(new_versions[channel] if channel in new_versions else versions[channel])
                rows.add(tables.BLOBS, {**place, "channel": channel, "version": version, "type": kind}, blob)
            spans += self._spans.get(key, ())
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
                "checkpoint": codec.as_nested(
                    {**checkpoint, "channel_values": inline, reading.SPANS_KEY: spans}
                ),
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

    def pack(self, thread_id: object, state: Any) -> Packed:
        """A state for the thread's record. Adds rows for the messages and parts that aren't stored yet."""
        packed, large = self.pack_for_event(thread_id, state)
        if large:
            packed["outline"] = {key: outline_of(orjson.loads(text)) for key, text in large.items()}
        return packed

    def pack_for_event(self, thread_id: object, value: Any) -> tuple[Packed, dict[str, bytes]]:
        """As `pack`, with no outline. Also returns the JSON of the items that went into parts."""
        packed = self._without_messages(thread_id, value, "messages")
        return take_out_large(packed, lambda data: self.store_parts(thread_id, data))

    def store_parts(self, thread_id: object, data: bytes) -> str:
        """Add rows for the parts of this msgpack that aren't stored yet, and return the id of the whole."""
        return self.messages(thread_id).parts.store(data, self.sink.rows, self._run_id)

    def _without_messages(self, thread_id: object, value: Any, name: str) -> Packed:
        table, serde = self.messages(thread_id), self._serializer.plain

        def store(key: str, messages: list[BaseMessage]) -> Spans:
            with _naming(key or name):
                return table.store(messages, serde, self.sink.rows, self._run_id)

        return pack(value, store)

    def _dump(self, thread_id: str, channel: str, value: Any) -> tuple[str, bytes, Spans]:
        """The row's type and bytes, and the messages that it refers to."""
        packed = self._without_messages(thread_id, value, channel)
        with _naming(channel):
            kind, blob = self.serde.dumps_typed(packed["rest"] if packed["spans"] else value)
            if len(blob) >= LARGE and kind in ("msgpack", "bytes"):
                part_id = self.store_parts(thread_id, blob if kind == "msgpack" else ormsgpack.packb(blob))
                kind, blob = PARTED, part_id.encode() + ormsgpack.packb(packed["spans"])
            elif packed["spans"]:
                kind, blob = _PACKED, self.serde.dumps_typed(packed)[1]
        return kind, blob, all_spans(packed)

    def _write_rows(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
        first_index: int = 0,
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
        for index, (channel, value) in enumerate(writes, first_index):
            kind, blob, _ = self._dump(task["thread_id"], channel, value)
            row = {**task, "idx": WRITES_IDX_MAP.get(channel, index), "channel": channel, "type": kind}
            rows.add(tables.WRITES, row, blob)
        return rows


@contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RecursionError) as error:
        raise UnstorableState(f'The value of "{field}" can\'t be stored: {error}') from error
