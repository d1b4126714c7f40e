"""What a tool call ends with, and what it tells on the way."""

from collections.abc import Iterator
from typing import Any

import orjson

from threadkeep import wire
from threadkeep.api import plain_text
from threadkeep.api.mcp_server.tool_schemas import AssistantTool
from threadkeep.wire import Json

_LONGEST_PROGRESS = 500


def tool_result(tool: AssistantTool, fields: Json, output: Any = None) -> Json:
    """Hosts show their model either the content or the structured content, so both tell everything."""
    message = plain_text.last_reply(output) if fields["status"] == "done" else None
    reply = plain_text.text_of(message) if message else None
    if (rest := plain_text.beside_messages(output)) is not None:
        fields = {**fields, "output": rest}
    words = fields.get("note") or (plain_text.reply_text(output) if output is not None else "")
    told = {key: value for key, value in fields.items() if key != "note" and (key != "output" or message)}
    content = [*([_text(words)] if words else []), *_files(message or {}), _text(wire.dumps(told).decode())]
    structured = fields | ({} if reply is None else {"reply": reply})
    # Nothing holds a graph to its own types, and clients raise on a result that breaks the schema.
    if "output" in structured and not tool.fits(structured):
        structured["reply"] = reply or words
        del structured["output"]
    is_error = fields["status"] in ("failed", "cancelled")
    return {"content": content, "structuredContent": structured, "isError": is_error}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _files(message: Json) -> Iterator[Json]:
    for block in content if isinstance(content := message.get("content"), list) else ():
        match block:
            case {"type": "image" | "audio" as kind, "base64": str(data), "mime_type": str(mime_type)}:
                yield {"type": kind, "data": data, "mimeType": mime_type}
            case {"type": "file", "base64": str(data), "mime_type": str(mime_type)}:
                resource = {"uri": "attachment:file", "mimeType": mime_type, "blob": data}
                yield {"type": "resource", "resource": resource}


def progress_text(mode: str, data: bytes) -> str | None:
    """An event of a run in a few words, if it tells of progress."""
    match mode, orjson.loads(data):
        case "tools", {"event": "on_tool_start", "name": str(name)}:
            text = f"Calling {name}"
        case "updates", dict(nodes) if nodes and not any(name.startswith("__") for name in nodes):
            text = f"Finished {', '.join(nodes)}"
        case "custom", str(text) | {"message": str(text)} | {"status": str(text)}:
            pass
        case "custom", _:
            text = data[: 4 * _LONGEST_PROGRESS].decode(errors="ignore")
        case _:
            return None
    return text[:_LONGEST_PROGRESS]
