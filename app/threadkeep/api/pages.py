"""A page of a search, as a reply."""

from collections.abc import Collection, Sequence
from typing import Any

from fastapi import Response

from threadkeep.api.bodies import reply


def page(
    found: Sequence[dict[str, Any]], limit: int, offset: int, select: Collection[str] | None = None
) -> Response:
    more = {"X-Pagination-Next": str(offset + limit)} if len(found) == limit else None
    if select:
        found = [{name: one[name] for name in select if name in one} for one in found]
    return reply(found, headers=more)
