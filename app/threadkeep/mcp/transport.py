"""The seam between a session and the way to its server.

A reason, here and in the rest of the package, completes the sentence "The MCP server …".
"""

from typing import Protocol

from threadkeep.mcp.framing import Frame, Message


class Receiver(Protocol):
    protocol_version: str | None
    """Known once the server has answered `initialize`."""

    def receive(self, frame: Frame, related: int | None = None) -> bool:
        """Take a frame, and say whether it answers `related`, the request on whose stream it came."""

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
