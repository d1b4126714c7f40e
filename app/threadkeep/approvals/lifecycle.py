"""Opens and closes approvals, under their thread's lock, and tells the webhooks of each change."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from threadkeep.approvals import keeping, records
from threadkeep.approvals.records import COLUMNS, Approval, ApprovalStatus, Asker, Question
from threadkeep.auth.caller import Caller
from threadkeep.db import codec
from threadkeep.db.pool import Params, fetch_all
from threadkeep.settings.access import ApprovalConfig
from threadkeep.threads.locking import Locked
from threadkeep.webhooks.outbox import Outbox

_A_CENTURY = 100 * 365 * 86400
_ASKED = """
    thread_id, interrupt_id, run_id, graph_id, task_id, checkpoint_id, value, response_schema, live,
    requested_by, required_role, not_requester, holds_messages, place, expires_at
"""
_UNLESS_PENDING = "ON CONFLICT (thread_id, interrupt_id) WHERE status = 'pending' DO NOTHING"


@dataclass
class Approvals:
    _outbox: Outbox
    _config: ApprovalConfig

    async def ask(self, locked: Locked, asker: Asker, question: Question) -> None:
        """Record the question, unless it is pending. Its own `policy` says who decides, and by when."""
        policy = question.value.get("policy") if isinstance(question.value, dict) else None
        policy = policy if isinstance(policy, dict) else {}
        seconds, role = policy.get("expires_after"), policy.get("role")
        holds = (policy.get("on_message") or self._config.on_message) == "wait" and not question.live
        # An approval's time limit is no reason to give up on a lost call, unless messages wait for that.
        is_exempt = not holds and policy and question.value.get("type") == records.OUTCOME_UNKNOWN
        if is_exempt or not (isinstance(seconds, int | float) and seconds > 0):
            seconds = self._config.expires_after
        seconds = question.seconds or seconds
        is_plain_role = role is None or (isinstance(role, str) and role.isprintable())
        await self._change(
            locked,
            f"""
            INSERT INTO approvals ({_ASKED}) VALUES (
                %(thread_id)s, %(interrupt_id)s, %(run_id)s, %(graph_id)s, %(task_id)s, %(checkpoint_id)s,
                %(value)s::json, %(response_schema)s, %(live)s, %(requested_by)s, %(role)s, %(not_requester)s,
                %(holds)s, %(place)s, clock_timestamp() + %(seconds)s::float8 * interval '1 second'
            ) {_UNLESS_PENDING}
            """,
            {
                **vars(asker),
                **vars(question),
                "value": codec.as_text(question.value),
                "response_schema": codec.as_json(question.response_schema),
                "role": role if is_plain_role else repr(role),
                "not_requester": policy.get("not_requester") is True,
                "holds": holds,
                "seconds": seconds and min(seconds, _A_CENTURY),
            },
        )

    async def ask_again(self, locked: Locked, answer_run_id: UUID) -> None:
        """Reopen the questions whose answers this run never delivered. The first rows stay on the record."""
        await self._change(
            locked,
            f"""
            INSERT INTO approvals ({_ASKED})
            SELECT {_ASKED} FROM approvals WHERE thread_id = %s AND answer_run_id = %s AND status = 'decided'
            {_UNLESS_PENDING}
            """,
            [locked.thread.thread_id, answer_run_id],
        )

    async def reopen(self, locked: Locked, approval_id: int) -> None:
        """Ask a closed question of this thread again, as a new entry."""
        await self._change(
            locked,
            f"""
            INSERT INTO approvals ({_ASKED})
            SELECT {_ASKED} FROM approvals WHERE thread_id = %s AND approval_id = %s {_UNLESS_PENDING}
            """,
            [locked.thread.thread_id, approval_id],
        )

    async def decide(
        self, locked: Locked, approval: Approval, by: Caller, decision: Any, answer_run_id: UUID | None
    ) -> None:
        await self.close(locked, approval, "decided", by.name, decision, answer_run_id, sorted(by.roles))

    async def close(
        self,
        locked: Locked,
        approval: Approval,
        status: ApprovalStatus,
        by: str | None = None,
        decision: Any = None,
        answer_run_id: UUID | None = None,
        roles: list[str] | None = None,
    ) -> None:
        """Does nothing if it is closed already."""
        await self._change(
            locked,
            """
            UPDATE approvals
            SET status = %s, decided_by = %s, decision = %s, answer_run_id = %s, decided_roles = %s,
                decided_at = clock_timestamp()
            WHERE approval_id = %s AND status = 'pending'
            """,
            [status, by, codec.as_json(decision), answer_run_id, roles, approval.approval_id],
        )

    async def supersede(self, locked: Locked, by: str | None) -> None:
        """Close what the thread has paused on, because it is moving on without an answer."""
        if locked.thread.paused_with is not None:
            for approval in await records.pending_on(locked):
                if not approval.live:
                    await self.close(locked, approval, "superseded", by=by)
            locked.thread.rest_status, locked.thread.paused_with = "idle", None

    async def keep_past_deletion(self, locked: Locked) -> None:
        if self._config.keep:
            await keeping.keep_decisions(
                locked.conn, locked.thread.thread_id, min(self._config.keep, _A_CENTURY)
            )

    async def _change(self, locked: Locked, statement: str, params: Params) -> None:
        for row in await fetch_all(locked.conn, f"{statement} RETURNING {COLUMNS}", params):
            await self._outbox.tell_of_approval(locked.conn, Approval(**row).public())
            if row["holds_messages"]:
                locked.thread.holds_messages = any(
                    one.holds_messages for one in await records.pending_on(locked)
                )
