"""The route that tells a caller whom the server takes them for."""

from fastapi import Response

from threadkeep.api.models import ReplyModel
from threadkeep.api.routing import Authenticated, new_router, reply

router = new_router("Access")


class CallerReply(ReplyModel):
    user: str | None
    """Null if the server has no auth."""
    display_name: str | None
    roles: list[str]


@router.get("/caller", response_model=CallerReply)
async def get_caller(call: Authenticated) -> Response:
    """Whose key or token this is."""
    caller = call.caller
    name = caller.user.display_name if caller.user else None
    return reply({"user": caller.name, "display_name": name, "roles": sorted(caller.roles)})
