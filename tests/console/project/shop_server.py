import os
import sys

from pydantic import BaseModel

try:
    from mcp.server.fastmcp import Context, FastMCP
except ImportError:  # mcp 2
    from mcp.server.mcpserver import Context
    from mcp.server.mcpserver import MCPServer as FastMCP

server = FastMCP("shop", log_level="ERROR")


class Wrapping(BaseModel):
    colour: str
    sheets: int
    ribbon: bool


@server.tool()
async def wrap(ctx: Context) -> str:
    return str((await ctx.elicit("How should it be wrapped?", Wrapping)).data)


@server.tool()
def die() -> str:
    os._exit(1)


print("<b>open</b> for business", file=sys.stderr, flush=True)
server.run()
