"""Server-sent events."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from sse_starlette import EventSourceResponse
from sse_starlette.sse import AppStatus
from starlette.types import Message

from threadkeep import wire
from threadkeep.api.services import Services
from threadkeep.errors import Unavailable
from threadkeep.events.envelope import FLAG, MARK
from threadkeep.events.log import Event
from threadkeep.runs.follow import Ended, EventRenderer, Gap, RunFollower
from threadkeep.runs.records import Run

EVENT_STREAM: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}
}
_MAX_CHUNK_BYTES = 256 * 1024


def keep_streams_through_signals() -> None:
    """sse-starlette would cut them off at once. We end them when the runs have drained."""
    AppStatus.enable_automatic_graceful_drain = False


def event_stream(
    services: Services,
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
        ping=services.settings.stream_heartbeat,
        sep="\n",
        client_close_handler_callable=disconnected if on_disconnect else None,
    )


def frame(name: str, data: bytes, event_id: int | None = None) -> bytes:
    if event_id is None:
        return b"event: %b\ndata: %b\n\n" % (name.encode(), data)
    return b"event: %b\ndata: %b\nid: %d\n\n" % (name.encode(), data, event_id)


def gap(reason: str) -> bytes:
    return frame("gap", wire.dumps({"reason": reason}))


def mode_of(event: Event) -> str:
    name = event.name.partition("|")[0]
    return "messages-tuple" if name == "messages" else name.partition("/")[0]


async def frames(renderer: EventRenderer, events: list[Event]) -> AsyncIterator[bytes]:
    chunk = bytearray()
    for event in events:
        data = await renderer.data(event) if event.packed else event.data
        chunk += gap("expired") if data is None else frame(event.name, data, event.id)
        if len(chunk) > _MAX_CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


async def run_frames(
    services: Services, follower: RunFollower, run: Run, after: int, modes: Collection[str], *, catch_up: bool
) -> AsyncIterator[bytes]:
    """Ends with `end` or `error`, unless this process is stopping: without either, clients reconnect."""
    renderer = EventRenderer(services.db, run.thread_id)
    with suppress(Unavailable):
        async for item in follower.events(after, catch_up=catch_up):
            if isinstance(item, Gap):
                yield gap(item.reason)
            elif isinstance(item, Ended):
                yield _closing(item.run)
            else:
                wanted = (
                    [one for one in item if one.name == "metadata" or mode_of(one) in modes]
                    if modes
                    else [one for one in item if not one.name.startswith(MARK)]
                    if run.kwargs.get(FLAG)
                    else item
                )
                async for chunk in frames(renderer, wanted):
                    yield chunk


def _closing(run: Run | None) -> bytes:
    if run is None:
        return frame("error", wire.dumps(DELETED))
    if run.error:
        return frame("error", wire.dumps(run.error))
    return frame("end", wire.dumps({"run_id": run.run_id, "status": run.status}))


DELETED = {"error": "RunDeleted", "message": "The run was rolled back, or its thread was deleted."}
