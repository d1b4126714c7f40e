"""Translates between a message's parts and what graphs take and give."""

import base64
import json
import mimetypes
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from threadkeep.api import plain_text
from threadkeep.api.a2a.errors import A2aError, Code
from threadkeep.api.a2a.params import Part
from threadkeep.errors import Invalid
from threadkeep.wire import Json

_MEDIA = ("image", "audio", "video")


def graph_input(parts: Sequence[Part], schema: Json | None) -> Any:
    """A data part that has only fields of the graph's input sets those. The rest is what the user says."""
    fields, said = plain_text.fields_of(schema), list[Part]()
    given: Json = {}
    for part in parts:
        if isinstance(part.data, dict) and part.data and part.data.keys() <= fields.keys():
            given |= part.data
        else:
            said.append(part)
    if not said:
        return given
    if plain_text.takes_messages(schema):
        earlier = given.get("messages", [])
        message = plain_text.user_message(_content(said))
        return given | {"messages": [*(earlier if isinstance(earlier, list) else [earlier]), message]}
    if len(parts) == 1 and parts[0].data is not None:
        return parts[0].data
    from_text = plain_text.as_input(only_text(said), schema)
    if given and given.keys() & from_text.keys():
        raise Invalid(f"The text and a data part both give `{next(iter(from_text))}`. Send one of them.")
    return given | from_text if given else from_text


def only_text(parts: Sequence[Part]) -> str:
    if isinstance(content := _content(parts), str):
        return content
    raise A2aError(
        Code.CONTENT_TYPE_NOT_SUPPORTED, "Only text and data can be taken here, and no other file."
    )


def _content(parts: Sequence[Part]) -> str | list[Json]:
    blocks = [_block(part) for part in parts]
    if all(block["type"] == "text" for block in blocks):
        return "\n\n".join(block["text"] for block in blocks)
    return blocks


def _block(part: Part) -> Json:
    """One of LangChain's standard content blocks."""
    if part.text is not None:
        return {"type": "text", "text": part.text}
    if part.data is not None:
        return {"type": "text", "text": json.dumps(part.data, ensure_ascii=False)}
    # Only the suffix, since `guess_type` parses a name as a URL, and raises for a bad one.
    guessed, _ = mimetypes.guess_type(f"file{PurePosixPath(part.filename).suffix}")
    media_type = part.media_type or guessed or "application/octet-stream"
    label = " ".join(filter(None, ["File", part.filename, f"({media_type})"]))
    if part.raw is None:
        # Given a block with a URL, the packages of some providers would download it, on this server.
        return {"type": "text", "text": f"{label}: {part.url}"}
    if media_type.startswith(("text/", "application/json")):
        with suppress(UnicodeDecodeError):
            return {"type": "text", "text": f"{label}:\n{base64.b64decode(part.raw).decode('utf-8-sig')}"}
    kind = media_type.partition("/")[0]
    block: Json = {"type": kind if kind in _MEDIA else "file", "base64": part.raw, "mime_type": media_type}
    return block | ({"extras": {"filename": part.filename}} if part.filename else {})


def parts_of_message(message: Json) -> list[Json]:
    """Its text and its files."""
    text, content = plain_text.text_of(message), message.get("content")
    files = [part for block in content if (part := _file_part(block))] if isinstance(content, list) else []
    return [{"text": text}, *files] if text or not files else files


def _file_part(block: Any) -> Json | None:
    if not isinstance(block, dict) or block.get("type") not in (*_MEDIA, "file"):
        return None
    extras = block.get("extras")
    named = {
        "raw": block.get("base64"),
        "url": None if block.get("base64") else block.get("url"),
        "mediaType": block.get("mime_type"),
        "filename": block.get("filename") or (isinstance(extras, dict) and extras.get("filename")),
    }
    part = {name: value for name, value in named.items() if value and isinstance(value, str)}
    return part if part.keys() & {"raw", "url"} else None


def parts_of_input(given: Any) -> list[Json]:
    match given:
        case {"messages": [*_, {"content": _} as message]}:
            rest = plain_text.beside_messages(given)
            return [*parts_of_message(message), *([part_of_value(rest)] if rest else [])]
    return [part_of_value(given)]


def part_of_value(value: Any) -> Json:
    return {"text": value} if isinstance(value, str) else {"data": value, "mediaType": "application/json"}
