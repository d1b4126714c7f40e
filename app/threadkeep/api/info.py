"""What this server is and can do."""

from importlib.metadata import version
from typing import Any

from threadkeep.api.bodies import new_router
from threadkeep.api.services import Authenticated

router = new_router("Health")


@router.get("/info")
async def info(call: Authenticated) -> dict[str, Any]:
    """Chat front ends call this to check the server's address and their key."""
    return {
        "version": version("threadkeep"),
        "langgraph_py_version": version("langgraph"),
        "flags": {
            "assistants": True,
            "crons": True,
            "langsmith": False,
            "semantic_search": call.services.project.store.index is not None,
        },
        "host": {"kind": "self-hosted", "server": "threadkeep"},
    }
