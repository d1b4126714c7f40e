"""All the MCP servers of a process, shared by all its runs."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from langchain_core.tools import BaseTool

from threadkeep.errors import Conflict, NotFound, StartupError, did_you_mean
from threadkeep.mcp.server import Server
from threadkeep.mcp.status import ServerStatus
from threadkeep.settings.mcp import McpServerConfig


def _refuse_to_start(server: str, cause: str) -> None:
    raise StartupError(cause)


class Supervisor:
    def __init__(
        self,
        servers: Mapping[str, McpServerConfig],
        root: Path,
        *,
        on_missing: Callable[[str, str], None] = _refuse_to_start,
        on_death: Callable[[str], None] = lambda task: None,
    ) -> None:
        """`on_missing` gets the name of a required server that doesn't come up, and the cause."""
        self._servers = {name: Server(name, config, root, on_death) for name, config in servers.items()}
        self._on_missing = on_missing

    async def __aenter__(self) -> Self:
        """Start all servers at once."""
        starts = [asyncio.create_task(self._start(server)) for server in self._servers.values()]
        try:
            await asyncio.gather(*starts)
        except BaseException:
            for start in starts:
                start.cancel()
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await asyncio.gather(*[server.stop() for server in self._servers.values()])

    async def _start(self, server: Server) -> None:
        await server.start()
        if _is_missed(server):
            cause = server.last_error or server.unavailable()
            self._on_missing(
                server.name, f"{cause}\nIt is marked required, so Threadkeep doesn't start without it."
            )

    def tools(self, server: str) -> list[BaseTool]:
        """The current tools, or the last known ones while the server is down."""
        return list(self._named(server).catalog.tools)

    def instructions(self, server: str) -> str | None:
        """The last known ones, if the server has any and its entry lets them reach the model."""
        named = self._named(server)
        return ((named.instructions or "").strip() or None) if named.config.use_instructions else None

    def unavailable(self, server: str) -> str | None:
        """Why the server has no working tools. None during a restart that calls wait for."""
        return self._named(server).unavailable()

    def statuses(self) -> list[ServerStatus]:
        return [server.status() for server in self._servers.values()]

    def ready(self) -> bool:
        return not any(map(_is_missed, self._servers.values()))

    async def restart(self, name: str) -> ServerStatus:
        """Replace the server, and wait for the outcome. Calls in flight finish on the old one."""
        server = self._named(name)
        if server.config.disabled:
            raise Conflict(f'MCP server "{name}" is disabled. Enable it in the project file.')
        await server.restart()
        return server.status()

    def _named(self, name: str) -> Server:
        if name not in self._servers:
            advice = did_you_mean(name, self._servers, "Servers are listed under mcpServers.")
            raise NotFound(f'There is no MCP server "{name}".{advice}')
        return self._servers[name]


def _is_missed(server: Server) -> bool:
    return server.config.required and server.state not in ("ready", "disabled")
