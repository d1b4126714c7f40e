"""Turns the rows that the stock saver wrote for one thread into ours.

No object is decoded on the way. So nothing that a row names is called, and a class that this server doesn't
know keeps its name.
"""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import ormsgpack

from threadkeep.checkpoints import reading, tables
from threadkeep.checkpoints.messages import MessageTable, Spans, is_message_list, spans_of
from threadkeep.checkpoints.packing import Packed, pack
from threadkeep.checkpoints.parts import LARGE
from threadkeep.checkpoints.saver import Saver
from threadkeep.db import codec
from threadkeep.db.pool import Connect
from threadkeep.db.rows import Row, Rows
from threadkeep.upstream import msgpack

_MESSAGES = "langchain_core.messages."


class _Gathered:
    """A sink whose rows its owner writes."""

    def __init__(self) -> None:
        self.rows = Rows()

    def commit_soon(self, *, urgent: bool = False) -> None:
        """The owner writes them."""

    async def commit(self) -> None:
        """The owner writes them."""


class Repacker(Saver):
    """For a thread that has no rows here. Give it the blobs before the checkpoints, and write `sink.rows`."""

    def __init__(self, thread_id: str, connect: Connect, serde: codec.Serializer) -> None:
        super().__init__(connect, serde, _Gathered())
        self._thread_id = thread_id
        self._messages[thread_id] = MessageTable(thread_id, 0)
        self._seen: dict[bytes, ormsgpack.Ext] = {}
        self._has_id: dict[ormsgpack.Ext, bool] = {}
        self._numbers: dict[Hashable, int] = {}
        self._blob_spans: dict[tuple[str, str, str], Spans] = {}
        self._holder: Hashable = None

    def add_blob(self, row: Row, kind: str, blob: bytes | None) -> None:
        """`row` has the other columns. Raises ValueError if the bytes are damaged."""
        key = row["checkpoint_ns"], row["channel"], row["version"]
        self._holder = key[:2]
        kind, blob, self._blob_spans[key] = self._repacked(row["channel"], kind, blob or b"")
        self.sink.rows.add(tables.BLOBS, {**row, "thread_id": self._thread_id, "type": kind}, blob)

    def add_write(self, row: Row, kind: str, blob: bytes) -> None:
        """As `add_blob`."""
        self._holder = object()
        kind, blob, _ = self._repacked(row["channel"], kind, blob)
        self.sink.rows.add(tables.WRITES, {**row, "thread_id": self._thread_id, "type": kind}, blob)

    def add_checkpoint(self, row: Row) -> None:
        checkpoint = row["checkpoint"]
        spans = [
            span
            for channel, version in checkpoint["channel_versions"].items()
            for span in self._blob_spans.get((row["checkpoint_ns"], channel, str(version)), ())
        ]
        encoded = {
            "checkpoint": codec.as_nested({**checkpoint, reading.SPANS_KEY: spans}),
            "metadata": codec.as_nested(row["metadata"]),
        }
        self.sink.rows.add(tables.CHECKPOINTS, {**row, **encoded, "thread_id": self._thread_id})

    def _repacked(self, channel: str, kind: str, blob: bytes) -> tuple[str, bytes, Spans]:
        if kind == "bytes":
            return self._dump(self._thread_id, channel, blob)
        if kind != "msgpack":
            return kind, blob, []
        value = ormsgpack.unpackb(blob, ext_hook=self._unopened, option=ormsgpack.OPT_NON_STR_KEYS)
        if len(blob) < LARGE and _MESSAGES.encode() not in blob:
            return kind, blob, []
        return self._dump(self._thread_id, channel, value)

    def _unopened(self, code: int, data: bytes) -> ormsgpack.Ext:
        if code != msgpack.MODEL:
            return ormsgpack.Ext(code, data)
        # The stock saver stores the whole transcript again at every step.
        if (known := self._seen.get(data)) is not None:
            return known
        made = ormsgpack.Ext(code, data)
        match ormsgpack.unpackb(data, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS):
            case [str(module), str(name), dict(fields), *_]:
                if module.startswith(_MESSAGES) and (module, name) in msgpack.SAFE_TYPES:
                    self._seen[data], self._has_id[made] = made, bool(fields.get("id"))
        return made

    def _are_messages(self, value: Any) -> bool:
        return is_message_list(value) or (
            type(value) is list
            and bool(value)
            and all(type(one) is ormsgpack.Ext and one in self._has_id for one in value)
        )

    def _without_messages(self, thread_id: object, value: Any, name: str) -> Packed:
        return pack(value, self._store, self._are_messages)

    def _store(self, key: str, messages: list[Any]) -> Spans:
        if is_message_list(messages):
            self._holder, encoded = ("", key), self.serde.dumps_typed(messages)[1]
            messages = ormsgpack.unpackb(encoded, ext_hook=self._unopened)
        numbers, times = [], Counter[ormsgpack.Ext]()
        for message in messages:
            identity: Hashable = message
            if not self._has_id.get(message):
                # One row is read as one object, and a reducer would give both "yes" the same id.
                times[message] += 1
                identity = message, self._holder, times[message]
            if identity not in self._numbers:
                table, blob = self.messages(self._thread_id), self.serde.dumps_typed(message)
                self._numbers[identity] = table.add(blob, self.sink.rows, None)
            numbers.append(self._numbers[identity])
        return spans_of(numbers)
