"""The note on each reply, in `response_metadata["threadkeep"]`, of what the model was sent.

Under `sent`, it has the `system` message, the `note` that this request added, the `summary` and the names of
the `tools`. The messages sent were those whose ids are `pinned`, and all `from` one id up to the reply, with
long ones `cut_to` that many tokens. `tokens` is the request's estimated size. Empty keys are left out.

A long value that an earlier reply holds is `{"same_as": id}`. One that nearly matches adds `parts`: texts,
and `[start, end]` ranges of the earlier value, counted in code points.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AnyMessage

if TYPE_CHECKING:
    from threadkeep.agent.context import View

KEY = "threadkeep"

_PIECE = 32
_MOST_CHANGED = 4000


def record_of(message: AnyMessage) -> dict[str, Any]:
    record = message.response_metadata.get(KEY)
    return record if isinstance(record, dict) else {}


def sent_for(reply: AnyMessage) -> dict[str, Any]:
    sent = record_of(reply).get("sent")
    return sent if isinstance(sent, dict) else {}


def describe(
    view: "View", tool_names: list[str], transcript: Sequence[AnyMessage], show_prompt: bool
) -> dict[str, Any]:
    """Name messages by id, and refer to earlier notes for long values, so that a note stays small."""
    values = {
        "system": view.system.text if view.system and show_prompt else "",
        "note": view.added.note if show_prompt else "",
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
        earlier = sent_for(message).get(key)
        if earlier == value:
            return {"same_as": message.id}
        if isinstance(earlier, str) and isinstance(value, str) and (parts := _parts(earlier, value)):
            return {"same_as": message.id, "parts": parts}
        if isinstance(earlier, str | list):
            break
    return value


def _parts(old: str, new: str) -> list[str | list[int]] | None:
    """`new` as texts and `[start, end]` ranges of `old`, or None if they have too little in common.

    A prompt that holds the time, or is cut shorter at each step, is nearly the same as the last one.
    difflib would take quadratic time over it.
    """
    parts: list[str | list[int]] = []
    position = cost = 0
    while position < len(new):
        piece = new[position : position + _PIECE]
        if (start := old.find(piece)) >= 0:
            length = len(os.path.commonprefix([old[start:], new[position:]]))  # noqa: RUF071
            parts.append([start, start + length])
        else:
            length = len(piece)
            parts.append(piece)
        position += length
        if (cost := cost + _PIECE) > min(len(new) // 2, _MOST_CHANGED):
            return None
    return parts
