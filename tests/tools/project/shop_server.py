"""An MCP server with a tool of each kind."""

import os
from pathlib import Path

from mcp.types import ToolAnnotations
from pydantic import BaseModel

try:
    from mcp.server.fastmcp import Context, FastMCP
except ImportError:  # mcp 2
    from mcp.server.mcpserver import Context
    from mcp.server.mcpserver import MCPServer as FastMCP

server = FastMCP("shop", log_level="ERROR")


def note(at: str, line: str) -> None:
    with Path(at, "log").open("a") as log:
        log.write(f"{line}\n")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def stock(item: str) -> dict[str, int]:
    return {item: 3}


@server.tool()
def clear(at: str) -> str:
    note(at, "clear")
    return "cleared"


@server.tool()
def order(at: str, quantity: int, ctx: Context) -> str:
    note(at, dict(ctx.request_context.meta)["threadkeep/idempotency-key"])
    return f"ordered {quantity}"


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def meta(ctx: Context) -> dict:
    return {key: value for key, value in dict(ctx.request_context.meta).items() if "threadkeep" in key}


@server.tool()
def die(at: str) -> str:
    note(at, "die")
    os._exit(1)


class Colour(BaseModel):
    colour: str


@server.tool()
async def pick(ctx: Context) -> str:
    return (await ctx.elicit("Which colour?", Colour)).data.colour


server.run()
