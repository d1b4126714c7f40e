"""Estimating and cutting by size, with no tokenizer.

LangChain's estimate of four characters to a token is several times too low for most scripts other than
Latin, and low for JSON. Three bytes of UTF-8 is closer for those, and generous for English.
"""

import json
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

from threadkeep.agent.openai_compatible import REASONING
from threadkeep.wire import Json

BYTES_PER_TOKEN = 3
CUT_MARK = "\n[… cut to fit …]\n"
SHORTEST = 30
"""No text is cut to fewer tokens than this."""
TOOL_INSTRUCTIONS = 150
"""What a chat template adds to explain how tools are called."""

_PER_MESSAGE = 10
_PER_CALL = 25
_PER_ATTACHMENT = 1000
_ATTACHMENTS = ("image", "image_url", "audio", "input_audio", "video", "file", "document")


def of_text(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // BYTES_PER_TOKEN)


def of_json(value: Any) -> int:
    return of_text(json.dumps(value, ensure_ascii=False, default=str))


def of_message(message: AnyMessage) -> int:
    content = message.content
    size = _PER_MESSAGE + (of_text(content) if isinstance(content, str) else sum(map(_of_block, content)))
    if isinstance(message, AIMessage):
        size += sum(_PER_CALL + of_text(call["name"]) + of_json(call["args"]) for call in message.tool_calls)
        size += of_text(str(message.additional_kwargs.get(REASONING, "")))
    return size


def _of_block(block: str | Json) -> int:
    return (
        _PER_ATTACHMENT if isinstance(block, dict) and block.get("type") in _ATTACHMENTS else of_json(block)
    )


def cut_text(text: str, limit: int, *, tail: float = 0.3) -> str:
    """At most `limit` tokens of the text: its start, a mark, and the share `tail` from its end."""
    if of_text(text) <= limit:
        return text
    room = limit * BYTES_PER_TOKEN - len(CUT_MARK.encode())
    if room <= 0:
        return ""
    data, end = text.encode(errors="replace"), int(room * tail)
    start, finish = data[: room - end], data[len(data) - end :]
    return start.decode(errors="ignore") + CUT_MARK + finish.decode(errors="ignore")


def cut_message(message: AnyMessage, limit: int) -> AnyMessage:
    """The message with its content, its reasoning and each call's arguments cut to `limit` tokens."""
    changes: Json = {}
    if isinstance(message.content, str):
        changes["content"] = cut_text(message.content, limit)
    elif sum(map(_of_block, message.content)) > limit:
        changes["content"] = _cut_blocks(message, limit)
    if isinstance(message, AIMessage):
        changes["tool_calls"] = [
            {**call, "args": _cut_args(call["args"], limit)} for call in message.tool_calls
        ]
        if reasoning := message.additional_kwargs.get(REASONING):
            shorter = cut_text(str(reasoning), limit)
            changes["additional_kwargs"] = {**message.additional_kwargs, REASONING: shorter}
    return message.model_copy(update=changes)


def _cut_blocks(message: AnyMessage, limit: int) -> str | list[Any]:
    attached = [b for b in message.content if isinstance(b, dict) and b.get("type") in _ATTACHMENTS]
    kept = attached[: (limit - SHORTEST) // _PER_ATTACHMENT]
    text = message.text + ("\n[attachment left out]" if len(kept) < len(attached) else "")
    text = cut_text(text, limit - len(kept) * _PER_ATTACHMENT) or CUT_MARK
    return [{"type": "text", "text": text}, *kept] if kept else text


def _cut_args(args: Json, limit: int) -> Json:
    if of_json(args) <= limit:
        return args
    # The names stay where they can, because models imitate their own earlier calls.
    share = limit // len(args)
    shorter = {
        name: value if of_json(value) <= share else cut_text(str(value), share)
        for name, value in args.items()
    }
    return shorter if share >= SHORTEST else {"cut_arguments": cut_text(str(args), limit)}
