"""Resolves the names in an agent's `tools`, `policies` and `dynamic_prompt`, and checks them at start."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from langchain_core.tools import BaseTool, ToolException
from langchain_core.tools import tool as as_tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from threadkeep.agent.dynamic import DynamicPart
from threadkeep.errors import ConfigError
from threadkeep.graphs.importing import import_object
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.document import Location
from threadkeep.settings.project import Project
from threadkeep.tools.coverage import advice, may_yet_offer, no_match, unmatched
from threadkeep.tools.frontend_calls import LEGAL_NAME


class ToolSelection:
    def __init__(self, agent: str, project: Project, supervisor: Supervisor) -> None:
        self._agent = agent
        self._config = project.agents[agent]
        self._project = project
        self._supervisor = supervisor
        self.python: dict[str, BaseTool] = {}
        self.mcp_patterns: dict[str, list[str]] = {}
        for index, entry in enumerate(self._config.tools):
            if entry in project.mcp_servers:
                self.mcp_patterns.setdefault(entry, []).append("*")
            elif ":" in entry:
                self._add_python(entry, ("tools", index))
            else:
                for server in self._servers_for(entry, ("tools", index)):
                    self.mcp_patterns.setdefault(server, []).append(entry)

    def check_policies(self, names: list[str]) -> None:
        """A policy with a misspelt name would leave its tool unguarded."""
        for place, pattern in unmatched(self._config.policies, names):
            if not any(may_yet_offer(self._supervisor, server, pattern) for server in self.mcp_patterns):
                raise self._error(place, no_match(pattern, names))

    def dynamic_part(self) -> DynamicPart | None:
        if (config := self._config.dynamic_prompt) is None:
            return None
        if config.function is not None:
            place = ("dynamic_prompt", "function")
            function = import_object(config.function, self._project, self._location(place))
            if not callable(function):
                raise self._error(place, f"takes its prompt from {config.function}, which is not a function.")
            return DynamicPart(function, config.timeout)

        name = config.tool or ""
        servers = [] if name in self.python else self._servers_for(name, ("dynamic_prompt", "tool"))

        async def output() -> Any:
            offered = [tool for server in servers for tool in self._supervisor.tools(server)]
            for tool in [*self.python.values(), *offered]:
                if tool.name == name:
                    return await tool.ainvoke(dict(config.args))
            raise ToolException(f"{name} is not available")

        return DynamicPart(output, config.timeout)

    def _add_python(self, spec: str, place: Location) -> None:
        found = import_object(spec, self._project, self._location(place))
        for item in found if isinstance(found, list | tuple) else [found]:
            if not isinstance(item, BaseTool) and not callable(item):
                kind = type(item).__name__
                raise self._error(
                    place, f"lists {spec}, a {kind}. List a tool, a function or a list of them."
                )
            try:
                tool = item if isinstance(item, BaseTool) else as_tool(item)
                convert_to_openai_tool(tool)
            except Exception as error:  # Whatever the function's annotations raise.
                raise self._error(place, f"can't make a tool of {spec}: {error}") from error
            if not LEGAL_NAME.fullmatch(tool.name):
                rule = "Providers take up to 64 of a-z, A-Z, 0-9, _ and -."
                raise self._error(place, f'lists a tool named "{tool.name}". {rule}')
            if tool.name in self.python or tool.name in self._mcp_names(self._project.mcp_servers):
                raise self._error(place, f'has two tools named "{tool.name}". Rename or remove one.')
            self.python[tool.name] = tool

    def _servers_for(self, pattern: str, place: Location) -> list[str]:
        servers = [
            server
            for server in self._project.mcp_servers
            if may_yet_offer(self._supervisor, server, pattern)
            or any(fnmatchcase(name, pattern) for name in self._mcp_names([server]))
        ]
        if not servers:
            choices = [*self._project.mcp_servers, *self._mcp_names(self._project.mcp_servers), *self.python]
            hint = advice(pattern, choices) or " Write an MCP server, server__tool or ./file.py:name."
            raise self._error(place, f'lists unknown tool "{pattern}".{hint}')
        return servers

    def _mcp_names(self, servers: Iterable[str]) -> list[str]:
        return [tool.name for server in servers for tool in self._supervisor.tools(server)]

    def _location(self, place: Location) -> Location:
        return ("agents", self._agent, *place)

    def _error(self, place: Location, problem: str) -> ConfigError:
        return self._project.error(self._location(place), f'agent "{self._agent}" {problem}')
