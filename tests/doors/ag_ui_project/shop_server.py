"""An MCP server whose tool asks the user while it runs."""

from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

server = FastMCP("shop", log_level="ERROR")


class Size(BaseModel):
    size: str


@server.tool()
async def order(ctx: Context) -> str:
    """Order a shirt."""
    answer = await ctx.elicit("Which size?", Size)
    return f"ordered {answer.data.size}" if answer.action == "accept" else answer.action


server.run()
