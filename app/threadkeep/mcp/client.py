"""The SDK's client, for the handshake, the tool list and the server's routine requests.

Calls don't go through it. It hides their ids, which cancelling needs, it handles a question inside
its receive loop, and that loop dies if a caller is cancelled just as its answer arrives.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from langchain_core.tools import BaseTool
from pydantic import ValidationError

from threadkeep.errors import CallFailed
from threadkeep.mcp.framing import UNSUPPORTED_VERSION, Message, own_error, reason_for
from threadkeep.tasks import Tasks
from threadkeep.upstream.mcp_sdk import (
    SPEAKS_STATELESS,
    McpError,
    SdkSession,
    SessionMessage,
    from_sdk,
    load_mcp_tools,
    to_sdk,
)

T = TypeVar("T")

_MOST_UNREAD = 1000


class Client:
    def __init__(self, send: Callable[[Message], Awaitable[None]], tasks: Tasks) -> None:
        self._send = send
        self._tasks = tasks
        self._inbox, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](_MOST_UNREAD)
        outgoing, self._outbox = anyio.create_memory_object_stream[SessionMessage](math.inf)
        self._streams = (self._inbox, incoming, outgoing, self._outbox)
        self._session = SdkSession(incoming, outgoing)
        self._running = asyncio.Event()

    @property
    def is_stateless(self) -> bool:
        """Whether it speaks the revision 2026-07-28, which has no handshake and no session."""
        return self._session.is_stateless

    @property
    def announces_changes(self) -> bool:
        return self._session.announces_changes

    def stamped(self, message: Message) -> Message:
        if "method" in message:
            self._session.stamp(message)
        return message

    def routing_headers(self, message: Message) -> dict[str, str]:
        return self._session.routing_headers(message)

    async def shake_hands(self, *, prefer_stateless: bool) -> str | None:
        """Returns the server's instructions. Raises CallFailed with a reason.

        It speaks the revision 2026-07-28 to a server that refuses the handshake, or with `prefer_stateless`.
        """
        if prefer_stateless and not SPEAKS_STATELESS:
            raise CallFailed('has `stateless: true`. For that, install "mcp>=2" beside Threadkeep')
        self._tasks.spawn(self._run())
        await self._running.wait()
        return await _explained(self._session.open(prefer_stateless=prefer_stateless), "the handshake")

    async def list_tools(self) -> list[BaseTool]:
        """Every page, under the server's own names. Raises CallFailed with a reason."""
        return await _explained(load_mcp_tools(self._session), "listing its tools")

    def receive(self, message: Message) -> bool:
        """False if the message is malformed, or one of a flood."""
        try:
            self._inbox.send_nowait(to_sdk(message))
        except (ValidationError, anyio.WouldBlock, anyio.BrokenResourceError, anyio.ClosedResourceError):
            return False
        return True

    def close(self) -> None:
        for stream in self._streams:
            stream.close()

    async def _run(self) -> None:
        async with self._session:
            self._running.set()
            async for item in self._outbox:
                message = from_sdk(item)
                delivery = self._tasks.spawn(self._deliver(message))
                if "id" not in message:
                    # A server rejects requests that overtake notifications/initialized.
                    await asyncio.wait([delivery])

    async def _deliver(self, message: Message) -> None:
        try:
            await self._send(message)
        except CallFailed as error:
            if "method" in message and "id" in message:
                self.receive(own_error(message["id"], str(error)))


async def _explained(work: Awaitable[T], doing: str) -> T:
    try:
        return await work
    except McpError as error:
        reason = reason_for(error.error.code, error.error.message, doing)
        if error.error.code == UNSUPPORTED_VERSION and not SPEAKS_STATELESS:
            reason += '. For the revision 2026-07-28, install "mcp>=2" beside Threadkeep'
        raise CallFailed(reason) from None
    except ValidationError:
        raise CallFailed(f"sent a malformed answer in {doing}") from None
    except RuntimeError as error:
        raise CallFailed(f"failed in {doing}: {error}") from None
