"""The route for tokens and costs."""

from datetime import date
from typing import Annotated, cast, get_args

from fastapi import Query, Response

from threadkeep.api.models import ReplyModel, Time
from threadkeep.api.routing import listed, new_router, reply
from threadkeep.api.searching import Searches
from threadkeep.errors import Invalid
from threadkeep.usage.records import Dimension, UsageQuery

router = new_router("Monitoring")


class UsageRow(ReplyModel):
    """Of `user`, `agent`, `model` and `day`, it has those that `by` names."""

    user: str | None = None
    agent: str | None = None
    model: str | None = None
    day: date | None = None
    runs: int
    """Those that called a model, however they ended."""
    calls: int
    input_tokens: int
    output_tokens: int
    total_tokens: int
    cached_tokens: int
    usd: float | None
    """Null if the price of any call is unknown."""
    priced_usd: float
    """What the calls with a known price cost."""
    unpriced_calls: int
    estimated_calls: int


@router.get("/usage", response_model=list[UsageRow])
async def usage(
    call: Searches,
    by: Annotated[
        list[str] | None, Query(description="`user`, `agent`, `model` or `day`, or several, as `day,user`.")
    ] = None,
    since: Annotated[Time | None, Query(description="A date or a time, in UTC unless it says.")] = None,
    until: Annotated[Time | None, Query(description="Likewise. It is not included.")] = None,
    user: str | None = None,
    agent: str | None = None,
    model: str | None = None,
) -> Response:
    """What model calls cost, also in threads since deleted. A user sees their own; an admin sees all."""
    names = listed(by) or ["user"]
    for name in names:
        if name not in get_args(Dimension):
            raise Invalid(f'`by` takes user, agent, model and day, not "{name[:50]}".')
    query = UsageQuery(cast(list[Dimension], names), since, until, user, agent, model)
    return reply(await call.service.usage.report(call.caller, query))
