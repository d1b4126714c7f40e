"""Reads a thread's messages for the guard: the model's latest reply, and this turn's failures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, HumanMessage, InvalidToolCall, ToolCall, ToolMessage

from threadkeep.tools.ledger import digest

_FAILURES = {"refused", "failed", "timed_out", "bad_output"}
_CUT_OFF = ("length", "max_tokens", "MAX_TOKENS", "model_length", "model_context_window_exceeded")
_REFUSED = (
    *("refusal", "content_filter", "content_filtered", "guardrail_intervened"),
    *("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "RECITATION", "SPII"),
)
_REASON_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason")
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call")


def messages_of(state: Any) -> Sequence[Any]:
    if isinstance(state, list):
        return state
    found = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    return found or []


@dataclass(frozen=True)
class ModelReply:
    """A message of the model's, and the results that it has so far."""

    message: AIMessage
    position: int
    answered: dict[str, ToolMessage]

    @classmethod
    def latest(cls, messages: Sequence[Any]) -> "ModelReply | None":
        return next(cls.newest_first(messages), None)

    @classmethod
    def newest_first(cls, messages: Sequence[Any]) -> Iterator["ModelReply"]:
        answered: dict[str, ToolMessage] = {}
        for position in reversed(range(len(messages))):
            message = messages[position]
            if isinstance(message, AIMessage):
                yield cls(message, position, answered)
                answered = {}
            elif isinstance(message, ToolMessage):
                answered[message.tool_call_id] = message

    def ref(self, call: ToolCall | InvalidToolCall) -> UUID:
        """Models reuse call ids from one reply to the next, and an edit of the state may change a call."""
        return digest(self.message.id or self.position, call["id"], call["name"], call["args"])

    def was_cut_off_in(self, call: ToolCall) -> bool:
        """LangChain closes the brackets of half-written arguments, so they look whole."""
        return hit_length_limit(self.message) and call["id"] in [
            last["id"] for last in self.message.tool_calls[-1:]
        ]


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
    calls = list(mended.values())
    return message if calls == message.tool_calls else with_calls(message, calls)


def with_calls(message: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """A copy that makes exactly these calls, in every place where providers keep them."""
    content = message.content
    if isinstance(content, list):
        content = [b for b in content if isinstance(b, str) or b.get("type") not in _CALL_BLOCKS]
    extras = {k: v for k, v in message.additional_kwargs.items() if k not in ("tool_calls", "function_call")}
    changes = {"content": content, "tool_calls": calls, "invalid_tool_calls": [], "additional_kwargs": extras}
    return message.model_copy(update=changes)


def ended_with(reply: AIMessage, reasons: Sequence[str]) -> bool:
    """Providers differ in where they say why a reply ended."""
    return any(reply.response_metadata.get(key) in reasons for key in _REASON_KEYS)


def hit_length_limit(reply: AIMessage) -> bool:
    return ended_with(reply, _CUT_OFF)


def refusal_in(reply: AIMessage) -> str:
    """The words with which the model refused, if it did."""
    blocks = [block for block in reply.content if isinstance(block, dict) and block.get("type") == "refusal"]
    return "".join(str(holder.get("refusal") or "") for holder in blocks or [reply.additional_kwargs])


def was_refused(reply: AIMessage) -> bool:
    """By the model, or by its provider's filter."""
    details = (reply.response_metadata.get(key) for key in ("prompt_feedback", "incomplete_details"))
    is_blocked = any(
        isinstance(one, dict) and (one.get("block_reason") or one.get("reason") in _REFUSED)
        for one in details
    )
    return is_blocked or ended_with(reply, _REFUSED) or bool(refusal_in(reply))
