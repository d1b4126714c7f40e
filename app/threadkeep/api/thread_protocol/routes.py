"""The thread protocol's routes."""

from collections.abc import AsyncIterator
from typing import Annotated, Any
from uuid import UUID

from fastapi import Body, Response, WebSocket

from threadkeep import wire
from threadkeep.api import sse
from threadkeep.api.breaking import break_off
from threadkeep.api.routing import Authenticated, Call, StaysOpen, new_router, reply
from threadkeep.api.run_bodies import IdempotencyKey
from threadkeep.api.thread_protocol import commands
from threadkeep.api.thread_protocol.commands import CommandReply
from threadkeep.api.thread_protocol.socket import Socket
from threadkeep.api.thread_protocol.subscriptions import Rendered, Subscribe, Subscriptions
from threadkeep.errors import Unavailable

router = new_router("Thread protocol")


@router.post("/threads/{thread_id}/commands", response_model=CommandReply)
async def command(
    thread_id: UUID,
    body: Annotated[dict[str, Any], Body()],
    call: Authenticated,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Takes `{id, method, params}`: `run.start`, which creates the thread if need be, or `input.respond`.

    A refused command gets 200 too, with `type: "error"`.
    """
    if idempotency_key and isinstance(params := body.get("params"), dict):
        body = {**body, "params": {"idempotency_key": idempotency_key, **params}}
    return reply(await commands.obey(call, thread_id, body))


@router.post("/threads/{thread_id}/stream/events", responses=sse.EVENT_STREAM)
async def subscribe(thread_id: UUID, body: Subscribe, call: StaysOpen) -> Response:
    """The thread's events, across runs, until the caller disconnects. A WebSocket here takes commands too."""
    subscriptions = Subscriptions(call, thread_id)
    await subscriptions.add("only", body)
    return sse.event_stream(call.api.settings, _frames(call, subscriptions), {})


@router.websocket("/threads/{thread_id}/stream/events")
async def socket(thread_id: UUID, websocket: WebSocket, call: StaysOpen) -> None:
    await Socket(call, websocket, thread_id).serve()


async def _frames(call: Call, subscriptions: Subscriptions) -> AsyncIterator[bytes]:
    try:
        async for chunk in subscriptions.chunks():
            yield b"".join(map(_frame, chunk))
    except Unavailable:
        break_off()
    except commands.REFUSALS as error:
        yield sse.frame("error", wire.dumps(await commands.refused(call, error, None)))


def _frame(rendered: Rendered) -> bytes:
    event, data = rendered
    return sse.frame("gap", data) if event is None else sse.frame(event.name, data, event.seq)
