"""Tells the people who may decide a new approval, and reminds them before it expires."""

from collections.abc import Sequence
from dataclasses import dataclass

from threadkeep.approvals import deciders
from threadkeep.approvals.notice_text import worded
from threadkeep.approvals.records import COLUMNS, Approval
from threadkeep.db.pool import Connection, Database, until_available
from threadkeep.settings.access import NoticeTarget
from threadkeep.webhooks import destinations
from threadkeep.webhooks.outbox import Outbox
from threadkeep.wire import Json

_TASK = "notice"


@dataclass(frozen=True)
class Notices:
    """A job holds only an approval's id and a target's number: the URL is a secret, and may be corrected."""

    db: Database
    outbox: Outbox
    targets: Sequence[NoticeTarget]
    public_url: str | None

    def __post_init__(self) -> None:
        self.outbox.deliver_with(_TASK, self._send)

    async def queue(self, conn: Connection, approval: Approval) -> None:
        """In the transaction that asks it."""
        for number, target in enumerate(self._targets_of(approval)):
            args = {"approval_id": approval.approval_id, "target": number}
            await self.outbox.add(conn, _TASK, {**args, "is_reminder": False})
            if approval.expires_at:
                seconds = (approval.expires_at - approval.created_at).total_seconds()
                if (delay := seconds - (target.remind_before or seconds / 4)) > 0:
                    await self.outbox.add(conn, _TASK, {**args, "is_reminder": True}, delay)

    def _targets_of(self, approval: Approval) -> list[NoticeTarget]:
        return [target for target in self.targets if target.role in (None, deciders.role_for(approval))]

    async def _send(self, args: Json) -> str | None:
        query = f"SELECT {COLUMNS} FROM approvals WHERE approval_id = %s AND status = 'pending'"
        row = await until_available(lambda: self.db.fetch_one(query, [args["approval_id"]]))
        if row is None or (approval := Approval(**row)).overdue:
            return None
        for target in self._targets_of(approval)[args["target"] :][:1]:
            title, lines = worded(approval, is_reminder=args["is_reminder"])
            link = self.public_url and f"{self.public_url}/console#/approvals/{approval.approval_id}"
            if not await destinations.send(target, title, lines, link):
                return f"approvals.notify[{self.targets.index(target)}] didn't take it"
        return None
