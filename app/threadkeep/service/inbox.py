"""Reading the record of approvals, and erasing what it has kept of deleted threads."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from uuid import UUID

from threadkeep.approvals import keeping
from threadkeep.approvals.records import Approval, ApprovalFilter
from threadkeep.auth.authorization import Authorizer, require_admin
from threadkeep.auth.caller import Caller, Grant
from threadkeep.db.pool import Database
from threadkeep.db.search import Page
from threadkeep.errors import Invalid, NotFound

_OLDEST = Page(500, 0, "approval_id", ascending=True)


@dataclass(frozen=True)
class InboxService:
    db: Database
    authorizer: Authorizer

    async def search(self, caller: Caller, wanted: ApprovalFilter, page: Page) -> list[Approval]:
        return await wanted.within(self.db, caller, await self._grant(caller, page)).page(page)

    async def get(self, caller: Caller, approval_id: int) -> Approval:
        for approval in await self.search(caller, ApprovalFilter(approval_id=approval_id), _OLDEST):
            return approval
        raise NotFound(f"Approval {approval_id} was not found.")

    async def all_pages(self, caller: Caller, wanted: ApprovalFilter) -> AsyncIterator[list[Approval]]:
        """Oldest first. A refusal is raised here, before any page is read."""
        grant = await self._grant(caller, _OLDEST)

        async def pages(left: ApprovalFilter) -> AsyncIterator[list[Approval]]:
            while page := await left.within(self.db, caller, grant).page(_OLDEST):
                yield page
                left = replace(left, after_id=page[-1].approval_id)

        return pages(wanted)

    async def erase(self, caller: Caller, approval_id: int) -> None:
        await self.get(caller, approval_id)
        require_admin(caller)
        await keeping.erase(self.db, approval_id)

    async def erase_many(self, caller: Caller, thread_id: UUID | None, requested_by: str | None) -> int:
        require_admin(caller)
        if thread_id is None and requested_by is None:
            raise Invalid("Say whose entries to erase, with `thread_id` or `requested_by`.")
        return await keeping.erase_many(self.db, thread_id, requested_by)

    async def _grant(self, caller: Caller, page: Page) -> Grant:
        return await self.authorizer.grant(
            caller, "threads", "search", metadata={}, limit=page.limit, offset=page.offset
        )
