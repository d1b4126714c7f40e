"""The transport of `get_client()` with no URL: it calls this process's API, with no socket in between.

Not httpx's ASGITransport, which holds a response back until it is complete, and so can't stream a run.
"""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Coroutine
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import anyio
import httpx
from starlette.types import ASGIApp, Message, Scope

from threadkeep.api.problems import refusal
from threadkeep.auth.acting import acting
from threadkeep.auth.authentication import KNOWN_CALLER
from threadkeep.auth.caller import Caller
from threadkeep.errors import RequestError, Unauthenticated
from threadkeep.tasks import Tasks
from threadkeep.telemetry import origin

T = TypeVar("T")

_INSIDE = "threadkeep.inside"


def is_from_inside(scope: Scope) -> bool:
    return _INSIDE in scope


class NoApi(httpx.ConnectError):
    """The project is being imported, or only checked."""


class Loopback(httpx.AsyncBaseTransport):
    """One for all of a process's clients, which a project may make as soon as it is imported."""

    def __init__(self) -> None:
        self._app: ASGIApp | None = None
        self._tasks = Tasks()

    def connect(self, app: ASGIApp, has_auth: bool) -> None:
        self._app, self._has_auth, self._loop = app, has_auth, asyncio.get_running_loop()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self._app is None:
            raise NoApi("get_client() has no server to call until the project has been loaded and is served.")
        await request.aread()
        exchange = _Exchange(request, self._loop)
        try:
            await exchange.on_the_servers_loop(self._start(self._app, exchange))
            start = await exchange.next_message()
        except BaseException:
            await exchange.aclose()
            raise
        return httpx.Response(start["status"], headers=start.get("headers"), stream=exchange)

    async def _start(self, app: ASGIApp, exchange: "_Exchange") -> None:
        scope, held = exchange.scope(), ExitStack()
        try:
            scope[KNOWN_CALLER] = await self._caller()
        except RequestError as error:
            app = refusal(error)
        if asking := acting.get():
            held.enter_context(asking.during_a_call())
        # Otherwise empty: a graph that the request opens must not take itself for a part of the asking one.
        context = contextvars.Context()
        context.run(origin.api_url.set, origin.api_url.get())
        context.run(self._tasks.spawn, exchange.serve(app, scope)).add_done_callback(lambda _: held.close())

    async def _caller(self) -> Caller:
        if not self._has_auth:
            return Caller()
        found = asking.caller if (asking := acting.get()) else None
        caller = await found() if callable(found) else found
        # A caller without a user may do everything, as one from before auth was turned on would.
        if caller is None or caller.user is None:
            raise Unauthenticated(
                "get_client() acts for the user of the current run or request, and here there is none. "
                "On a thread of your own, run it with contextvars.copy_context()."
            )
        return caller


class _Exchange(httpx.AsyncByteStream):
    """One request: ASGI to the app, and a stream of bytes to the client."""

    def __init__(self, request: httpx.Request, loop: asyncio.AbstractEventLoop) -> None:
        self._request = request
        self._loop = loop
        self._sender, self._messages = anyio.create_memory_object_stream[Message](8)
        self._closed = asyncio.Event()
        self._has_given_body = False

    def scope(self) -> Scope:
        request = self._request
        # The trace, so that a run which this starts joins that of the one that asks.
        headers = httpx.Headers({**origin.current_origin(0)["trace"], **request.headers})
        return {
            _INSIDE: True,
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": "1.1",
            "method": request.method,
            "scheme": request.url.scheme,
            "path": request.url.path,
            "raw_path": request.url.raw_path.partition(b"?")[0],
            "root_path": "",
            "query_string": request.url.query,
            "headers": [(name.lower(), value) for name, value in headers.raw],
            "client": ("127.0.0.1", 0),
            "server": (request.url.host, request.url.port),
        }

    async def serve(self, app: ASGIApp, scope: Scope) -> None:
        with self._sender:
            await app(scope, self._receive, self._send)

    async def _receive(self) -> Message:
        if not self._has_given_body:
            self._has_given_body = True
            return {"type": "http.request", "body": self._request.content}
        await self._closed.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        with suppress(anyio.BrokenResourceError):
            await self._sender.send(message)

    async def on_the_servers_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """A sync node calls from a thread, with an event loop of its own."""
        if asyncio.get_running_loop() is self._loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def next_message(self) -> Message:
        try:
            async with asyncio.timeout(self._request.extensions.get("timeout", {}).get("read")):
                return await self.on_the_servers_loop(self._messages.receive())
        except TimeoutError:
            raise httpx.ReadTimeout("The server sent nothing within the client's timeout.") from None
        except anyio.EndOfStream:
            raise httpx.ReadError("The server broke its response off. Its log has the cause.") from None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        message: Message = {"more_body": True}
        while message.get("more_body"):
            message = await self.next_message()
            yield message.get("body", b"")

    async def aclose(self) -> None:
        self._loop.call_soon_threadsafe(self._messages.close)
        self._loop.call_soon_threadsafe(self._closed.set)
