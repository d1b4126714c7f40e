"""A server at a URL, over streamable HTTP or the older SSE transport.

The SDK's transports don't fit a shared session: one failed POST ends every call, a broken stream
leaves its call waiting, and they don't say on which call's stream a question came.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import httpx

from threadkeep import wire
from threadkeep.errors import CallFailed, CallLost, CallNotSent
from threadkeep.mcp.framing import UNSUPPORTED_VERSION, Frame, Lines, Message, decode, events
from threadkeep.mcp.server_log import ServerLog
from threadkeep.mcp.transport import Receiver, Throttled
from threadkeep.pacing import backoff, retry_after
from threadkeep.settings.mcp import McpServerConfig
from threadkeep.tasks import Tasks

_EVENT_STREAM = "text/event-stream"
_SECONDS_TO_CONNECT = 10.0
_SECONDS_TO_WIND_UP = 1.0
_LONGEST_PAUSE = 30.0
_ADVICE = {401: ". Check its headers", 403: ". Check its headers", 404: ". Check its url"}


class _Refused(CallNotSent):
    def __init__(self, status: int, body: Frame = b"") -> None:
        super().__init__(f"refused the request with HTTP {status}{_ADVICE.get(status, '')}")
        self.status = status
        self.body = body


@dataclass
class _Position:
    """Where to pick a stream up again."""

    event_id: str | None = None
    pause: float = 1.0
    answered: bool = False


class HttpTransport:
    pid: int | None = None

    def __init__(self, url: str, config: McpServerConfig, server_log: ServerLog) -> None:
        self._address = url
        self._config = config
        self._headers = {name: value.get_secret_value() for name, value in config.headers.items()}
        server_log.hide({**self._headers, "url": url})
        self._sse_endpoint: httpx.URL | None = None
        self._tasks = Tasks()
        self._opened = False

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver
        try:
            self._url = httpx.URL(self._address)
        except httpx.InvalidURL:
            raise CallNotSent("can't be reached: its url is malformed") from None
        self._client = httpx.AsyncClient(
            # Loading the certificates takes long enough to be felt in other streams.
            verify=await asyncio.to_thread(httpx.create_ssl_context),
            headers={"accept-encoding": "identity"},
            timeout=httpx.Timeout(None, connect=_SECONDS_TO_CONNECT),
            # Below the usual 5 s of servers: a call on a connection that is being closed counts as lost.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
            follow_redirects=True,
            event_hooks={"request": [self._refuse_other_origins]},
        )
        self._opened = True
        self._client.headers.update(self._headers)
        if self._config.type == "sse":
            await self._open_sse()

    async def send(self, message: Message) -> None:
        method = message.get("method")
        if "id" not in message and self._receiver.routing_headers(message):
            return  # Without a session there is nobody to notify. Closing a call's stream cancels it.
        try:
            await self._post(message)
        except _Refused as refusal:
            if method != "initialize" or self._config.type or refusal.status not in (400, 404, 405):
                raise
            try:
                await self._open_sse()
            except CallFailed:
                raise refusal from None
            await self._post(message)
        if method == "notifications/initialized" and self._sse_endpoint is None:
            self._tasks.spawn(self._listen())

    async def close(self) -> None:
        await self._tasks.cancel()
        if not self._opened:
            return
        try:
            if "mcp-session-id" in self._client.headers:
                with suppress(CallFailed, TimeoutError):
                    async with asyncio.timeout(_SECONDS_TO_WIND_UP), self._request("DELETE", self._url, {}):
                        pass
        finally:
            await self._client.aclose()

    async def _post(self, message: Message) -> None:
        headers = {"accept": f"application/json, {_EVENT_STREAM}", "content-type": "application/json"}
        headers |= self._receiver.routing_headers(message)
        position = _Position()
        try:
            async with self._request("POST", self._sse_endpoint or self._url, headers, message) as response:
                if self._sse_endpoint or "method" not in message or "id" not in message:
                    await self._read_body(response)
                    return
                if message["method"] == "initialize" and "mcp-session-id" in response.headers:
                    self._client.headers["mcp-session-id"] = response.headers["mcp-session-id"]
                if _is_event_stream(response):
                    await self._follow(response, position, message["id"])
                elif not self._receiver.receive((await self._read_body(response)).take(), message["id"]):
                    raise CallLost("sent a reply that isn't an MCP answer. Check its url")
                else:
                    return
        except _Refused as refusal:
            if not self._is_an_answer(refusal, message, is_stateless="mcp-method" in headers):
                raise
            return
        except CallLost:
            if position.event_id is None:
                raise
        while not position.answered:
            if position.event_id is None:
                raise CallLost("closed the stream before it answered")
            await asyncio.sleep(position.pause)
            try:
                await self._resume(position, message["id"])
            except Throttled as refusal:
                await asyncio.sleep(refusal.seconds)
            except CallNotSent as error:
                raise CallLost(f"closed the stream before it answered, and then {error}") from None

    def _is_an_answer(self, refusal: _Refused, request: Message, *, is_stateless: bool) -> bool:
        """The revision 2026-07-28 sends some errors as 400 or 404. Before it, 404 means a lost session."""
        if refusal.status not in (400, 404) or not isinstance(refusal.body, bytes) or "id" not in request:
            return False
        for reply in decode(refusal.body)[1]:
            match reply:
                case {"error": {"code": code}} if is_stateless or code == UNSUPPORTED_VERSION:
                    return self._receiver.receive(wire.dumps({**reply, "id": request["id"]}), request["id"])
        return False

    async def _read_body(self, response: httpx.Response) -> Lines:
        body = Lines(self._config.max_message_size)
        async for chunk in response.aiter_bytes():
            body.add(chunk)
        return body

    async def _follow(self, response: httpx.Response, position: _Position, related: int | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as winding_up:
                async for event in events(response.aiter_bytes(), self._config.max_message_size):
                    position.event_id = event.id or position.event_id
                    position.pause = min(event.retry_seconds or position.pause, _LONGEST_PAUSE)
                    if event.name == b"message" and self._receiver.receive(event.data, related):
                        position.answered = True
                        # Reading on to the stream's end lets the connection be used again.
                        winding_up.reschedule(asyncio.get_running_loop().time() + _SECONDS_TO_WIND_UP)

    async def _resume(self, position: _Position, related: int | None) -> None:
        headers = {"accept": _EVENT_STREAM}
        if position.event_id:
            headers["last-event-id"] = position.event_id
        async with self._request("GET", self._url, headers) as response:
            if not _is_event_stream(response):
                raise _Refused(httpx.codes.METHOD_NOT_ALLOWED)
            await self._follow(response, position, related)

    async def _listen(self) -> None:
        """Hear what belongs to no call, such as a change of tools. Pings judge the server's health."""
        position, failures = _Position(), 0
        while True:
            try:
                await self._resume(position, None)
                failures = 0
            except CallFailed as error:
                if isinstance(error, _Refused) and error.status == httpx.codes.METHOD_NOT_ALLOWED:
                    return
                if isinstance(error, Throttled):
                    await asyncio.sleep(error.seconds)
                position, failures = _Position(), failures + 1
            await asyncio.sleep(backoff(failures, position.pause, _LONGEST_PAUSE))

    async def _open_sse(self) -> None:
        endpoint: asyncio.Future[httpx.URL] = asyncio.get_running_loop().create_future()
        self._tasks.spawn(self._listen_to_sse(endpoint))
        self._sse_endpoint = await endpoint

    async def _listen_to_sse(self, endpoint: asyncio.Future[httpx.URL]) -> None:
        reason = "closed its event stream"
        try:
            async with self._request("GET", self._url, {"accept": _EVENT_STREAM}) as response:
                async for event in events(response.aiter_bytes(), self._config.max_message_size):
                    if event.name == b"message":
                        self._receiver.receive(event.data)
                    elif event.name == b"endpoint" and isinstance(event.data, bytes) and not endpoint.done():
                        endpoint.set_result(response.url.join(event.data.decode(errors="replace").strip()))
        except CallFailed as error:
            reason = str(error)
        if endpoint.done():
            self._receiver.lose(reason)
        else:
            endpoint.set_exception(CallNotSent(reason))

    @asynccontextmanager
    async def _request(
        self, method: str, url: httpx.URL, headers: dict[str, str], message: Message | None = None
    ) -> AsyncIterator[httpx.Response]:
        # httpx's own messages can quote the URL or a header, so only a failed connection's is passed on.
        content = None if message is None else wire.dumps(message)
        if version := self._receiver.protocol_version:
            headers = {**headers, "mcp-protocol-version": version}
        try:
            async with self._client.stream(method, url, headers=headers, content=content) as response:
                if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                    raise Throttled(retry_after(response.headers))
                if response.is_client_error:
                    body: Frame = b""
                    if response.headers.get("content-type", "").lower().startswith("application/json"):
                        with suppress(httpx.HTTPError):
                            body = (await self._read_body(response)).take()
                    raise _Refused(response.status_code, body)
                if not response.is_success:
                    raise CallLost(f"failed with HTTP {response.status_code}")
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            cause = str(error) or type(error).__name__
            raise CallNotSent(f"can't be reached at {self._url.netloc.decode()}: {cause}") from None
        except httpx.LocalProtocolError:
            raise CallNotSent("can't be sent a request. Check its headers for illegal characters") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CallLost(f"broke the connection ({type(error).__name__})") from None

    async def _refuse_other_origins(self, request: httpx.Request) -> None:
        """A redirect, or the endpoint that an SSE server names, must not take the headers elsewhere."""
        if (request.url.scheme, request.url.netloc) != (self._url.scheme, self._url.netloc):
            origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
            raise CallNotSent(f"points to another origin, {origin}. If you trust that one, put it in url")


def _is_event_stream(response: httpx.Response) -> bool:
    return bool(response.headers.get("content-type", "").lower().startswith(_EVENT_STREAM))
