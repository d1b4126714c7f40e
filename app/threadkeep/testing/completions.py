"""Writes a scripted reply in the format of OpenAI's Chat Completions, whole or as a stream's chunks."""

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Body = dict[str, Any]


@dataclass
class ScriptedCall:
    name: str
    arguments: str = "{}"
    id: str | None = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:12]}")

    def __repr__(self) -> str:
        return f"{self.name}({self.arguments})"


def call(tool: str, /, **arguments: Any) -> ScriptedCall:
    """A reply of the model that calls this tool."""
    return ScriptedCall(tool, json.dumps(arguments))


def words_of(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def count_tokens(request: Body) -> int:
    """The scripted model's tokenizer: four bytes to a token."""
    return len(json.dumps([request["messages"], request.get("tools", [])], ensure_ascii=False).encode()) // 4


def tokens_used(request: Body, text: str, calls: Sequence[ScriptedCall]) -> tuple[int, int]:
    return count_tokens(request), len(words_of(text)) + 5 * len(calls)


def usage_of(read: int, written: int) -> Body:
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def finish_reason_of(calls: Sequence[ScriptedCall]) -> str:
    return "tool_calls" if calls else "stop"


def message_of(text: str, calls: Sequence[ScriptedCall]) -> Body:
    made = {"tool_calls": [_wire_call(one, one.arguments) for one in calls]} if calls else {}
    return {"role": "assistant", "content": text or None, **made}


def whole_reply(request: Body, message: Body, finish_reason: str, usage: Body) -> Body:
    choices = [{"index": 0, "message": message, "finish_reason": finish_reason}]
    return {**_envelope(request, "chat.completion"), "choices": choices, "usage": usage}


class ChunkWriter:
    """Gives the bytes of one streamed reply's events."""

    def __init__(self, request: Body) -> None:
        self._envelope = _envelope(request, "chat.completion.chunk")
        self._wants_usage = (request.get("stream_options") or {}).get("include_usage")

    def delta(self, finish_reason: str | None = None, **fields: Any) -> bytes:
        return self._event(choices=[{"index": 0, "delta": fields, "finish_reason": finish_reason}])

    def calls(self, calls: Sequence[ScriptedCall]) -> Iterator[bytes]:
        for index, one in enumerate(calls):
            half = len(one.arguments) // 2
            yield self.delta(tool_calls=[{"index": index, **_wire_call(one, one.arguments[:half])}])
            yield self.delta(tool_calls=[{"index": index, "function": {"arguments": one.arguments[half:]}}])

    def ending(self, finish_reason: str, usage: Body) -> Iterator[bytes]:
        yield self.delta(finish_reason)
        if self._wants_usage:
            yield self._event(choices=[], usage=usage)
        yield b"data: [DONE]\n\n"

    def _event(self, **fields: Any) -> bytes:
        return f"data: {json.dumps({**self._envelope, **fields})}\n\n".encode()


def _wire_call(made: ScriptedCall, arguments: str) -> Body:
    return {"id": made.id, "type": "function", "function": {"name": made.name, "arguments": arguments}}


def _envelope(request: Body, kind: str) -> Body:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": 1, "model": request["model"]}
