"""A thread's messages, each stored once under a number. A list of them is stored as spans of numbers."""

from collections.abc import Collection, Iterable
from typing import Any
from uuid import UUID

import orjson
from langchain_core.messages import BaseMessage, RemoveMessage, messages_from_dict
from langgraph.checkpoint.serde.base import SerializerProtocol
from psycopg.rows import DictRow

from threadkeep import wire
from threadkeep.checkpoints import parts
from threadkeep.checkpoints.parts import LARGE, PARTED, HeldParts, PartTable
from threadkeep.db import codec
from threadkeep.db.pool import Connect
from threadkeep.db.rows import Rows, Table

Spans = list[list[int]]
"""Pairs of first and last number."""

_TABLE = Table(
    "checkpoint_messages",
    {"thread_id": "text", "number": "int", "type": "text"},
    key=("thread_id", "number"),
    blob_column="blob",
)


def is_message_list(value: Any) -> bool:
    return type(value) is list and bool(value) and all(isinstance(item, BaseMessage) for item in value)


def last_number_sql(thread_id: str) -> str:
    """SQL for a thread's highest message number, given SQL for the thread's id."""
    return (
        f"(SELECT coalesce(max(number), 0) FROM checkpoint_messages m WHERE m.thread_id = {thread_id}::text)"
    )


def numbers(spans: Spans) -> Iterable[int]:
    for first, last in spans:
        yield from range(first, last + 1)


def spans_of(numbers: Iterable[int]) -> Spans:
    spans: Spans = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return spans


class MessagesMissing(LookupError):
    """The messages, or the parts of a large value, were pruned or rolled back."""


def contents_sql(spans: str, part_ids: str) -> str:
    """A query for the row that `MessageTable.take` takes, given queries for spans and for ids of parts.

    Its parameters are `thread` and `held`, as for `parts.rows_sql`.
    """
    of_messages = f"SELECT {parts.id_sql('blob')} FROM wanted WHERE type = '{PARTED}'"
    return f"""
        WITH wanted AS (
            SELECT m.* FROM ({spans}) AS spans (first, last), LATERAL (
                SELECT number, type, blob FROM checkpoint_messages
                WHERE thread_id = %(thread)s::text AND number BETWEEN first AND last
                OFFSET 0
            ) AS m
        )
        SELECT (SELECT array_agg(ARRAY[number::text::bytea, type::bytea, blob]) FROM wanted) AS messages,
            {parts.rows_sql(f"{of_messages} UNION ALL {part_ids}")} AS parts
    """


_CONTENTS = contents_sql(
    "SELECT (span->>0)::int, (span->>1)::int FROM json_array_elements(%(spans)s::json) AS span",
    "SELECT unnest(string_to_array(%(parts)s, ' '))",
)


class _StoredMessage:
    """A message as it was stored. Graphs may change the object afterwards, which its print gives away."""

    __slots__ = ("blob", "is_decoded", "json", "message", "number", "print")

    def __init__(self, number: int, message: BaseMessage, blob: tuple[str, bytes], is_decoded: bool) -> None:
        self.number = number
        self.blob = blob
        self.json: orjson.Fragment | None = None
        self.stand_for(message, is_decoded)

    def stand_for(self, message: BaseMessage, is_decoded: bool) -> None:
        self.message = message
        self.is_decoded = is_decoded
        self.print = _print(message)

    def matches(self, message: BaseMessage) -> bool:
        return self.print is not None and _print(message) == self.print


def _print(message: BaseMessage) -> tuple[type, list[str], bytes] | None:
    """Unlike ==, it tells 1 from True and 1.0, and one order of keys from another."""
    texts: list[str] = []
    fields = {**message.__dict__, "content": _without_texts(message.content, texts)}
    try:
        return type(message), texts, codec.fingerprint([fields, message.__pydantic_extra__])
    except TypeError:  # A field that only the message's own serializer can handle.
        return None


def _without_texts(content: Any, texts: list[str]) -> Any:
    """An image is megabytes of text. Kept as the object that it is, it costs nothing to hold or compare."""
    kind = type(content)
    if kind is str:
        texts.append(content)
        return ""
    if kind is list:
        return [_without_texts(item, texts) for item in content]
    if kind is dict:
        return {key: _without_texts(item, texts) for key, item in content.items()}
    return content


class MessageTable:
    """What one reader or writer knows of one thread's messages, and of its large values' parts.

    Numbers are handed out in memory, which is sound because a thread has one writer at a time.
    """

    def __init__(self, thread_id: str, last_number: int | None = None) -> None:
        self.thread_id = thread_id
        self.last_number = last_number
        self.parts = PartTable(thread_id)
        self._by_number: dict[int, _StoredMessage] = {}
        self._by_identity: dict[str | int, _StoredMessage] = {}

    def store(
        self, messages: list[BaseMessage], serde: SerializerProtocol, rows: Rows, run_id: UUID | None
    ) -> Spans:
        """Add rows for the messages that are new or changed, and return the whole list's spans."""
        found = []
        for message in messages:
            stored = self._by_identity.get(message.id or id(message))
            if stored is None or not stored.matches(message):
                wire.scrub_error(message)
                blob = serde.dumps_typed(message)
                if stored is None or blob != stored.blob:
                    number = self.add(blob, rows, run_id)
                    stored = self._remember(_StoredMessage(number, message, blob, is_decoded=False))
            found.append(stored.number)
        return spans_of(found)

    def add(self, blob: tuple[str, bytes], rows: Rows, run_id: UUID | None) -> int:
        """Add the row for an encoded message, and return its number."""
        assert self.last_number is not None
        self.last_number += 1
        kind, data = (
            (PARTED, self.parts.store(blob[1], rows, run_id).encode()) if len(blob[1]) >= LARGE else blob
        )
        rows.add(_TABLE, {"thread_id": self.thread_id, "number": self.last_number, "type": kind}, data)
        return self.last_number

    def __len__(self) -> int:
        return len(self._by_number)

    @property
    def size(self) -> int:
        """Bytes as stored."""
        return sum([len(stored.blob[1]) for stored in self._by_number.values()])

    def only(self, spans: Spans) -> "MessageTable":
        table = MessageTable(self.thread_id, self.last_number)
        table._by_number = {number: self._by_number[number] for number in numbers(spans)}
        return table

    def lacks(self, spans: Spans) -> Spans:
        return spans_of(sorted({number for number in numbers(spans) if number not in self._by_number}))

    async def fetch(
        self,
        connect: Connect,
        spans: Spans,
        part_ids: Collection[str],
        serde: SerializerProtocol,
        held: HeldParts | None = None,
    ) -> dict[str, bytes]:
        """Read what is lacking, in at most one statement. Returns the msgpack of each of `part_ids`.

        Raises MessagesMissing.
        """
        held = held or self.parts.held()
        missing, missing_parts = self.lacks(spans), [one for one in part_ids if one not in held.by_id]
        try:
            if missing or missing_parts:
                wanted = {"spans": codec.as_text(missing), "parts": " ".join(missing_parts)}
                async with connect() as conn:
                    found = await conn.execute(
                        _CONTENTS, {"thread": self.thread_id, "held": held.ids(), **wanted}, binary=True
                    )
                    [row] = await found.fetchall()
                self.take(row, held, serde)
                if lost := self.lacks(missing):
                    raise MessagesMissing(f"thread {self.thread_id} has lost messages {lost}")
            return {one: held.whole(one) for one in part_ids}
        except KeyError as error:
            raise MessagesMissing(f"thread {self.thread_id} has lost the part {error}") from None
        finally:
            self.parts.trim()

    def take(self, row: DictRow, held: HeldParts, serde: SerializerProtocol) -> None:
        """Decode a row of `contents_sql`."""
        held.add(row["parts"] or ())
        for digits, kind, data in row["messages"] or ():
            if (number := int(digits)) not in self._by_number:
                is_parted = kind.decode() == PARTED
                blob = ("msgpack", held.whole(parts.id_in(data))) if is_parted else (kind.decode(), data)
                self._remember(_StoredMessage(number, _load(blob, serde), blob, is_decoded=True))

    def load(self, spans: Spans, serde: SerializerProtocol) -> list[BaseMessage]:
        """The messages as they were stored. They must have been fetched."""
        messages = []
        for number in numbers(spans):
            stored = self._by_number[number]
            # The object that a node made may hold types that storing changes, such as a tuple.
            if not (stored.is_decoded and stored.matches(stored.message)):
                stored.stand_for(_load(stored.blob, serde), is_decoded=True)
            self._index(stored)
            messages.append(stored.message)
        return messages

    def as_json(self, spans: Spans) -> list[orjson.Fragment]:
        fragments = []
        for number in numbers(spans):
            stored = self._by_number[number]
            if stored.json is None:
                message = (
                    stored.message if stored.matches(stored.message) else _load(stored.blob, codec.STRICT)
                )
                stored.json = orjson.Fragment(wire.dumps(message))
            fragments.append(stored.json)
        return fragments

    def _remember(self, stored: _StoredMessage) -> _StoredMessage:
        self._by_number[stored.number] = stored
        self._index(stored)
        return stored

    def _index(self, stored: _StoredMessage) -> None:
        # A removal carries the id of the message that it removes.
        if not isinstance(stored.message, RemoveMessage):
            self._by_identity[stored.message.id or id(stored.message)] = stored


def _load(blob: tuple[str, bytes], serde: SerializerProtocol) -> BaseMessage:
    message = serde.loads_typed(blob)
    # A subclass that isn't on the allow-list comes back as its fields.
    return message if isinstance(message, BaseMessage) else _plain_message(message)


def _plain_message(fields: dict[str, Any]) -> BaseMessage:
    try:
        return messages_from_dict([{"type": fields["type"], "data": fields}])[0]
    except ValueError:
        return BaseMessage(**fields)
