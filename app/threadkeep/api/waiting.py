"""A JSON reply that takes as long as a run does."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from typing import Any

from starlette.responses import StreamingResponse

from threadkeep import wire
from threadkeep.api.breaking import break_off
from threadkeep.errors import Unavailable
from threadkeep.settings.env import Settings


def slow_reply(
    settings: Settings,
    result: Callable[[], Coroutine[Any, Any, Any]],
    headers: Mapping[str, str],
    on_disconnect: Callable[[], Awaitable[None]] | None = None,
) -> StreamingResponse:
    """JSON allows leading white space, and it keeps proxies from ending a long wait."""

    async def chunks() -> AsyncIterator[bytes]:
        task = asyncio.create_task(result())
        try:
            while not (await asyncio.wait([task], timeout=settings.stream_heartbeat))[0]:
                yield b"\n"
            yield wire.dumps(task.result())
        except Unavailable:
            break_off()
        finally:
            if task.cancel() and on_disconnect:
                await asyncio.shield(on_disconnect())

    return StreamingResponse(
        chunks(), headers={**headers, "X-Accel-Buffering": "no"}, media_type="application/json"
    )
