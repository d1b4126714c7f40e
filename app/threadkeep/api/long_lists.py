"""Replies with a JSON list that may be too large to hold in memory."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import Response
from starlette.responses import StreamingResponse

from threadkeep import wire

_CHUNK_BYTES = 2**20


async def list_reply(items: AsyncIterator[Any]) -> Response:
    """An error within the first megabyte gets its status. A later one can only break the connection."""
    chunks = _chunks(items)
    first = await anext(chunks)
    if len(first) < _CHUNK_BYTES:
        return Response(first, media_type="application/json")

    async def all_chunks() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return StreamingResponse(all_chunks(), media_type="application/json")


async def _chunks(items: AsyncIterator[Any]) -> AsyncIterator[bytes]:
    """Only the last is shorter than `_CHUNK_BYTES`."""
    chunk, comma = bytearray(b"["), b""
    async for item in items:
        chunk += comma
        text, comma = wire.dumps(item), b","
        for start in range(0, len(text), _CHUNK_BYTES):
            chunk += text[start : start + _CHUNK_BYTES]
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        del text
    yield bytes(chunk + b"]")
