"""Offering an agent its MCP tools, and saying which of them don't work right now."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import structlog
from langchain.agents.middleware import ModelRequest
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.mcp.supervisor import Supervisor

log = structlog.get_logger(__name__)


@dataclass
class McpToolbox:
    """`patterns` gives, for each server, globs for the tools that the agent may use."""

    _agent: str
    _patterns: Mapping[str, Sequence[str]]
    _supervisor: Supervisor
    _logged: dict[str, str | None] = field(default_factory=dict)

    def known_tools(self) -> list[BaseTool]:
        """With those of servers that are down: a call that is already made should hear why it fails."""
        return [tool for server in self._patterns for tool in self._listed(server)]

    def reserves(self, name: str) -> bool:
        """Whether one of its servers may have a tool of this name, now or later."""
        return any(name.startswith(f"{server}__") for server in self._patterns)

    def instructions(self) -> list[str]:
        return [
            f"The MCP server whose tools begin with {server}__ says of them:\n{text}"
            for server in self._patterns
            if (text := self._supervisor.instructions(server))
        ]

    def offer(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], list[str]]:
        """The request with the tools, and the outages. Tools that are down stay, for the prompt cache."""
        tools, notes = list(request.tools), []
        for server in self._patterns:
            outage = self._supervisor.unavailable(server)
            listed = self._listed(server)
            tools += listed
            reason = outage or self._gone(server, listed)
            if reason:
                request.runtime.stream_writer(
                    {"type": "tools_unavailable", "server": server, "reason": reason}
                )
                notes.append(f"Tools of {server} are unavailable at present. Say so if you need them.")
            if reason != self._logged.get(server):
                self._logged[server] = reason
                if reason:
                    log.warning("an agent has lost tools", agent=self._agent, server=server, reason=reason)
                else:
                    log.info("an agent has its tools again", agent=self._agent, server=server)
        return replace(request, tools=tools), notes

    def resolve(self, request: ToolCallRequest) -> ToolCallRequest:
        tools = self.known_tools()
        tool = request.tool or next((tool for tool in tools if tool.name == request.tool_call["name"]), None)
        return replace(
            request, tool=tool, runtime=replace(request.runtime, tools=[*request.runtime.tools, *tools])
        )

    def _listed(self, server: str) -> list[BaseTool]:
        patterns = self._patterns[server]
        return [t for t in self._supervisor.tools(server) if any(fnmatchcase(t.name, p) for p in patterns)]

    def _gone(self, server: str, listed: list[BaseTool]) -> str | None:
        names = {tool.name for tool in listed}
        gone = [name for name in self._patterns[server] if not is_glob(name) and name not in names]
        return f'MCP server "{server}" doesn\'t offer {", ".join(gone)}.' if gone else None


def is_glob(pattern: str) -> bool:
    return any(sign in pattern for sign in "*?[")
