"""Bounds searches, whose cost no look at the request can tell, so that they leave connections for runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Annotated

from fastapi import Depends

from threadkeep.api.loopback import is_from_inside
from threadkeep.api.routing import Authenticated, Call
from threadkeep.errors import Invalid


@asynccontextmanager
async def searching(call: Call, *, waits_for_turn: bool = True) -> AsyncIterator[None]:
    """Raises TooManyRequests, or Invalid when the time is up."""
    seconds = call.api.settings.search_timeout
    with ExitStack() as held:
        # An auth handler may search on behalf of a search that has its turn.
        if waits_for_turn and not is_from_inside(call.request.scope):
            await call.api.searches.take(call.caller, 1, held)
        try:
            async with asyncio.timeout(seconds) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise Invalid(
                f"The search was stopped after {seconds:g} s (THREADKEEP_SEARCH_TIMEOUT). Narrow it."
            ) from None


async def _with_turn(call: Authenticated) -> AsyncIterator[Call]:
    async with searching(call):
        yield call


Searches = Annotated[Call, Depends(_with_turn, scope="function")]
"""In place of Authenticated, for a route that searches or counts."""
