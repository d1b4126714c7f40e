"""Reads requests' bodies, so that neither one of them nor all together can take the memory or the loop."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import ExitStack
from typing import Any

from starlette.requests import Request
from starlette.types import Receive, Scope

from threadkeep.api.json_parsing import parse
from threadkeep.api.room import Room
from threadkeep.auth.caller import Caller
from threadkeep.errors import TooLarge, TooSlow
from threadkeep.settings.env import Settings

_PARSED_AT_ONCE_BYTES = 2**16
_READ_AT_ONCE_BYTES = 2**20
_SECONDS_TO_SEND, _SLOWEST_BYTES_PER_SECOND = 60, 2**15


class Intake:
    """One per process. Large bodies wait, unread, for room in memory."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._room = Room(
            of_all=8 * settings.max_body_bytes,
            of_one=2 * settings.max_body_bytes,
            refusal="Too many large bodies are being sent at once. Try again.",
        )
        self._parsing = asyncio.Lock()

    def require_allowed(self, size: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            raise TooLarge(f"The body is larger than {limit} bytes (THREADKEEP_MAX_BODY_BYTES).")

    async def parse(self, body: bytes | str) -> Any:
        self.require_allowed(len(body))
        if len(body) <= _PARSED_AT_ONCE_BYTES:
            return parse(body, self._settings.max_body_values)
        async with self._parsing:
            return await asyncio.to_thread(parse, body, self._settings.max_body_values)

    async def take_room(self, sender: Caller | None, size: int | None, held: ExitStack) -> None:
        """For a body of unknown size, as much as for the largest. Raises TooManyRequests."""
        await self._room.take(sender, size or self._settings.max_body_bytes, held)


class BoundedRequest(Request):
    """A request that keeps to the limits whoever reads it, the project's `authenticate` included."""

    sender: Caller | None = None

    def __init__(self, scope: Scope, receive: Receive, intake: Intake, held: ExitStack) -> None:
        """The room that its body takes is given back when `held` closes."""
        super().__init__(scope, receive)
        self._intake = intake
        self._held = held
        self._has_room = False

    async def stream(self) -> AsyncGenerator[bytes]:
        declared, size = int(self.headers.get("content-length", 0)), 0
        self._intake.require_allowed(declared)
        chunks, deadline, clock = super().stream(), None, asyncio.get_running_loop().time
        while True:
            if max(declared, size) > _READ_AT_ONCE_BYTES and not self._has_room:
                await self._intake.take_room(self.sender, declared, self._held)
                self._has_room, deadline = True, clock() + _SECONDS_TO_SEND
            try:
                async with asyncio.timeout_at(deadline and deadline + size / _SLOWEST_BYTES_PER_SECOND):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                raise TooSlow("The body came too slowly.") from None
            if chunk is None:
                return
            size += len(chunk)
            self._intake.require_allowed(size)
            yield chunk

    async def json(self) -> Any:
        """No body is the same as an empty object."""
        if not hasattr(self, "_json"):
            self._json = await self._intake.parse(await self.body() or b"{}")
        return self._json
