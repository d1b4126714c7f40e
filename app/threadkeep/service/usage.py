"""Who spent what. A user sees their own spending, and an admin everyone's."""

from dataclasses import dataclass, replace

from threadkeep.auth.caller import Caller
from threadkeep.db.pool import Database
from threadkeep.errors import Forbidden, Invalid
from threadkeep.usage import records
from threadkeep.usage.records import UsageQuery
from threadkeep.wire import Json


@dataclass(frozen=True)
class UsageService:
    db: Database

    async def report(self, caller: Caller, query: UsageQuery) -> list[Json]:
        if query.since and query.until and query.since > query.until:
            raise Invalid("`since` is later than `until`.")
        if not caller.is_admin:
            if query.user not in (None, caller.name):
                raise Forbidden("Only an admin may see another user's usage.")
            query = replace(query, user=caller.name)
        return await records.report(self.db, query)
