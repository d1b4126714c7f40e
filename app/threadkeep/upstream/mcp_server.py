"""The MCP SDK's server, for the demo. Apart from the client, since its child process needs no LangChain."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from mcp.types import ToolAnnotations

__all__ = ["FastMCP", "ToolAnnotations", "ToolError"]

if TYPE_CHECKING or version("mcp").startswith("1."):
    from mcp.server.fastmcp import FastMCP
    from mcp.server.fastmcp.exceptions import ToolError
else:
    from mcp.server.mcpserver import MCPServer as FastMCP
    from mcp.server.mcpserver.exceptions import ToolError
