"""The seam between a session and the way to its server.

A reason, here and in the rest of the package, completes the sentence "The MCP server …".
"""

import asyncio
import itertools
import math
import time
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from threadkeep.errors import CallNotSent
from threadkeep.mcp.framing import Frame, Message
from threadkeep.pacing import backoff

T = TypeVar("T")


class Throttled(CallNotSent):
    """HTTP 429. The server is well, and so is the session."""

    def __init__(self, seconds: float) -> None:
        advice = f". Try again in {math.ceil(min(seconds, 1e9))} s" if seconds else ""
        super().__init__(f"is limiting requests (HTTP 429){advice}")
        self.seconds = seconds


async def patiently(work: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Try again for as long as the server asks for pauses that end within `seconds`."""
    deadline, tries = time.monotonic() + seconds, itertools.count()
    while True:
        try:
            return await work()
        except Throttled as refusal:
            pause = max(refusal.seconds, backoff(next(tries), 0.25, 5))
            if time.monotonic() + pause > deadline:
                raise
        await asyncio.sleep(pause)


class Receiver(Protocol):
    protocol_version: str | None
    """Known once the server has answered `initialize`."""

    def receive(self, frame: Frame, related: int | None = None) -> bool:
        """Take a frame, and say whether it answers `related`, the request on whose stream it came."""

    def routing_headers(self, message: Message) -> dict[str, str]:
        """Empty unless the message is in the revision 2026-07-28."""

    def lose(self, reason: str) -> None:
        """Nothing more will arrive."""


class Transport(Protocol):
    pid: int | None

    async def open(self, receiver: Receiver) -> None:
        """Raises CallFailed with a reason."""

    async def send(self, message: Message) -> None:
        """Raises CallNotSent or CallLost with a reason. May last until the request is answered."""

    async def close(self) -> None:
        """Release everything, however far `open` got."""
