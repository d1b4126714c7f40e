"""The thread protocol on a WebSocket: commands in, replies and events out."""

import asyncio
from contextlib import suppress
from uuid import UUID, uuid4

from starlette.websockets import WebSocket, WebSocketDisconnect

from threadkeep import wire
from threadkeep.api.models import Body
from threadkeep.api.routing import Call, authenticated
from threadkeep.api.thread_protocol import commands
from threadkeep.api.thread_protocol.subscriptions import Subscribe, Subscriptions
from threadkeep.errors import NotFound, TooManyRequests, Unavailable
from threadkeep.wire import Json

_MAX_SUBSCRIPTIONS = 200
# The JS client subscribes twice in a row, and loses events that come after a run's end.
_GATHER_SECONDS = 0.05
_SERVICE_RESTART = 1012
_SHORT_MESSAGE = 2**20


class Unsubscribe(Body):
    subscription_id: str


class Socket:
    def __init__(self, call: Call, websocket: WebSocket, thread_id: UUID) -> None:
        self._call = call
        self._websocket = websocket
        self._thread_id = thread_id
        self._subscriptions = Subscriptions(call, thread_id)
        self._has_changed = False

    async def serve(self) -> None:
        await self._subscriptions.follow()
        await self._websocket.accept()
        async with asyncio.TaskGroup() as tasks:
            relay: asyncio.Task[None] | None = None
            while (message := await self._websocket.receive())["type"] == "websocket.receive":
                await self._send(
                    wire.dumps(await self._reply(message.get("text") or message.get("bytes") or ""))
                )
                if self._has_changed:
                    self._has_changed = False
                    if relay is not None:
                        relay.cancel()
                    relay = tasks.create_task(self._relay())
            if relay is not None:
                relay.cancel()

    async def _reply(self, text: str | bytes) -> Json:
        given, parse = None, self._call.api.intake.parse
        try:
            # A short one first, so that a refusal can name its id.
            given = await parse(text) if len(text) <= _SHORT_MESSAGE else None
            # As for a request: credentials expire, and commands count towards the rate limit.
            call = await authenticated(self._websocket)
            given = given or await parse(text)
        except commands.REFUSALS as error:
            return commands.refused(self._call, error, commands.id_of(given))
        more = {"subscription.subscribe": self._subscribe, "subscription.unsubscribe": self._unsubscribe}
        return await commands.obey(call, self._thread_id, given, more)

    async def _subscribe(self, call: Call, thread_id: UUID, params: Json) -> Json:
        if len(self._subscriptions.by_id) >= _MAX_SUBSCRIPTIONS:
            raise TooManyRequests(f"This socket has {_MAX_SUBSCRIPTIONS} subscriptions. End one first.")
        key = uuid4().hex
        await self._subscriptions.add(key, Subscribe.model_validate(params))
        self._has_changed = True
        return {"result": {"subscription_id": key}}

    async def _unsubscribe(self, call: Call, thread_id: UUID, params: Json) -> Json:
        key = Unsubscribe.model_validate(params).subscription_id
        if self._subscriptions.by_id.pop(key, None) is None:
            raise NotFound(f"This socket has no subscription {key[:80]}.", code="no_such_subscription")
        return {"result": {}}

    async def _relay(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        if not self._subscriptions.by_id:
            return
        try:
            async for chunk in self._subscriptions.chunks():
                for _, data in chunk:
                    await self._send(data)
        except Unavailable:
            await self._close(_SERVICE_RESTART)
        except commands.REFUSALS as error:
            refusal = commands.refused(self._call, error, None)
            await self._send(wire.dumps(refusal))
            # Clients read such a code as an HTTP status, and don't reconnect after a 4xx.
            await self._close(4000 + refusal["status"])

    async def _send(self, data: bytes) -> None:
        # Once the client has gone, `serve` hears of it and ends everything.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._websocket.send_text(data.decode())

    async def _close(self, code: int) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._websocket.close(code)
