"""A message in LangChain's form, as plain JSON, and in AG-UI's."""

from collections.abc import Iterator
from typing import Any

import orjson
from ag_ui import core
from langchain_core.messages import AIMessage, HumanMessage

from threadkeep.api.plain_text import text_of
from threadkeep.tools import frontend_calls
from threadkeep.wire import Json

_TYPES = {
    **dict.fromkeys(("human", "user"), "human"),
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "ai"),
    **dict.fromkeys(("system", "developer"), "system"),
    "tool": "tool",
}
_SOURCE_KEYS = {"data": "base64", "url": "url", "file": "file_id"}
_MEDIA: dict[str, Any] = {
    "image": core.ImagePart,
    "audio": core.AudioPart,
    "video": core.VideoPart,
    "file": core.DocumentPart,
}


def normal(given: Any, default_id: str) -> Json | None:
    """With a `type` and an `id`, in whichever way a graph has spelt it. None if it is no message."""
    match given:
        case str(text):
            given = {"role": "user", "content": text}
        case [str(role), content]:
            given = {"role": role, "content": content}
    if not isinstance(given, dict) or not (kind := _TYPES.get(str(given.get("role") or given.get("type")))):
        return None
    return {**given, "type": kind, "id": str(given.get("id") or default_id)}


def transcript_in(values: Any) -> list[Json] | None:
    """None for a state that has none."""
    found = values.get("messages") if isinstance(values, dict) else values
    if not isinstance(found, list):
        return None
    if found is values and not (found and all(isinstance(one, dict) and "content" in one for one in found)):
        return None
    return [message for place, one in enumerate(found) if (message := normal(one, f"message-{place}"))]


def state_in(values: Any) -> Any:
    """AG-UI keeps the transcript apart from the state."""
    if isinstance(values, dict):
        return {key: value for key, value in values.items() if key != "messages" and not key.startswith("__")}
    return {} if values is None or transcript_in(values) else values


def waits_for_the_client(message: Json) -> bool:
    return message["type"] == "tool" and frontend_calls.is_placeholder(message.get("response_metadata"))


def open_calls(transcript: list[Json]) -> dict[str, Json]:
    """The placeholders that a frontend tool's result may still replace, by the id of their call."""
    start = len(transcript)
    while start and transcript[start - 1]["type"] == "tool":
        start -= 1
    return {str(one.get("tool_call_id")): one for one in transcript[start:] if waits_for_the_client(one)}


def reasoning_id(message_id: str) -> str:
    return f"{message_id}-reasoning"


def reasoning_of(message: Json) -> str:
    match message:
        case {"additional_kwargs": {"reasoning_content": str(text)}} if text:
            return text
    return "".join(
        str(block.get("reasoning") or "") for block in _blocks_of(message) if block.get("type") == "reasoning"
    )


def calls_of(message: Json) -> Iterator[core.ToolCall]:
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else ():
        match call:
            case {"id": str(call_id), "name": str(name), "args": args}:
                arguments = orjson.dumps(args).decode()
            case {"id": str(call_id), "function": {"name": str(name), "arguments": str(arguments)}}:
                pass
            case _:
                continue
        yield core.ToolCall(id=call_id, function=core.FunctionCall(name=name, arguments=arguments))


def content_of(message: Json) -> str | list[core.ContentPart]:
    parts = [part for block in _blocks_of(message) if (part := _part(block))]
    return text_of(message) if all(part.type == "text" for part in parts) else parts


def to_ag_ui(transcript: list[Json]) -> Iterator[core.Message]:
    for message in transcript:
        message_id, name = message["id"], message.get("name") and str(message["name"])
        if message["type"] == "human":
            yield core.UserMessage(id=message_id, name=name or None, content=content_of(message))
        elif message["type"] == "system":
            yield core.SystemMessage(id=message_id, content=text_of(message))
        elif message["type"] == "ai":
            if reasoning := reasoning_of(message):
                yield core.ReasoningMessage(id=reasoning_id(message_id), content=reasoning)
            calls = list(calls_of(message))
            yield core.AssistantMessage(id=message_id, content=text_of(message), tool_calls=calls or None)
        elif not waits_for_the_client(message):
            yield core.ToolMessage(
                id=message_id,
                tool_call_id=str(message.get("tool_call_id")),
                content=content_of(message),
                error=text_of(message) if message.get("status") == "error" else None,
            )


def from_ag_ui(
    message: core.UserMessage | core.AssistantMessage | core.SystemMessage | core.DeveloperMessage,
) -> Json:
    """Without any tool calls: only the model makes those."""
    named = {"name": message.name} if message.name else {}
    return {"role": message.role, "id": message.id, "content": _content(message.content or ""), **named}


def result_in_place_of(placeholder: Json, result: core.ToolMessage) -> Json:
    content = _content(result.content)
    if result.error:
        failure = f"Error: {result.error}"
        content = f"{failure}\n{content}".strip() if isinstance(content, str) else [_text(failure), *content]
    same = {key: placeholder.get(key) for key in ("type", "id", "name", "tool_call_id")}
    return {**same, "content": content, "status": "error" if result.error else "success"}


def _content(given: str | list[core.ContentPart]) -> str | list[Json]:
    return given if isinstance(given, str) else [_block(part) for part in given]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _block(part: core.ContentPart) -> Json:
    if isinstance(part, core.TextPart):
        return _text(part.text)
    block = {
        "type": "file" if part.type == "document" else part.type,
        _SOURCE_KEYS[part.source.type]: part.source.value,
        "mime_type": part.source.mime_type,
        "filename": part.metadata.get("filename") if isinstance(part.metadata, dict) else None,
    }
    return {key: value for key, value in block.items() if isinstance(value, str)}


def _blocks_of(message: Json) -> list[Json]:
    """In LangChain's standard form, whichever provider's they were written in."""
    if not isinstance(content := message.get("content"), list):
        return []
    kind = AIMessage if message["type"] == "ai" else HumanMessage
    try:
        blocks = kind(content, response_metadata=message.get("response_metadata") or {}).content_blocks
    except (ValueError, LookupError, TypeError, AttributeError):  # A graph's state may hold anything.
        return []
    return [dict(block) for block in blocks]


def _part(block: Json) -> core.ContentPart | None:
    source: core.PartSource
    match block:
        case {"type": "text", "text": str(text)}:
            return core.TextPart(text=text)
        case {"base64": str(value), "mime_type": str(mime_type)}:
            source = core.DataSource(value=value, mime_type=mime_type)
        case {"url": str(value)}:
            source = core.UrlSource(value=value)
        case {"file_id": str(value)}:
            source = core.FileSource(value=value)
        case _:
            return None
    if (kind := _MEDIA.get(str(block.get("type")))) is None:
        return None
    part: core.ContentPart = kind(
        source=source, metadata={"filename": block["filename"]} if block.get("filename") else None
    )
    return part
