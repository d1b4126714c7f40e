"""Figures for operators. For admins, since they cover every user's runs."""

from typing import Annotated

from fastapi import Query

from threadkeep.api.bodies import new_router
from threadkeep.api.services import Authenticated
from threadkeep.tools.stats import Bucket

router = new_router("Monitoring")


@router.get("/tool-stats")
async def tool_stats(call: Authenticated, hours: Annotated[float, Query(gt=0, le=8784)] = 24) -> list[Bucket]:
    """Calls, failures and time per tool and period, over all replicas."""
    call.require_admin()
    return await call.services.tool_stats.read(hours)
