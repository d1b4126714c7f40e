"""The MCP SDK's server, for the demo. Apart from the client, since its child process needs no LangChain."""

from mcp.server.fastmcp import FastMCP
from mcp.server.fastmcp.exceptions import ToolError
from mcp.types import ToolAnnotations

__all__ = ["FastMCP", "ToolAnnotations", "ToolError"]
