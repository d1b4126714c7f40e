"""Turning any transcript into messages that the strictest chat template accepts.

Nothing here changes the transcript: repairs are made on copies.
"""

import hashlib
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)

from threadkeep.agent import attachments, tokens
from threadkeep.agent.openai_compatible import REASONING
from threadkeep.tools.transcript import with_calls

NO_RESULT = "This call has no result. It may or may not have run."

# Loose on purpose: some providers put data in their ids, and need them back as they were.
_USABLE_ID = re.compile(r"[!-~]+")
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")


@dataclass(frozen=True)
class Exchange:
    """What is kept or dropped as one: a message and, if it makes calls, one result for each."""

    messages: list[AnyMessage]

    @property
    def head(self) -> AnyMessage:
        return self.messages[0]

    @cached_property
    def size(self) -> int:
        return sum(map(tokens.of_message, self.messages))


def usable_id(call_id: object, taken: Container[str], seed: str) -> str:
    """The id itself if it will do, else one derived from `seed`, so that it is the same next time."""
    if isinstance(call_id, str) and _USABLE_ID.fullmatch(call_id) and call_id not in taken:
        return call_id
    # Nine letters and digits is the one form that every provider takes.
    while (seed := hashlib.sha256(seed.encode(errors="replace")).hexdigest()[:9]) in taken:
        pass
    return seed


def has_portable_id(call: ToolCall) -> bool:
    return _PORTABLE_ID.fullmatch(call["id"] or "") is not None


def exchanges(transcript: Sequence[AnyMessage], send_reasoning: str) -> list[Exchange]:
    """Pair every call with one result, and drop results that answer no call."""
    results = _results_by_call(transcript)
    reasoning_from = {"never": len(transcript), "turn": turn_start(transcript)}.get(send_reasoning, 0)
    taken: set[str] = set()
    found = []
    for index, message in enumerate(transcript):
        if isinstance(message, AIMessage):
            reply = _unnamed(message, keep_reasoning=index >= reasoning_from)
            if results[index] or message.text.strip():
                found.append(Exchange(_paired(reply, results[index], taken)))
        elif isinstance(message, SystemMessage):
            found.append(Exchange([message]))
        elif not isinstance(message, ToolMessage):
            message = attachments.standardized(message)
            name = _usable_name(message.name) if message.name else None
            if not isinstance(message, HumanMessage) or name != message.name or _is_blank(message):
                content = "(empty message)" if _is_blank(message) else message.content
                message = HumanMessage(content, id=message.id, name=name)
            found.append(Exchange([message]))
    return found


def alternating(messages: Iterable[AnyMessage]) -> list[AnyMessage]:
    """Make user and assistant take turns, beginning with the user and leaving the assistant to speak."""
    ordered: list[AnyMessage] = []
    for message in messages:
        previous = ordered[-1] if ordered else None
        if previous is None and isinstance(message, AIMessage):
            ordered.append(HumanMessage("(The conversation begins.)"))
        elif isinstance(previous, ToolMessage) and isinstance(message, HumanMessage):
            ordered.append(AIMessage("(I was stopped before I could answer.)"))
        elif previous and _speaker(previous) == _speaker(message) != "tool":
            message = message.model_copy(update={"content": _joined(ordered.pop(), message)})
        ordered.append(message)
    if not ordered or isinstance(ordered[-1], AIMessage):
        ordered.append(HumanMessage("Continue."))
    return ordered


def _speaker(message: AnyMessage) -> str:
    return "ai" if isinstance(message, AIMessage) else "tool" if isinstance(message, ToolMessage) else "user"


def _calls(message: AIMessage) -> list[ToolCall]:
    unparsed = [ToolCall(name=c["name"] or "", args={}, id=c["id"]) for c in message.invalid_tool_calls]
    return [*message.tool_calls, *unparsed]


def _results_by_call(transcript: Sequence[AnyMessage]) -> dict[int, list[ToolMessage | None]]:
    """For the index of each AI message, its calls' results. An id means the latest call that has it."""
    results: dict[int, list[ToolMessage | None]] = {}
    waiting: dict[str | None, list[tuple[int, int]]] = {}
    for index, message in enumerate(transcript):
        if isinstance(message, AIMessage):
            calls = _calls(message)
            results[index] = [None] * len(calls)
            waiting.update({call["id"]: [] for call in calls})
            for position, call in enumerate(calls):
                waiting[call["id"]].append((index, position))
        elif isinstance(message, ToolMessage) and waiting.get(message.tool_call_id):
            caller, position = waiting[message.tool_call_id].pop(0)
            results[caller][position] = message
    return results


def _paired(message: AIMessage, results: list[ToolMessage | None], taken: set[str]) -> list[AnyMessage]:
    calls: list[ToolCall] = []
    answers: list[AnyMessage] = []
    for position, (call, result) in enumerate(zip(_calls(message), results, strict=True)):
        # With no metadata it is a client's or another model's, so its ids mean nothing to this one.
        is_kept = message.response_metadata or has_portable_id(call)
        call_id = usable_id(call["id"] if is_kept else None, taken, f"{message.id}/{position}")
        taken.add(call_id)
        calls.append({**call, "id": call_id, "name": _usable_name(call["name"])})
        if result is None:
            result = ToolMessage(NO_RESULT, tool_call_id=call_id, name=calls[-1]["name"], status="error")
        elif _is_blank(result) or result.tool_call_id != call_id:
            content = "(no output)" if _is_blank(result) else result.content
            result = result.model_copy(update={"tool_call_id": call_id, "content": content})
        answers.append(attachments.standardized(result))
    intact = calls == message.tool_calls and (calls or "tool_calls" not in message.additional_kwargs)
    return [message if intact else with_calls(message, calls), *answers]


def _unnamed(message: AIMessage, *, keep_reasoning: bool) -> AIMessage:
    # Several providers refuse a name on an assistant's message.
    extras = message.additional_kwargs
    if not keep_reasoning and REASONING in extras:
        extras = {key: value for key, value in extras.items() if key != REASONING}
    elif message.name is None:
        return message
    return message.model_copy(update={"name": None, "additional_kwargs": extras})


def _usable_name(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "unnamed"


def _is_blank(message: AnyMessage) -> bool:
    return not message.content.strip() if isinstance(message.content, str) else not any(_blocks(message))


def _blocks(message: AnyMessage) -> Iterator[dict[str, Any]]:
    for block in [message.content] if isinstance(message.content, str) else message.content:
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        if block.get("type") != "text" or str(block.get("text", "")).strip():
            yield block


def _joined(first: AnyMessage, second: AnyMessage) -> str | list[Any]:
    if isinstance(first.content, str) and isinstance(second.content, str):
        return f"{first.content}\n\n{second.content}".strip()
    return [*_blocks(first), *_blocks(second)]


def turn_start(messages: Sequence[AnyMessage]) -> int:
    """The place of the user's last message."""
    return max((place for place, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0)
