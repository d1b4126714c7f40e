"""Turns an MCP tool's answer into text for the model, and keeps its other content for clients."""

from dataclasses import dataclass
from typing import Any

from threadkeep import wire
from threadkeep.mcp.framing import Message, reason_for


@dataclass(frozen=True)
class CallResult:
    text: str
    artifact: dict[str, Any] | None = None
    failed: bool = False


def read_answer(server: str, answer: Message) -> CallResult:
    result, error = answer.get("result"), answer.get("error")
    if isinstance(error, dict):
        reason = reason_for(error.get("code"), error.get("message"), "the call")
        return CallResult(f'MCP server "{server}" {reason}', failed=True)
    if not isinstance(result, dict):
        return CallResult(
            f'MCP server "{server}" sent a malformed answer: {_json(result or error)}', failed=True
        )

    content, structured = result.get("content") or [], result.get("structuredContent")
    blocks = content if isinstance(content, list) else [content]
    others = [block for block in blocks if not _is_text(block)]
    parts = [text for block in blocks if (text := _describe(block))]
    if structured is not None and not any(_is_text(block) and block["text"] for block in blocks):
        parts.append(_json(structured))
    failed = result.get("isError") is True
    nothing = "The tool failed without saying why." if failed else "The tool returned no content."
    artifact = {"structured_content": structured, "content": others}
    return CallResult(
        "\n".join(parts) or nothing, artifact if others or structured is not None else None, failed
    )


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)


def _describe(block: Any) -> str:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return f"[{kind}: {_binary(block, data)}]"
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            return f"[resource {resource.get('uri')}]\n{text}"
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            return f"[resource {resource.get('uri')}: {_binary(resource, data)}]"
        case {"type": "resource_link", "uri": uri}:
            details = [str(block[key]) for key in ("name", "mimeType", "description") if block.get(key)]
            return f"[link to resource {', '.join([str(uri), *details])}]"
        case {"type": str(kind)}:
            return f"[content of type {kind}, passed to the client]"
        case _:
            return _json(block)


def _binary(holder: dict[str, Any], encoded: str) -> str:
    size = len(encoded) * 3 // 4 - encoded[-2:].count("=")
    return f"{holder.get('mimeType') or 'unknown type'}, {size} bytes, passed to the client"


def _json(value: Any) -> str:
    return wire.dumps(value).decode()
