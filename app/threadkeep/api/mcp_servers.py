"""The MCP servers of the process that answers."""

from threadkeep.api.bodies import new_router
from threadkeep.api.services import Authenticated
from threadkeep.mcp.status import ServerStatus

router = new_router("MCP servers")


@router.get("/mcp-servers")
async def list_mcp_servers(call: Authenticated) -> list[ServerStatus]:
    """For admins: a server's stderr may tell of any user's calls."""
    call.require_admin()
    return call.services.supervisor.statuses()


@router.post("/mcp-servers/{name}/restart")
async def restart_mcp_server(name: str, call: Authenticated) -> ServerStatus:
    call.require_admin()
    return await call.services.supervisor.restart(name)
