"""Values with their message lists and large items taken out, so that those aren't stored again at every step.

A packed value is `{"rest": …, "spans": {key: spans}}`. The key "" stands for the value itself; otherwise
`rest` is the mapping, with null at those keys. The same shape serves in checkpoints, as msgpack, and in
events, runs and threads, as JSON. There it may also have `"parts": {key: id}`.
"""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, NotRequired, TypedDict
from uuid import UUID

import ormsgpack

from threadkeep import wire
from threadkeep.checkpoints.messages import MessageTable, Spans, is_message_list
from threadkeep.checkpoints.parts import LARGE
from threadkeep.checkpoints.splitting import ID_LENGTH
from threadkeep.db import codec
from threadkeep.db.pool import Connect

OutputKeys = list[str] | str
"""A single key stands for its bare value."""

_LONGEST_IN_OUTLINE = 256


class Packed(TypedDict):
    rest: Any
    spans: dict[str, Spans]
    parts: NotRequired[dict[str, str]]
    outline: NotRequired[dict[str, Any]]
    """In a thread's record, for searches: the items that are in `parts`, after `outline_of`."""
    output_keys: NotRequired[OutputKeys]
    """In a run's record, if the graph's output is only a part of this state."""


def pack(
    value: Any,
    store: Callable[[str, list[Any]], Spans],
    are_messages: Callable[[Any], bool] = is_message_list,
) -> Packed:
    if are_messages(value):
        return {"rest": None, "spans": {"": store("", value)}}
    if type(value) is not dict:
        return {"rest": value, "spans": {}}
    spans = {
        key: store(key, item)
        for key, item in value.items()
        if key and type(key) is str and are_messages(item)
    }
    return {"rest": {**value, **dict.fromkeys(spans)}, "spans": spans}


def take_out_large(packed: Packed, store: Callable[[bytes], str]) -> tuple[Packed, dict[str, bytes]]:
    """For showing as JSON: the value with its large items in parts, and the JSON of those items."""
    rest = packed["rest"]
    if len(text := wire.dumps(rest)) < LARGE:
        return packed, {}
    has_keys = isinstance(rest, dict) and all(key and type(key) is str for key in rest)
    # A mapping stays one in `rest`, where interrupts are added and searches look.
    if isinstance(rest, dict) and not has_keys:
        return packed, {}
    ids, shown = {}, {}
    texts = {key: wire.dumps(item) for key, item in rest.items()} if has_keys else {"": text}
    for key, item in texts.items():
        if len(item) >= LARGE and (data := codec.json_as_msgpack(item)):
            ids[key], shown[key] = store(data), item
    if not ids:
        return packed, {}
    return {**packed, "rest": {**rest, **dict.fromkeys(ids)} if has_keys else None, "parts": ids}, shown


def outline_of(value: Any) -> Any:
    """Plain data with a digest for each long string. One outline contains another if the values do."""
    if isinstance(value, dict):
        return {key: outline_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return [outline_of(item) for item in value]
    if isinstance(value, str) and len(value) >= _LONGEST_IN_OUTLINE:
        return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:32]
    return value


def unpack(packed: Packed, load: Callable[[Spans], Any], large: Mapping[str, Any] | None = None) -> Any:
    """`large` has the items that are in parts."""
    items = {key: load(spans) for key, spans in packed["spans"].items()} | dict(large or {})
    if not items:
        return packed["rest"]
    return items[""] if "" in items else {**packed["rest"], **items}


def without_outline(state: Packed) -> Packed:
    state = state.copy()
    state.pop("outline", None)
    return state


def with_interrupts(state: Packed, interrupts: list[dict[str, Any]]) -> Packed:
    """The state as clients get it from a paused run. One that isn't a mapping gives way to the interrupts."""
    if not isinstance(state["rest"], dict):
        return {"rest": {"__interrupt__": interrupts}, "spans": {}}
    return {**without_outline(state), "rest": {**state["rest"], "__interrupt__": interrupts}}


def only_output(state: Packed) -> Packed:
    """What the graph's `invoke` would have returned."""
    keys, rest, spans, parts = state.get("output_keys"), state["rest"], state["spans"], state.get("parts", {})
    if keys is None or not isinstance(rest, dict):
        return state
    if isinstance(keys, str) and "__interrupt__" not in rest:
        return {
            "rest": rest.get(keys),
            "spans": {"": spans[keys]} if keys in spans else {},
            "parts": {"": parts[keys]} if keys in parts else {},
        }
    kept = {"__interrupt__", *(() if isinstance(keys, str) else keys)}
    return {
        "rest": {key: value for key, value in rest.items() if key in kept},
        "spans": {key: value for key, value in spans.items() if key in kept},
        "parts": {key: value for key, value in parts.items() if key in kept},
    }


def all_spans(packed: Packed) -> Spans:
    return [span for spans in packed["spans"].values() for span in spans]


def spans_after_id(blob: bytes) -> dict[str, Spans]:
    """Of a blob or write that is stored in parts."""
    spans: dict[str, Spans] = ormsgpack.unpackb(blob[ID_LENGTH:])
    return spans


class StateReader:
    """Unpacks a thread's states for replies, reading each message and part once."""

    def __init__(self, connect: Connect, thread_id: UUID) -> None:
        self._connect = connect
        self._table = MessageTable(str(thread_id))

    async def unpack(self, packed: Packed) -> Any:
        """Ready for `wire.dumps`. Raises MessagesMissing."""
        ids = packed.get("parts", {})
        found = await self._table.fetch(self._connect, all_spans(packed), ids.values(), codec.STRICT)
        large = {key: codec.msgpack_as_json(found[part_id]) for key, part_id in ids.items()}
        return unpack(packed, self._table.as_json, large)
