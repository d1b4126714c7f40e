"""A server on mcp 2. Usage: stateless_server.py stdio | http LISTENING_FD

Over HTTP it refuses the handshake, as a server that has only the revision 2026-07-28 does.
"""

import socket
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

server = MCPServer("stateless", instructions="Weigh before you ship.", log_level="CRITICAL")


class Colour(BaseModel):
    colour: str


@server.tool()
async def ship(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
) -> str:
    await ctx.report_progress(1, 1)
    return f"to {region}"


@server.tool()
async def paint(thing: str, ctx: Context) -> str | types.InputRequiredResult:
    """Asks twice, with a round between that asks nothing."""
    state, reply = ctx.request_state or "", (ctx.input_responses or {}).get("q")
    if reply and reply.action != "accept":
        return reply.action
    if reply and not state:
        return types.InputRequiredResult(request_state=reply.content["colour"])
    if reply:
        return f"{thing}: {state} and {reply.content['colour']}"
    params = types.ElicitRequestFormParams(message=thing, requested_schema=Colour.model_json_schema())
    return types.InputRequiredResult(
        input_requests={"q": types.ElicitRequest(params=params)}, request_state=state or None
    )


@server.tool()
async def resolve(chosen: Annotated[Colour, Resolve(lambda: Elicit("Which?", Colour))]) -> str:
    return chosen.colour


@server.tool()
async def ask_the_old_way(ctx: Context) -> str:
    return (await ctx.elicit("Which?", Colour)).data.colour


@server.tool()
async def sample() -> str | types.InputRequiredResult:
    return types.InputRequiredResult(input_requests={"q": types.ListRootsRequest()})


@server.tool()
async def wait(gate: str) -> str:
    Path(f"{gate}.entered").touch()
    try:
        await anyio.sleep_forever()
    finally:
        Path(f"{gate}.cancelled").touch()


@server.tool()
async def learn(name: str, ctx: Context) -> str:
    server.add_tool(lambda: name, name=name)
    await ctx.notify_tools_changed()
    return "learnt"


def without_handshakes(app):
    async def gateway(scope, receive, send):
        if scope["type"] == "http" and b"mcp-method" not in dict(scope["headers"]):
            error = {"code": -32022, "message": "Unsupported protocol version"}
            return await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)(
                scope, receive, send
            )
        return await app(scope, receive, send)

    return gateway


if sys.argv[1] == "stdio":
    server.run()
else:
    config = uvicorn.Config(without_handshakes(server.streamable_http_app()), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])
