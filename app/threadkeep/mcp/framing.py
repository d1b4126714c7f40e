"""Splits an MCP server's bytes into JSON-RPC messages, in bounded memory."""

import gc
import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import orjson

from threadkeep import wire

Message = dict[str, Any]

_EDGE = 512
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID = rb'"id"\s*:\s*(\d{1,18})'
_ID_FIRST = re.compile(
    rb'\{\s*(?:%b\s*,\s*)?%b\s*,\s*(?:%b\s*,\s*)?"(?:result|error)"' % (_VERSION, _ID, _VERSION)
)
_ID_LAST = re.compile(rb"%b\s*(?:,\s*%b\s*)?\}\s*$" % (_ID, _VERSION))
_START = re.compile(rb'(?:^\s*\[\s*)?\{\s*"(?:jsonrpc|id|result|error|method|params)"')


@dataclass(frozen=True)
class Oversized:
    """What is kept of a line that is over the limit."""

    head: bytes
    tail: bytes

    def answered_id(self) -> int | None:
        match = _ID_FIRST.match(self.head) or _ID_LAST.search(self.tail)
        return int(match[1]) if match else None


Frame = bytes | Oversized


class Lines:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()
        self._head: bytes | None = None

    def feed(self, chunk: bytes) -> list[Frame]:
        """Return the lines that `chunk` completes."""
        *ended, rest = chunk.split(b"\n")
        lines: list[Frame] = []
        if ended:
            self.add(ended[0])
            lines.append(self.take())
            limit = self._limit
            lines += [x if len(x) <= limit else Oversized(x[:_EDGE], x[-_EDGE:]) for x in ended[1:]]
        self.add(rest)
        return lines

    def add(self, part: bytes) -> None:
        self._buffer += part
        if self._head is None and len(self._buffer) > self._limit:
            self._head = bytes(self._buffer[:_EDGE])
        if self._head is not None:
            del self._buffer[:-_EDGE]

    def take(self) -> Frame:
        """Return all that was added since the last line."""
        line, head = bytes(self._buffer), self._head
        self._buffer, self._head = bytearray(), None
        return line if head is None else Oversized(head, line)


@dataclass
class SseEvent:
    """A server-sent event."""

    name: bytes = b"message"
    data: Frame = b""
    id: str | None = None
    retry_seconds: float | None = None


async def events(chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[SseEvent]:
    lines, data = Lines(limit + len(b"data: \r")), Lines(limit + len(b"\n"))
    event = SseEvent()
    async for chunk in chunks:
        for line in lines.feed(chunk):
            if isinstance(line, Oversized):
                event.data = Oversized(line.head.removeprefix(b"data:").lstrip(), line.tail)
                continue
            field, colon, value = line.removesuffix(b"\r").partition(b":")
            if field == b"data":
                data.add(value.removeprefix(b" ") + b"\n")
            elif field == b"event":
                event.name = value.strip()
            elif field == b"id":
                event.id = value.strip().decode("ascii", "ignore")
            elif field == b"retry" and value.strip().isdigit():
                event.retry_seconds = float(value) / 1000
            elif not field and not colon:
                gathered = data.take()
                event.data = event.data or gathered
                yield event
                event = SseEvent()


def decode(line: bytes) -> tuple[bytes, list[Message]]:
    """Split a line into what isn't protocol and what is.

    It can hold both: a `print` with no newline lands in front of the next message.
    """
    if b'"jsonrpc"' not in line:
        return line, []
    start = 0
    if (value := _parse(line)) is None and (match := _START.search(line)) and (start := match.start()):
        value = _parse(line[start:])
    batch = value if isinstance(value, list) else [value]
    messages = [item for item in batch if isinstance(item, dict) and item.get("jsonrpc") == "2.0"]
    return (line[:start], messages) if messages else (line, [])


def _parse(text: bytes) -> Any:
    # JSON has no cycles, and looking for them as it grows makes a large answer take six times as long.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    finally:
        if collecting:
            gc.enable()
    try:
        # Invalid UTF-8, NaN and lone surrogates: the round trip leaves values that can be stored.
        return wire.as_plain(json.loads(text.decode(errors="replace"), strict=False))
    except (ValueError, RecursionError):
        return None


UNSUPPORTED_VERSION = -32022
# Outside the range that JSON-RPC reserves, and given only to errors that we make up ourselves.
_OUR_ERROR = -1_000_001


def own_error(request_id: int, reason: str) -> Message:
    """Stands in for an answer that can't be had."""
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": _OUR_ERROR, "message": reason}}


def reason_for(code: Any, message: Any, doing: str) -> str:
    return str(message) if code == _OUR_ERROR else f"reported error {code} in {doing}: {message}"
