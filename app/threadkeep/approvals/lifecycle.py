"""Opens and closes approvals, under their thread's lock, and has the outbox tell of each change."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from threadkeep.approvals import keeping, records
from threadkeep.approvals.kinds import OUTCOME_UNKNOWN
from threadkeep.approvals.notices import Notices
from threadkeep.approvals.records import COLUMNS, Approval, ApprovalStatus, Asker, Question
from threadkeep.auth.caller import Caller
from threadkeep.db import codec
from threadkeep.db.pool import Params, fetch_all
from threadkeep.db.rows import Change, Row, Rows
from threadkeep.queue.jobs import NEW_JOB
from threadkeep.settings.access import ApprovalConfig
from threadkeep.threads.locking import Locked
from threadkeep.webhooks.outbox import Outbox

_A_CENTURY = 100 * 365 * 86400
_ASKED = """
    thread_id, interrupt_id, run_id, graph_id, task_id, checkpoint_id, value, response_schema, live,
    requested_by, required_role, not_requester, holds_messages, place, expires_at
"""
_UNLESS_PENDING = "ON CONFLICT (thread_id, interrupt_id) WHERE status = 'pending' DO NOTHING"

# JSON travels as text, which alone can hold U+0000.
_ASK = Change(
    "new_approval",
    dict.fromkeys(("thread_id", "run_id"), "uuid")
    | dict.fromkeys(("interrupt_id", "graph_id", "task_id", "checkpoint_id", "requested_by", "place"), "text")
    | dict.fromkeys(("value", "response_schema", "role"), "text")
    | {"live": "bool", "not_requester": "bool", "holds": "bool", "seconds": "float8"},
    key=("thread_id", "interrupt_id"),
    table="approvals",
    sql=f"""new_approval AS (
        INSERT INTO approvals ({_ASKED})
        SELECT thread_id, interrupt_id, run_id, graph_id, task_id, checkpoint_id, value::json,
            response_schema::json, live, requested_by, role, not_requester, holds, place,
            clock_timestamp() + seconds * interval '1 second'
        FROM {{given}} {_UNLESS_PENDING} RETURNING thread_id, interrupt_id, approval_id
    )""",
)
_CLOSE = Change(
    "closed_approval",
    {"approval_id": "bigint", "answer_run_id": "uuid", "roles": "text[]"}
    | dict.fromkeys(("status", "decided_by", "decision"), "text"),
    key=("approval_id",),
    table="approvals",
    sql="""closed_approval AS (
        UPDATE approvals
        SET status = given.status, decided_by = given.decided_by, decision = given.decision::json,
            answer_run_id = given.answer_run_id, decided_roles = given.roles, decided_at = clock_timestamp()
        FROM {given} AS given
        WHERE approvals.approval_id = given.approval_id
          AND approvals.status IS NOT DISTINCT FROM 'pending' -- With `=`, it might scan all that are.
          AND approvals.approval_id = ANY(ARRAY(SELECT approval_id FROM {given}))
        RETURNING approvals.approval_id
    )""",
)


@dataclass
class Approvals:
    _outbox: Outbox
    _notices: Notices
    _config: ApprovalConfig

    async def ask(self, locked: Locked, asker: Asker, question: Question) -> None:
        """Record the question, unless it is pending. Its own `policy` says who decides, and by when."""
        policy = question.value.get("policy") if isinstance(question.value, dict) else None
        policy = policy if isinstance(policy, dict) else {}
        seconds, role = policy.get("expires_after"), policy.get("role")
        holds = (policy.get("on_message") or self._config.on_message) == "wait" and not question.live
        # An approval's time limit is no reason to give up on a lost call, unless messages wait for that.
        is_exempt = not holds and policy and question.value.get("type") == OUTCOME_UNKNOWN
        if is_exempt or isinstance(seconds, bool) or not (isinstance(seconds, int | float) and seconds > 0):
            seconds = self._config.expires_after
        seconds = question.seconds or seconds
        is_plain_role = role is None or (isinstance(role, str) and role.isprintable())
        row = {
            **vars(asker),
            **vars(question),
            "value": codec.as_text(question.value),
            "response_schema": codec.as_text_or_null(question.response_schema),
            "role": role if is_plain_role else repr(role),
            "not_requester": policy.get("not_requester") is True,
            "holds": holds,
            "seconds": seconds and min(seconds, _A_CENTURY),
        }
        await self._change(locked, _ASK, row, holds_messages=holds)

    async def ask_again(self, locked: Locked, answer_run_id: UUID) -> None:
        """Reopen the questions whose answers this run never delivered. The first rows stay on the record."""
        await self._ask_anew(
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
        await self._ask_anew(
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
        row = {
            "approval_id": approval.approval_id,
            "status": status,
            "decided_by": by,
            "decision": codec.as_text_or_null(decision),
            "answer_run_id": answer_run_id,
            "roles": roles,
        }
        await self._change(locked, _CLOSE, row, holds_messages=approval.holds_messages)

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

    async def _change(self, locked: Locked, change: Change, row: Row, *, holds_messages: bool) -> None:
        batch, changed = Rows(), list[int]()
        batch.change(change, row, lambda returned: changed.append(returned["approval_id"]))
        await locked.write(batch)
        if holds_messages or self._outbox.wants_approvals or (change is _ASK and self._notices.targets):
            query = f"SELECT {COLUMNS} FROM approvals WHERE approval_id = ANY(%s::bigint[])"
            await self._follow_up(locked, await fetch_all(locked.conn, query, [codec.as_array(changed)]))

    async def _ask_anew(self, locked: Locked, statement: str, params: Params) -> None:
        await self._follow_up(
            locked, await fetch_all(locked.conn, f"{statement} RETURNING {COLUMNS}", params)
        )

    async def _follow_up(self, locked: Locked, changed: list[Row]) -> None:
        for row in changed:
            if self._outbox.wants_approvals:
                await self._outbox.tell_of_approval(locked.conn, Approval(**row).public())
                locked.topics.add(NEW_JOB)
            if self._notices.targets and row["status"] == "pending":
                await self._notices.queue(locked.conn, Approval(**row))
                locked.topics.add(NEW_JOB)
            if row["holds_messages"]:
                locked.thread.holds_messages = any(
                    one.holds_messages for one in await records.pending_on(locked)
                )
