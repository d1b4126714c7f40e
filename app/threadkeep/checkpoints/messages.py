"""A thread's messages, each stored once under a number. A list of them is stored as spans of numbers."""

import copy
from collections.abc import Iterable
from typing import Any

import orjson
from langchain_core.messages import BaseMessage, RemoveMessage, messages_from_dict
from langgraph.checkpoint.serde.base import SerializerProtocol

from threadkeep import wire
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.db.rows import Rows, Table

Spans = list[list[int]]
"""Pairs of first and last number."""

_TABLE = Table(
    "checkpoint_messages",
    {"thread_id": "text", "number": "int", "type": "text"},
    key=("thread_id", "number"),
    blob_column="blob",
)
_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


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
    """The messages were pruned or rolled back."""


class _StoredMessage:
    """A message as it was stored. Graphs may change the object afterwards, so its fields are copied."""

    __slots__ = ("blob", "extra", "fields", "json", "message", "number")

    def __init__(self, number: int, message: BaseMessage, blob: tuple[str, bytes]) -> None:
        self.number = number
        self.message = message
        self.blob = blob
        self.fields = _copied(message.__dict__)
        self.extra = _copied(message.__pydantic_extra__)
        self.json: orjson.Fragment | None = None

    def matches(self, message: BaseMessage) -> bool:
        try:
            return bool(
                message.__dict__ == self.fields
                and type(message) is type(self.message)
                and message.__pydantic_extra__ == self.extra
            )
        except ValueError:  # An array in an artifact has no single truth value.
            return False


def _copied(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else _copied(item) for key, item in value.items()}
    if kind is list:
        return [_copied(item) for item in value]
    return value if kind in _IMMUTABLE else copy.deepcopy(value)


class MessageTable:
    """What one reader or writer knows of one thread's messages.

    Numbers are handed out in memory, which is sound because a thread has one writer at a time.
    """

    def __init__(self, thread_id: str, last_number: int | None = None) -> None:
        self.thread_id = thread_id
        self.last_number = last_number
        self._by_number: dict[int, _StoredMessage] = {}
        self._by_identity: dict[str | int, _StoredMessage] = {}

    def store(self, messages: list[BaseMessage], serde: SerializerProtocol, rows: Rows) -> Spans:
        """Add rows for the messages that are new or changed, and return the whole list's spans."""
        found = []
        for message in messages:
            stored = self._by_identity.get(message.id or id(message))
            if stored is None or not stored.matches(message):
                assert self.last_number is not None
                wire.scrub_error(message)
                blob = serde.dumps_typed(message)
                stored = self._remember(self.last_number + 1, message, blob)
                self.last_number = stored.number
                row = {"thread_id": self.thread_id, "number": stored.number, "type": blob[0]}
                rows.add(_TABLE, row, blob[1])
            found.append(stored.number)
        return spans_of(found)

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

    async def fetch(self, conn: Connection, spans: Spans, serde: SerializerProtocol) -> None:
        rows = await fetch_all(
            conn,
            """
            SELECT m.* FROM json_array_elements(%s::json) AS span, LATERAL (
                SELECT number, type, blob FROM checkpoint_messages
                WHERE thread_id = %s AND number BETWEEN (span->>0)::int AND (span->>1)::int
                OFFSET 0
            ) AS m
            """,
            [codec.as_text(spans), self.thread_id],
        )
        for row in rows:
            blob = row["type"], row["blob"]
            self._remember(row["number"], _load(blob, serde), blob)
        if self.lacks(spans):
            raise MessagesMissing(f"thread {self.thread_id} has lost messages {self.lacks(spans)}")

    def load(self, spans: Spans, serde: SerializerProtocol) -> list[BaseMessage]:
        """The messages as they were stored. They must have been fetched."""
        messages = []
        for number in numbers(spans):
            stored = self._by_number[number]
            if not stored.matches(stored.message):
                stored.message = _load(stored.blob, serde)
            self._index(stored)
            messages.append(stored.message)
        return messages

    def as_json(self, spans: Spans) -> list[orjson.Fragment]:
        fragments = []
        for number in numbers(spans):
            stored = self._by_number[number]
            if stored.json is None:
                stored.json = orjson.Fragment(wire.dumps({**stored.fields, **(stored.extra or {})}))
            fragments.append(stored.json)
        return fragments

    def _remember(self, number: int, message: BaseMessage, blob: tuple[str, bytes]) -> _StoredMessage:
        stored = self._by_number[number] = _StoredMessage(number, message, blob)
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
