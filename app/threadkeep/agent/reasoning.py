"""Which of a reply's reasoning may go back to the model.

Only the model that wrote it can read signed reasoning. Claude also binds it to all that came before it in
the request, and refuses it after any change. So such a reply notes a digest of its request, and its
reasoning is sent only for as long as that digest still matches.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from threadkeep.agent.openai_compatible import DETAILS, REASONING
from threadkeep.agent.pairing import has_portable_id
from threadkeep.agent.request_note import sent_for

_BOUND_BLOCKS = ("thinking", "redacted_thinking", "reasoning_content", "reasoning")
_CLAUDE_HOSTS = ("anthropic", "bedrock", "bedrock_converse")


@dataclass(frozen=True)
class Preamble:
    """What a request holds ahead of its messages."""

    system: SystemMessage | None
    tools: Sequence[BaseTool | dict[str, Any]]
    has_response_format: bool

    @cached_property
    def as_sent(self) -> bytes:
        tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in self.tools]
        return _bytes([self.system and self.system.content, tools, self.has_response_format])


def plain(reply: AIMessage) -> AIMessage:
    """The reply's text and calls alone, which any provider takes."""
    return AIMessage(
        str(reply.text), id=reply.id, tool_calls=reply.tool_calls, invalid_tool_calls=reply.invalid_tool_calls
    )


def has_more_than_text(reply: AIMessage) -> bool:
    has_own_ids = bool(reply.response_metadata) and not all(map(has_portable_id, reply.tool_calls))
    return has_own_ids or not isinstance(reply.content, str) or any(reply.additional_kwargs.values())


def readable_by(model: str, transcript: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The transcript with other models' replies made plain."""
    return [
        plain(message)
        if isinstance(message, AIMessage) and sent_for(message).get("model", model) != model
        else message
        for message in transcript
    ]


def is_bound(message: AnyMessage) -> bool:
    details = message.additional_kwargs.get(DETAILS)
    if isinstance(details, list) and any("anthropic" in str(_field(one, "format")) for one in details):
        return True
    return message.response_metadata.get("model_provider") in _CLAUDE_HOSTS and any(
        _field(block, "type") in _BOUND_BLOCKS for block in message.content
    )


def still_valid(head: Preamble, messages: list[AnyMessage]) -> list[AnyMessage]:
    """The messages less the reasoning that was bound to another request."""
    if not any(map(is_bound, messages)):
        return messages
    digest, kept = hashlib.sha256(head.as_sent), []
    for message in messages:
        # A reply with no digest may still be valid. If not, the provider says so once.
        if is_bound(message) and sent_for(message).get("digest") not in (None, digest.hexdigest()[:16]):
            message = _unbound(message)
        digest.update(_as_sent(message))
        kept.append(message)
    return kept


def digest_of(head: Preamble, messages: Iterable[AnyMessage]) -> str:
    return hashlib.sha256(head.as_sent + b"".join(map(_as_sent, messages))).hexdigest()[:16]


def _unbound(message: AnyMessage) -> AnyMessage:
    content = message.content
    if not isinstance(content, str):
        content = [block for block in content if _field(block, "type") not in _BOUND_BLOCKS]
    extras = {
        key: value for key, value in message.additional_kwargs.items() if key not in (DETAILS, REASONING)
    }
    return message.model_copy(update={"content": content, "additional_kwargs": extras})


def _as_sent(message: AnyMessage) -> bytes:
    calls = [(call["id"], call["name"], call["args"]) for call in getattr(message, "tool_calls", [])]
    result_of = getattr(message, "tool_call_id", None), getattr(message, "status", None)
    return _bytes([message.type, message.content, calls, result_of, message.additional_kwargs.get(DETAILS)])


def _bytes(value: object) -> bytes:
    return json.dumps(value, default=str).encode()


def _field(block: object, key: str) -> Any:
    return block.get(key) if isinstance(block, dict) else None
