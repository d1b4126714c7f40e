"""A server on the MCP SDK. Usage: sdk_server.py stdio | (http | json | sse) LISTENING_FD"""

import socket
import sys
from importlib.metadata import version
from pathlib import Path

import anyio
import uvicorn
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel
from starlette.responses import RedirectResponse, Response

MODE = sys.argv[1]
MCP_1 = version("mcp").startswith("1.")

if MCP_1:
    from mcp.server.fastmcp import Context, FastMCP
else:
    from mcp.server.mcpserver import Context
    from mcp.server.mcpserver import MCPServer as FastMCP


class Events(EventStore):
    def __init__(self):
        self.stored = []

    async def store_event(self, stream_id, message):
        self.stored.append((stream_id, message))
        return str(len(self.stored))

    async def replay_events_after(self, last_event_id, send_callback):
        wanted, _ = self.stored[int(last_event_id) - 1]
        for number, (stream_id, message) in enumerate(self.stored, 1):
            if number > int(last_event_id) and stream_id == wanted and message:
                await send_callback(EventMessage(message, str(number)))
        return wanted


over_http = {"event_store": Events(), "retry_interval": 50} if MODE == "http" else {"json_response": True}
of_server, of_app = (over_http, {}) if MCP_1 else ({}, over_http)
server = FastMCP("sdk", log_level="ERROR", **of_server)


class Colour(BaseModel):
    colour: str


@server.tool()
async def add(a: int, b: int) -> int:
    return a + b


@server.tool()
async def repeat(times: int) -> str:
    return "x" * times


@server.tool()
async def wait(gate: str) -> str:
    Path(f"{gate}.entered").touch()
    try:
        while not Path(gate).exists():
            await anyio.sleep(0.01)
    except anyio.get_cancelled_exc_class():
        Path(f"{gate}.cancelled").touch()
        raise
    return "released"


@server.tool()
async def ask(message: str, ctx: Context) -> str:
    reply = await ctx.elicit(message, Colour)
    return reply.data.colour if reply.action == "accept" else reply.action


@server.tool()
async def hang_up(ctx: Context) -> str:
    await ctx.close_sse_stream()
    return "sent later"


@server.tool()
async def learn(name: str, ctx: Context) -> str:
    server.add_tool(lambda: name, name=name)
    await ctx.session.send_tool_list_changed()
    return "learnt"


def behind_a_gateway(app):
    async def gateway(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        if dict(scope["headers"]).get(b"authorization") != b"Bearer open-sesame":
            return await Response(status_code=401)(scope, receive, send)
        if scope["path"] == "/elsewhere":
            return await RedirectResponse(f"http://localhost:{scope['server'][1]}/mcp")(scope, receive, send)
        if scope["method"] == "POST" and (fault := Path("fail-once")).exists():
            fault.unlink()
            return await Response(status_code=502)(scope, receive, send)
        return await app(scope, receive, send)

    return gateway


if MODE == "stdio":
    server.run()
else:
    app = behind_a_gateway(server.sse_app() if MODE == "sse" else server.streamable_http_app(**of_app))
    listener = socket.socket(fileno=int(sys.argv[2]))
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
