"""All the MCP servers of a process, shared by all its runs."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from langchain_core.tools import BaseTool

from threadkeep.errors import Conflict, NotFound, StartupError, did_you_mean
from threadkeep.mcp.server import Server
from threadkeep.mcp.status import ServerStatus
from threadkeep.settings.mcp import McpServerConfig


class Supervisor:
    def __init__(self, servers: Mapping[str, McpServerConfig], root: Path) -> None:
        self._servers = {name: Server(name, config, root) for name, config in servers.items()}

    async def __aenter__(self) -> Self:
        """Start all servers at once. Raises StartupError if a required one doesn't come up."""
        starts = [asyncio.create_task(_start(server)) for server in self._servers.values()]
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

    def tools(self, server: str) -> list[BaseTool]:
        """The current tools, or the last known ones while the server is down."""
        return list(self._named(server).catalog.tools)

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


async def _start(server: Server) -> None:
    await server.start()
    if _is_missed(server):
        cause = server.last_error or server.unavailable()
        raise StartupError(f"{cause}\nIt is marked required, so Threadkeep doesn't start without it.")
