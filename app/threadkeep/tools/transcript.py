"""What the guard reads out of a thread's messages."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, HumanMessage, InvalidToolCall, ToolCall, ToolMessage

from threadkeep.tools.ledger import digest

_FAILURES = {"refused", "failed", "timed_out", "bad_output"}
_CUT_OFF = {"length", "max_tokens", "MAX_TOKENS"}


def messages_of(state: Any) -> Sequence[Any]:
    if isinstance(state, list):
        return state
    found = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    return found or []


@dataclass(frozen=True)
class ModelReply:
    """The model's latest message, and the results that it has so far."""

    message: AIMessage
    position: int
    answered: dict[str, ToolMessage]

    @classmethod
    def latest(cls, messages: Sequence[Any]) -> "ModelReply | None":
        answered: dict[str, ToolMessage] = {}
        for position in reversed(range(len(messages))):
            message = messages[position]
            if isinstance(message, AIMessage):
                return cls(message, position, answered)
            if isinstance(message, ToolMessage):
                answered[message.tool_call_id] = message
        return None

    def ref(self, call: ToolCall | InvalidToolCall) -> UUID:
        """Models reuse call ids from one reply to the next, and an edit of the state may change a call."""
        return digest(self.message.id or self.position, call["id"], call["name"], call["args"])

    def was_cut_off_in(self, call: ToolCall) -> bool:
        """LangChain closes the brackets of half-written arguments, so they look whole."""
        details, calls = self.message.response_metadata, self.message.tool_calls
        reason = details.get("finish_reason") or details.get("stop_reason")
        return reason in _CUT_OFF and bool(calls) and calls[-1]["id"] == call["id"]


def _turn(messages: Sequence[Any]) -> Sequence[Any]:
    for position in reversed(range(len(messages))):
        if isinstance(messages[position], HumanMessage):
            return messages[position + 1 :]
    return messages


def is_failure(message: Any) -> bool:
    return isinstance(message, ToolMessage) and message.response_metadata.get("outcome") in _FAILURES


def failures_this_turn(messages: Sequence[Any]) -> Counter[str]:
    return Counter(message.name for message in _turn(messages) if is_failure(message))


def in_doubt_this_turn(messages: Sequence[Any], tool: str) -> Iterator[dict[str, Any]]:
    """The arguments of each call to `tool` since the user last spoke, where nobody knows what came of it."""
    asked: dict[str | None, dict[str, Any]] = {}
    for message in _turn(messages):
        if isinstance(message, AIMessage):
            asked = {made["id"]: made["args"] for made in message.tool_calls if made["name"] == tool}
        elif (
            isinstance(message, ToolMessage)
            and message.tool_call_id in asked
            and message.response_metadata.get("may_have_happened")
        ):
            yield asked[message.tool_call_id]
            if isinstance(edited := message.response_metadata.get("edited_args"), dict):
                yield edited


def with_usable_calls(message: AIMessage) -> AIMessage:
    """`message` if its calls are sound. Else a copy with unique ids, and malformed calls emptied and last.

    Providers refuse a request that holds a missing id, a repeated one, or arguments that aren't JSON.
    """
    calls = message.tool_calls + [
        ToolCall(name=call["name"] or "unnamed", args={}, id=call["id"], type="tool_call")
        for call in message.invalid_tool_calls
    ]
    mended: dict[str, ToolCall] = {}
    for position, call in enumerate(calls):
        # Derived, not random: the node must come to the same ids after a resume.
        call_id = (
            call["id"] if call["id"] and call["id"] not in mended else digest(message.id, position).hex[:9]
        )
        mended[call_id] = {**call, "id": call_id}
    if list(mended.values()) == message.tool_calls:
        return message
    extras = {key: value for key, value in message.additional_kwargs.items() if key != "tool_calls"}
    return message.model_copy(
        update={"tool_calls": list(mended.values()), "invalid_tool_calls": [], "additional_kwargs": extras}
    )
