"""Approvals that nobody decided in time."""

from contextlib import suppress
from typing import Any

from threadkeep.approvals.intake import resume_of
from threadkeep.assistants.directory import Directory
from threadkeep.db.pool import Database
from threadkeep.errors import NotFound
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.locking import Locked, Locks
from threadkeep.threads.interrupts import OUTCOME_UNKNOWN, Approval

_REJECTION = {"type": "reject", "message": "The request for approval expired before anyone decided it."}


class Expiry:
    def __init__(self, db: Database, locks: Locks, runs: Runs, directory: Directory) -> None:
        self._db = db
        self._locks = locks
        self._runs = runs
        self._directory = directory

    async def sweep(self) -> None:
        # A live question is closed by the run that waits for it.
        rows = await self._db.fetch_all(
            "SELECT thread_id FROM approvals WHERE status = 'pending' AND expires_at <= now() AND NOT live "
            "ORDER BY expires_at LIMIT 200"
        )
        for thread_id in {row["thread_id"] for row in rows}:
            with suppress(NotFound):
                async with self._locks.thread(thread_id) as locked:
                    await self._expire(locked)

    async def _expire(self, locked: Locked) -> None:
        """A tool approval counts as rejected and the agent goes on. Any other interrupt is just closed."""
        thread = locked.thread
        pending = [approval for approval in await locked.pending_approvals() if not approval.live]
        overdue = [approval for approval in pending if approval.overdue]
        hosted = thread.graph_id in self._directory.graphs
        answers = {one.interrupt_id: _refusal(one) for one in overdue if one.guards_a_tool and hosted}
        resume = resume_of(thread, self._directory, answers, {}) if answers else None
        for approval in overdue:
            decision = answers.get(approval.interrupt_id)
            run_id = resume.run_id if resume and decision else None
            await locked.close_approval(approval, "expired", decision=decision, answer_run_id=run_id)
        if resume is not None:
            await self._runs.create(locked, resume)
        elif overdue:
            # The step can't end without this answer, so its other questions are moot too.
            await locked.supersede_approvals(None)


def _refusal(approval: Approval) -> dict[str, Any]:
    if approval.is_batch:
        return {"decisions": [_REJECTION] * len(approval.value["action_requests"])}
    return {"type": "skip"} if approval.kind == OUTCOME_UNKNOWN else _REJECTION
