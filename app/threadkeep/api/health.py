"""Whether this process is alive, and whether it can serve."""

import asyncio

from threadkeep.api.bodies import new_router
from threadkeep.api.services import Public
from threadkeep.errors import Unavailable

router = new_router("Health")


@router.get("/ok")
async def ok() -> dict[str, bool]:
    """The process is alive."""
    return {"ok": True}


@router.get("/ready")
async def ready(services: Public) -> dict[str, bool]:
    """The database answers, every required MCP server is up, and the process isn't stopping."""
    if services.draining:
        raise Unavailable("This server is stopping.")
    if not services.supervisor.ready():
        raise Unavailable("A required MCP server is down. GET /mcp-servers has the cause.")
    try:
        await asyncio.wait_for(services.db.ping(), 2)
    except TimeoutError:
        raise Unavailable("The database doesn't answer.") from None
    return {"ok": True}
