"""Reading the record of approvals, and erasing what it has kept of deleted threads."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from uuid import UUID

from threadkeep.approvals import deciders, keeping
from threadkeep.approvals.records import Approval, ApprovalFilter, ShownApproval
from threadkeep.auth.authorization import Authorizer, require_admin
from threadkeep.auth.caller import Caller, Grant
from threadkeep.db.pool import Database
from threadkeep.db.search import NO_PAGE, Page
from threadkeep.errors import Invalid, NotFound
from threadkeep.service.lead_up import LeadUps, Utterance
from threadkeep.threads.records import covered_by

_OLDEST = Page(500, 0, "approval_id", ascending=True)


@dataclass(frozen=True)
class InboxEntry(ShownApproval):
    """An approval as one caller sees it."""

    may_decide: bool
    """Whether it is pending, and the caller may answer it."""
    deciders: str
    """Who may answer it, as a sentence."""
    owns_thread: bool
    """Whether the caller reaches its thread as an owner does, and not only through this approval."""
    lead_up: list[Utterance] | None
    """With `include=lead_up`, while it is pending: the last things said on its thread."""


@dataclass(frozen=True)
class InboxService:
    db: Database
    authorizer: Authorizer
    lead_ups: LeadUps

    async def search(self, caller: Caller, wanted: ApprovalFilter, page: Page) -> list[Approval]:
        return await wanted.within(self.db, caller, await self._grant(caller, page)).page(page)

    async def count(self, caller: Caller, wanted: ApprovalFilter) -> int:
        return await wanted.within(self.db, caller, await self._grant(caller, NO_PAGE)).count()

    async def only_decidable(self, caller: Caller, wanted: ApprovalFilter) -> ApprovalFilter:
        return replace(wanted, decidable_owning=await self._owning(caller))

    async def entries(
        self, caller: Caller, found: Sequence[Approval], *, with_lead_up: bool = False
    ) -> list[InboxEntry]:
        """For approvals that the caller was given."""
        if not found:
            return []
        owned = await covered_by(self.db, await self._owning(caller), [one.thread_id for one in found])
        entries = []
        said: dict[UUID, list[Utterance] | None] = {}
        for one in found:
            owns, is_pending = one.thread_id in owned, one.status == "pending"
            if with_lead_up and is_pending and one.thread_id not in said:
                said[one.thread_id] = await self.lead_ups.of(caller, one)
            entry = InboxEntry(
                **one.public(),
                may_decide=is_pending and deciders.objection(caller, one, owns_thread=owns) is None,
                deciders=deciders.described(caller, one),
                owns_thread=owns,
                lead_up=said.get(one.thread_id) if is_pending else None,
            )
            entries.append(entry)
        return entries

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

    async def _owning(self, caller: Caller) -> Grant:
        """The threads on which the caller's answer counts as the owner's."""
        # A project's handler for new runs may count or bill them, so a mere look must not call it.
        if self.authorizer.has_handler("threads", "create_run"):
            return await self._grant(caller, NO_PAGE)
        return await self.authorizer.grant(caller, "threads", "create_run")

    async def _grant(self, caller: Caller, page: Page) -> Grant:
        return await self.authorizer.grant(
            caller, "threads", "search", metadata={}, limit=page.limit, offset=page.offset
        )
