"""Values with their message lists taken out, so that a long transcript isn't stored again at every step.

A packed value is `{"rest": …, "spans": {key: spans}}`. The key "" stands for a value that is itself a list
of messages; otherwise `rest` is the mapping, with null at those keys. The same shape serves in checkpoints,
as msgpack, and in events, runs and threads, as JSON.
"""

from collections.abc import Callable
from typing import Any, NotRequired, TypedDict
from uuid import UUID

from langchain_core.messages import BaseMessage

from threadkeep.checkpoints.messages import MessageTable, Spans, is_message_list
from threadkeep.db import codec
from threadkeep.db.pool import Connect

OutputKeys = list[str] | str
"""A single key stands for its bare value."""


class Packed(TypedDict):
    rest: Any
    spans: dict[str, Spans]
    output_keys: NotRequired[OutputKeys]
    """In a run's record, if the graph's output is only a part of this state."""


def pack(value: Any, store: Callable[[str, list[BaseMessage]], Spans]) -> Packed:
    if is_message_list(value):
        return {"rest": None, "spans": {"": store("", value)}}
    if type(value) is not dict:
        return {"rest": value, "spans": {}}
    spans = {
        key: store(key, item)
        for key, item in value.items()
        if key and type(key) is str and is_message_list(item)
    }
    return {"rest": {**value, **dict.fromkeys(spans)}, "spans": spans}


def unpack(packed: Packed, load: Callable[[Spans], Any]) -> Any:
    lists = {key: load(spans) for key, spans in packed["spans"].items()}
    if not lists:
        return packed["rest"]
    return lists[""] if "" in lists else {**packed["rest"], **lists}


def with_interrupts(state: Packed, interrupts: list[dict[str, Any]]) -> Packed:
    """The state as clients get it from a paused run. One that isn't a mapping gives way to the interrupts."""
    if not isinstance(state["rest"], dict):
        return {"rest": {"__interrupt__": interrupts}, "spans": {}}
    return {**state, "rest": {**state["rest"], "__interrupt__": interrupts}}


def only_output(state: Packed) -> Packed:
    """What the graph's `invoke` would have returned."""
    keys, rest, spans = state.get("output_keys"), state["rest"], state["spans"]
    if keys is None or not isinstance(rest, dict):
        return state
    if isinstance(keys, str) and "__interrupt__" not in rest:
        return {"rest": rest.get(keys), "spans": {"": spans[keys]} if keys in spans else {}}
    kept = {"__interrupt__", *(() if isinstance(keys, str) else keys)}
    return {
        "rest": {key: value for key, value in rest.items() if key in kept},
        "spans": {key: value for key, value in spans.items() if key in kept},
    }


def all_spans(packed: Packed) -> Spans:
    return [span for spans in packed["spans"].values() for span in spans]


class StateReader:
    """Unpacks a thread's states for replies, reading each message once."""

    def __init__(self, connect: Connect, thread_id: UUID) -> None:
        self._connect = connect
        self._table = MessageTable(str(thread_id))

    async def unpack(self, packed: Packed) -> Any:
        """Ready for `wire.dumps`. Raises MessagesMissing."""
        if missing := self._table.lacks(all_spans(packed)):
            async with self._connect() as conn:
                await self._table.fetch(conn, missing, codec.STRICT)
        return unpack(packed, self._table.as_json)
