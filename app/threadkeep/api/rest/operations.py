"""Routes for operators: health, figures and MCP servers."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from threadkeep.api.routing import Authenticated, api_of, new_router
from threadkeep.mcp.status import ServerStatus
from threadkeep.tools.stats import Period

health = new_router("Health")
about = new_router("Health")
monitoring = new_router("Monitoring")
mcp_servers = new_router("MCP servers")


@health.get("/ok")
async def ok(request: Request) -> dict[str, bool]:
    """The process is alive, and so are its background tasks. It needs no credentials."""
    api_of(request).service.operations.require_alive()
    return {"ok": True}


@health.get("/ready")
async def ready(request: Request) -> dict[str, bool]:
    """Also, the database answers, every required MCP server is up, and the process isn't stopping."""
    await api_of(request).service.operations.require_ready()
    return {"ok": True}


@about.get("/info")
async def info(call: Authenticated) -> dict[str, Any]:
    """Chat front ends call this to check the server's address and their key."""
    return {
        "version": version("threadkeep"),
        "langgraph_py_version": version("langgraph"),
        "flags": {
            "assistants": True,
            "crons": True,
            "langsmith": False,
            "semantic_search": call.api.project.store.index is not None,
        },
        "host": {"kind": "self-hosted", "server": "threadkeep"},
    }


@monitoring.get("/tool-stats")
async def tool_stats(call: Authenticated, hours: Annotated[float, Query(gt=0, le=8784)] = 24) -> list[Period]:
    """Calls, failures and time per tool and period, over all replicas.

    Calls that never ran or were cancelled are left out. A worker stores its counts every 5 s, and a killed
    one loses those since.
    """
    return await call.service.operations.tool_periods(call.caller, hours)


@monitoring.get("/metrics", response_class=PlainTextResponse)
async def metrics(call: Authenticated) -> Response:
    """In Prometheus's text format. It answers even while the database doesn't."""
    return Response(await call.service.operations.scrape(call.caller), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@mcp_servers.get("/mcp-servers")
async def list_mcp_servers(call: Authenticated) -> list[ServerStatus]:
    """For admins: a server's stderr may tell of any user's calls."""
    return call.service.operations.mcp_servers(call.caller)


@mcp_servers.post("/mcp-servers/{name}/restart")
async def restart_mcp_server(name: str, call: Authenticated) -> ServerStatus:
    return await call.service.operations.restart_mcp_server(call.caller, name)
