"""Taking an answer to an approval, once, from someone who may give it; and the inbox."""

from dataclasses import dataclass, replace
from typing import Any

from threadkeep.approvals import answers, deciders, records
from threadkeep.approvals.answers import Answer
from threadkeep.approvals.lifecycle import Approvals
from threadkeep.approvals.records import Approval
from threadkeep.assistants.records import Assistant
from threadkeep.auth.caller import Caller
from threadkeep.db.pool import Database
from threadkeep.db.search import Page
from threadkeep.errors import Conflict, Forbidden, Invalid
from threadkeep.runs import records as run_records
from threadkeep.runs.admission import Admission
from threadkeep.runs.records import Run
from threadkeep.runs.spec import NewRun, RunRequest, RunSpec, spec_of
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.threads.locking import Locked
from threadkeep.wire import Json


@dataclass(frozen=True)
class AnswerService:
    db: Database
    access: ThreadAccess
    approvals: Approvals
    admission: Admission
    require_interrupt_id: bool

    async def inbox(self, caller: Caller, equal: Json, page: Page) -> list[Approval]:
        """`equal` maps columns, which must not come from a caller, to the values that they must have."""
        grant = await self.access.authorizer.grant(
            caller, "threads", "search", metadata={}, limit=page.limit, offset=page.offset
        )
        return await records.search(self.db, caller, grant, equal, page)

    async def is_asked(self, caller: Caller, locked: Locked) -> bool:
        """Whether the thread waits for someone with the caller's roles."""
        # The closed one too, so that an approver who comes second hears who came first.
        last = await records.latest(locked.conn, locked.thread.thread_id)
        return any(
            deciders.is_for(caller, one) for one in [*await self.approvals.pending(locked), last] if one
        )

    async def take(
        self,
        caller: Caller,
        locked: Locked,
        request: RunRequest,
        assistant: Assistant | None,
        *,
        owns_thread: bool,
    ) -> Run:
        """The run that takes the answer to the graph. Raises Conflict, Forbidden or Invalid."""
        thread, answer, steers = locked.thread, request.answer, bool(request.spec.command)
        assert answer is not None
        is_current = not request.spec.replays(thread)
        at_breakpoint = thread.paused_with and thread.paused_with["at_breakpoint"] and thread.status != "busy"
        # At a breakpoint nothing was asked. The value is dropped, or it would answer the next question.
        matched = []
        if not (at_breakpoint and owns_thread and answer.by_id() is None and is_current):
            matched = await self._decided(caller, locked, answer, request.spec, owns_thread)
        if request.after_seconds:
            raise Invalid("An answer can't be delayed with `after_seconds`.")
        live = [approval for approval, _ in matched if approval.live]
        if steers and (live or not owns_thread):
            raise Invalid("This answer can't carry `update` or `goto`.")
        if steers:
            await self.access.require_may_steer(caller, locked, str(thread.graph_id), in_place=True)

        if not live:
            as_paused = not owns_thread or any(approval.guards_a_tool for approval, _ in matched)
            by_id = {approval.interrupt_id: value for approval, value in matched}
            run = await self._continue(caller, locked, request, assistant, by_id, as_paused=as_paused)
        elif len(live) == len(matched):
            run = await run_records.get(locked.conn, thread.thread_id, live[0].run_id)
            locked.wake_readers()
        else:
            raise Invalid("A running tool's question can't be answered together with a paused graph's.")
        for approval, value in matched:
            await self.approvals.close(
                locked,
                approval,
                "decided",
                by=caller.name,
                decision=value,
                answer_run_id=None if live else run.run_id,
            )
        return run

    async def ask_again(
        self, caller: Caller, locked: Locked, request: RunRequest, assistant: Assistant
    ) -> Run | None:
        """For a run with no input. If a tool waits for approval, it will ask the same under the same ids."""
        if locked.thread.paused_with and any(
            one.guards_a_tool for one in await self.approvals.pending(locked)
        ):
            return await self._continue(caller, locked, request, assistant, {}, as_paused=True)
        return None

    async def _decided(
        self, caller: Caller, locked: Locked, answer: Answer, spec: RunSpec, owns_thread: bool
    ) -> list[tuple[Approval, Any]]:
        pending, checkpoint_id = (
            await self.approvals.pending(locked),
            (spec.checkpoint or {}).get("checkpoint_id"),
        )
        matched = await answers.match(
            locked, pending, answer, checkpoint_id, require_id=self.require_interrupt_id
        )
        for approval, _ in matched:
            if objection := deciders.objection(caller, approval, owns_thread=owns_thread):
                raise Forbidden(objection)
        return [(approval, answers.checked(approval, value)) for approval, value in matched]

    async def _continue(
        self,
        caller: Caller,
        locked: Locked,
        request: RunRequest,
        assistant: Assistant | None,
        by_id: Json,
        *,
        as_paused: bool,
    ) -> Run:
        """`as_paused`: what runs is what was approved, so the request may change none of its settings."""
        thread, spec = locked.thread, replace(request.spec, checkpoint=None)
        assert thread.paused_with is not None
        if assistant and assistant.graph_id != thread.graph_id:
            raise Conflict(f'This thread paused in "{thread.graph_id}", not in "{assistant.graph_id}".')
        if as_paused:
            spec, assistant = spec.without_settings(), None
        elif (
            assistant
            and str(assistant.assistant_id) != thread.paused_with["assistant_id"]
            and (spec.config or spec.context)
        ):
            spec = spec.over(spec_of(assistant))
        new = NewRun.continuing(thread, replace(request, spec=spec), by_id, caller.name)
        if assistant and (spec.config or spec.context):
            # A copy of a thread has lost its assistant's secrets, which this brings back.
            new = replace(new, request=replace(new.request, spec=new.request.spec.over(spec_of(assistant))))
        if caller.user and (new.acting_for or {}).get("identity") == caller.name:
            new = replace(new, acting_for=caller.stored_user)  # Their credentials may be fresher.
        return await self.admission.admit(locked, new)
