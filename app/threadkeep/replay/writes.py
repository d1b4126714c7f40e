"""Finds the messages in what a task wrote, whichever key of the state holds them."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langgraph.checkpoint.base import CheckpointTuple

from threadkeep.upstream.pregel import NULL_TASK_ID

Writes = dict[str, list[Any]]
"""By channel."""

_DEEPEST = 4


def tasks_of(step: CheckpointTuple) -> dict[str, Writes]:
    tasks: dict[str, Writes] = {}
    for task_id, channel, value in step.pending_writes or ():
        if task_id != NULL_TASK_ID:
            tasks.setdefault(task_id, {}).setdefault(channel, []).append(value)
    return tasks


def messages_in(value: Any, depth: int = _DEEPEST) -> Iterator[BaseMessage]:
    """A node may write a message as a dict or a pair, which only the reducer makes an object of."""
    match value:
        case BaseMessage():
            yield value
        case (
            {"role": "assistant" | "ai" | "tool" | "user", "content": _}
            | {"type": "ai" | "tool" | "human", "content": _}
            | ["assistant" | "ai" | "user" | "human", str()]
        ):
            with suppress(ValueError, KeyError, TypeError, NotImplementedError):
                yield from convert_to_messages([value])
        case list() | tuple() | dict() if depth:
            for item in value.values() if isinstance(value, dict) else value:
                yield from messages_in(item, depth - 1)


def identity(message: BaseMessage) -> Hashable:
    """A message has no id until a reducer gives it one, and under some it never gets one."""
    if message.id:
        return message.id
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return message.type, message.text, repr(calls), isinstance(message, ToolMessage) and message.tool_call_id
