"""Server-sent events."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

from sse_starlette import EventSourceResponse
from sse_starlette.sse import AppStatus
from starlette.types import Message

from threadkeep import wire
from threadkeep.settings.env import Settings

EVENT_STREAM: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}
}
MAX_CHUNK_BYTES = 256 * 1024


def keep_streams_through_signals() -> None:
    """sse-starlette would cut them off at once. We end them when the runs have drained."""
    AppStatus.enable_automatic_graceful_drain = False


def event_stream(
    settings: Settings,
    chunks: AsyncIterator[bytes],
    headers: Mapping[str, str],
    on_disconnect: Callable[[], Awaitable[None]] | None = None,
) -> EventSourceResponse:
    async def disconnected(_: Message) -> None:
        assert on_disconnect is not None
        await on_disconnect()

    return EventSourceResponse(
        chunks,
        # no-transform keeps compressing proxies from holding events back.
        headers={**headers, "Cache-Control": "no-store, no-transform"},
        ping=settings.stream_heartbeat,
        sep="\n",
        client_close_handler_callable=disconnected if on_disconnect else None,
    )


def frame(name: str, data: bytes, event_id: int | str | None = None) -> bytes:
    if event_id is None:
        return b"event: %b\ndata: %b\n\n" % (name.encode(), data)
    return b"event: %b\ndata: %b\nid: %b\n\n" % (name.encode(), data, str(event_id).encode())


def unnamed_frame(value: Any) -> bytes:
    return b"data: %b\n\n" % wire.dumps(value)
