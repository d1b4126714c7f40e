"""The part of the store that a caller may reach."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from langgraph.store.base import BaseStore

from threadkeep.auth.authorization import Authorizer
from threadkeep.auth.caller import Caller, Grant
from threadkeep.errors import Forbidden, Invalid
from threadkeep.store.spaces import SHARED, Spaces
from threadkeep.wire import Json


@dataclass(frozen=True)
class StoreService:
    authorizer: Authorizer
    spaces: Spaces

    @asynccontextmanager
    async def open(self, caller: Caller, action: str, asked: Json) -> AsyncIterator[BaseStore]:
        """The store for one action. A project's handler may change `asked`, as by prefixing its namespace."""
        grant = await self.authorizer.grant_changing(caller, "store", action, asked)
        asked["namespace"] = tuple(asked["namespace"] or ())
        if not self.spaces.by_user and grant != Grant():
            raise Forbidden(
                f'The project\'s auth has handlers for the store, but none that allows "{action}". '
                "Such a handler checks or rewrites the namespace, and returns no filter."
            )
        writes_shared = action in ("put", "delete") and asked["namespace"][:1] == (SHARED,)
        if self.spaces.by_user and writes_shared and not caller.is_admin:
            raise Forbidden(f'Only graphs and admins may change items in the namespace "{SHARED}".')
        try:
            yield self.spaces.of(caller.user, reaches_others=caller.is_admin)
        except ValueError as error:  # LangGraph's way to refuse a namespace or a filter.
            raise Invalid(str(error)) from None
