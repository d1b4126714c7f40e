"""An MCP server with a tool that only reads, and one that writes."""

from pathlib import Path

from mcp.types import ToolAnnotations

try:
    from mcp.server.fastmcp import FastMCP
except ImportError:  # mcp 2
    from mcp.server.mcpserver import MCPServer as FastMCP

server = FastMCP("shop", log_level="ERROR")


def ran(name):
    with Path(__file__).with_name("ran.log").open("a") as log:
        log.write(f"{name}\n")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def stock(order: str, amount: float) -> dict[str, int]:
    ran("stock")
    return {order: 3}


@server.tool()
def ship(order: str, amount: float) -> str:
    ran("ship")
    return "shipped"


server.run()
