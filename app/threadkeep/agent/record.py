"""The note on each reply, in `response_metadata["threadkeep"]`, of what the model was sent."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AnyMessage

from threadkeep.agent.context import View

KEY = "threadkeep"


def record_of(message: AnyMessage) -> dict[str, Any]:
    record = message.response_metadata.get(KEY)
    return record if isinstance(record, dict) else {}


def describe(view: View, tool_names: list[str], transcript: Sequence[AnyMessage]) -> dict[str, Any]:
    """Name messages by id, and refer to earlier notes for long values, so that a note stays small."""
    values = {
        "system": view.system.text if view.system else "",
        "summary": view.memory.summary,
        "tools": tool_names,
    }
    sent = {key: _by_reference(key, value, transcript) for key, value in values.items() if value}
    places = {"pinned": view.pinned, "from": view.recent_from, "cut_to": view.cut_to, "tokens": view.size}
    return sent | {key: value for key, value in places.items() if value}


def _by_reference(key: str, value: Any, transcript: Sequence[AnyMessage]) -> Any:
    if len(str(value)) < 60:
        return value
    for message in reversed(transcript):
        sent = record_of(message).get("sent")
        earlier = sent.get(key) if isinstance(sent, dict) else None
        if earlier == value:
            return {"same_as": message.id}
        if isinstance(earlier, str) and isinstance(value, str) and (edit := _edit(earlier, value)):
            return {"same_as": message.id, **edit}
        if isinstance(earlier, str | list):
            break
    return value


def _edit(old: str, new: str) -> dict[str, Any] | None:
    """A prompt that holds the time, or is cut shorter at each step, differs from the last in one place."""
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    middle = new[start : len(new) - end]
    return {"head": start, "middle": middle, "tail": end} if len(middle) < len(new) // 2 else None


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
