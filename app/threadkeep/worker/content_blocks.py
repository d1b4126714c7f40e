"""A model's chunks as content-block events.

LangGraph can make these itself, but only by calling models in another way, which changes the messages that
are stored and what callbacks see. A graph should do the same whoever is watching it.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_usage

from threadkeep.wire import Json

# A block's type, with the field that grows and the type of the delta that adds to it.
_GROWING = {
    "text": ("text", "text-delta"),
    "reasoning": ("reasoning", "reasoning-delta"),
    "tool_call_chunk": ("args", "tool-call-delta"),
}


@dataclass
class _Block:
    index: int
    fields: Json
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> Json:
        kind = self.fields["type"]
        if kind not in _GROWING:
            return self.fields
        text = "".join(self.pieces)
        if kind != "tool_call_chunk":
            return {**self.fields, _GROWING[kind][0]: text}
        call = {"id": self.fields.get("id"), "name": self.fields.get("name")}
        try:
            args = json.loads(text.strip() or "{}", strict=False)
        except (ValueError, RecursionError):
            args = None
        if isinstance(args, dict):
            return {"type": "tool_call", **call, "args": args}
        return {"type": "invalid_tool_call", **call, "args": text, "error": "not a JSON object"}


class MessageEvents:
    """One message."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[str, Any], _Block] = {}
        self._finish: Json = {"event": "message-finish"}
        self._has_started = False
        self.size = 0
        """How many blocks have been started."""
        self.finished = False

    def add(self, message: AIMessage) -> Iterator[Json]:
        """A whole message, or a chunk of one."""
        is_chunk = isinstance(message, AIMessageChunk)
        if not self._has_started:
            self._has_started = True
            yield {"event": "message-start", "role": "ai"}
        for position, block in enumerate(blocks_of(message)):
            # Chunks of one block share its index. Plain text has none, and is all one block.
            grows = is_chunk and block["type"] in ("text", "reasoning")
            fallback = "plain" if grows else (self.size, position)
            index = block.get("index")
            yield from self._add_block((block["type"], fallback if index is None else index), block)
        if message.usage_metadata:
            self._finish["usage"] = add_usage(self._finish.get("usage"), message.usage_metadata)
        if reason := message.response_metadata.get("finish_reason"):
            self._finish["finish_reason"] = reason
        if not isinstance(message, AIMessageChunk) or message.chunk_position == "last":
            yield from self.finish()

    def finish(self) -> Iterator[Json]:
        self.finished = True
        for block in self._blocks.values():
            yield {"event": "content-block-finish", "index": block.index, "content": block.whole()}
        self._blocks.clear()
        yield self._finish

    def withdraw(self) -> Iterator[Json]:
        """Some clients keep a message that ended in an error, so it is emptied first."""
        for index in range(self.size):
            yield {"event": "content-block-finish", "index": index, "content": {"type": "text", "text": ""}}
        yield {"event": "error", "code": "retracted", "message": "The reply broke off, and is not kept."}

    def _add_block(self, key: tuple[str, Any], fields: Json) -> Iterator[Json]:
        fields.pop("index", None)
        name, delta = _GROWING.get(fields["type"], (None, None))
        piece = fields.pop(name, None) if name else None
        block = self._blocks.get(key)
        if block is None:
            block = self._blocks[key] = _Block(self.size, fields)
            self.size += 1
            content = {**fields, name: ""} if name else dict(fields)
            yield {"event": "content-block-start", "index": block.index, "content": content}
        else:
            block.fields |= {key: value for key, value in fields.items() if value}
        if piece:
            block.pieces.append(piece)
            event = {
                "event": "content-block-delta",
                "index": block.index,
                "delta": {"type": delta, name: piece},
            }
            # @langchain/react 1.1 throws on a call's delta, unless it comes in the older form too.
            yield {**event, "content": {**block.fields, name: piece}} if name == "args" else event


def blocks_of(message: AIMessage) -> list[Json]:
    blocks: list[Json] = [dict(block) for block in message.content_blocks]
    # OpenAI-compatible servers put it here, where LangChain doesn't look if the provider is "openai".
    reasoning = message.additional_kwargs.get("reasoning_content")
    if reasoning and isinstance(reasoning, str) and all(block["type"] != "reasoning" for block in blocks):
        return [{"type": "reasoning", "reasoning": reasoning}, *blocks]
    return blocks
