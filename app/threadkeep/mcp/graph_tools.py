"""`mcp_tools`: gives a project's own graphs the tools of the supervised MCP servers."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from langchain_core.tools import BaseTool

from threadkeep.errors import ConfigError, NotFound
from threadkeep.mcp.supervisor import Supervisor

log = structlog.get_logger(__name__)

# Not a context variable, since graphs may call from threads that inherit no context.
_hosts: list[Supervisor] = []


@contextmanager
def hosting(supervisor: Supervisor) -> Iterator[None]:
    """Let `mcp_tools` draw on `supervisor`."""
    _hosts.append(supervisor)
    try:
        yield
    finally:
        _hosts.remove(supervisor)


def mcp_tools(*servers: str) -> list[BaseTool]:
    """The tools of the named entries of `mcpServers`, or of all of them.

    They keep working across restarts. A tool call that gets no answer yields an error ToolMessage,
    so that it doesn't end the run. A server that has never started contributes no tools.
    """
    if not _hosts:
        raise ConfigError("mcp_tools() works only in a graph that Threadkeep hosts. Run `threadkeep serve`.")
    supervisor = _hosts[-1]
    tools: list[BaseTool] = []
    for server in dict.fromkeys(servers or [status.name for status in supervisor.statuses()]):
        try:
            tools += supervisor.tools(server)
        except NotFound as error:
            raise ConfigError(f"mcp_tools(): {error}") from None
        if reason := supervisor.unavailable(server):
            log.warning("A graph asked for MCP tools that are unavailable", mcp_server=server, reason=reason)
    return [tool.model_copy(update={"reports_failures": True}) for tool in tools]
