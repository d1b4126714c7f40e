"""Closes the approvals that nobody decided in time, and lets their agents go on."""

from contextlib import suppress
from functools import partial

from threadkeep.approvals import answers, records
from threadkeep.approvals.records import pending_on
from threadkeep.errors import Conflict, NotFound
from threadkeep.runs.admission import Admission
from threadkeep.runs.spec import NewRun, RunRequest, RunSpec
from threadkeep.threads.locking import Locked


async def expire_approvals(admission: Admission) -> None:
    await admission.runs.locks.each(
        await records.overdue_threads(admission.runs.db), partial(_expire, admission)
    )


async def _expire(admission: Admission, locked: Locked) -> None:
    """A tool approval counts as rejected and the agent goes on. Any other interrupt is just closed."""
    overdue = [one for one in await pending_on(locked) if one.overdue and not one.live]
    refusals = {one.interrupt_id: answers.on_expiry(one) for one in overdue if one.guards_a_tool}
    resume = None
    # The graph, or the version in which the thread paused, may no longer be hosted.
    with suppress(NotFound, Conflict):
        if refusals:
            new = NewRun.continuing(locked.thread, RunRequest(RunSpec()), refusals, None)
            resume = await admission.admit(locked, new)
    for approval in overdue:
        decision = refusals.get(approval.interrupt_id) if resume else None
        run_id = resume.run_id if resume and decision else None
        await admission.runs.approvals.close(
            locked, approval, "expired", decision=decision, answer_run_id=run_id
        )
    if overdue and resume is None:
        # The step can't end without this answer, so its other questions are moot too.
        await admission.runs.approvals.supersede(locked, None)
        await admission.runs.dispatcher.next(locked)
