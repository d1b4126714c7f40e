"""Images and files in messages: one spelling for them, and leaving them out."""

from typing import Any

from langchain_core.messages import AnyMessage

from threadkeep.wire import Json

_MEDIA = ("image", "audio", "video", "file")
_LEFT_OUT = "[An attachment is left out here, because your provider refused it. Tell the user if it matters.]"


def standardized(message: AnyMessage) -> AnyMessage:
    """The message with the blocks of LangChain for JavaScript spelt as Python's reads them."""
    if isinstance(message.content, str) or not any(map(_is_from_a_browser, message.content)):
        return message
    blocks: list[Any] = message.content
    content = [_respelt(block) if _is_from_a_browser(block) else block for block in blocks]
    return message.model_copy(update={"content": content})


def _is_from_a_browser(block: str | Json) -> bool:
    return (
        isinstance(block, dict)
        and block.get("type") in _MEDIA
        and "source_type" not in block
        and not block.keys().isdisjoint(("mimeType", "data", "fileId"))
    )


def _respelt(block: Json) -> Json:
    data, mime_type = block.get("data"), block.get("mimeType") or block.get("mime_type")
    if isinstance(data, str) and data.startswith("data:"):
        head, _, data = data.partition(",")
        mime_type = mime_type or head.removeprefix("data:").partition(";")[0]
    found = {
        "type": block["type"],
        "base64": data or block.get("base64"),
        "url": block.get("url"),
        "file_id": block.get("fileId"),
        "mime_type": mime_type,
    }
    if block["type"] == "file" and isinstance(details := block.get("metadata"), dict):
        found["filename"] = details.get("filename") or details.get("name")
    return {key: value for key, value in found.items() if value}


def _is_text(block: str | Json) -> bool:
    return isinstance(block, str) or (block.get("type") == "text" and isinstance(block.get("text"), str))


def has_any(message: AnyMessage) -> bool:
    return not isinstance(message.content, str) and not all(map(_is_text, message.content))


def left_out(message: AnyMessage) -> AnyMessage:
    blocks: list[Any] = [message.content] if isinstance(message.content, str) else message.content
    texts = [_LEFT_OUT if not _is_text(b) else b if isinstance(b, str) else b["text"] for b in blocks]
    return message.model_copy(update={"content": "\n".join(texts)})
